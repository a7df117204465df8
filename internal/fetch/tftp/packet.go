package tftp

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/internal/text"
)

const (
	opRead  = 1
	opData  = 3
	opAck   = 4
	opError = 5
	opOAck  = 6

	codeOther    = 0
	codeNotFound = 1
	codeDenied   = 2
	codeOptions  = 8

	headerSize   = 4
	defaultBlock = 512
	minBlock     = 8
	maxBlock     = 65464
	// maxName leaves room for the options in a request of 512 bytes.
	maxName = 450
)

// options are what a request asks for, or what the server grants. The zero
// value asks for nothing.
type options struct {
	block, window int
	size          int64 // below zero if unknown
}

// plain is how a transfer runs when no option was granted.
var plain = options{block: defaultBlock, window: 1, size: -1}

func readRequest(name string, ask options) []byte {
	words := []string{name, "octet"}
	if ask.block > 0 {
		words = append(words, "blksize", strconv.Itoa(ask.block), "tsize", "0")
	}
	if ask.window > 1 {
		// Some servers resend a lost window only when their own timer runs out.
		words = append(words, "windowsize", strconv.Itoa(ask.window), "timeout", "1")
	}
	return append([]byte{0, opRead}, strings.Join(words, "\x00")+"\x00"...)
}

func errorPacket(code byte, message string) []byte {
	return append([]byte{0, opError, 0, code}, message+"\x00"...)
}

// parseGrant reads the body of an option acknowledgement.
func parseGrant(body []byte, ask options) (options, error) {
	got := plain
	for words := strings.Split(string(body), "\x00"); len(words) >= 2; words = words[2:] {
		n, err := strconv.ParseInt(words[1], 10, 64)
		valid := err == nil
		switch strings.ToLower(words[0]) {
		case "blksize":
			got.block, valid = int(n), valid && n >= minBlock && n <= int64(max(ask.block, defaultBlock))
		case "windowsize":
			got.window, valid = int(n), valid && n >= 1 && n <= int64(max(ask.window, 1))
		case "tsize":
			if valid = valid && n >= 0; n > 0 { // servers that do not know echo our zero
				got.size = n
			}
		default:
			valid = true
		}
		if !valid {
			return plain, fmt.Errorf("the server granted %s %.20q, which was not asked for", strings.ToLower(words[0]), words[1])
		}
	}
	return got, nil
}

// A ServerError is an error packet. It matches fs.ErrNotExist or
// fs.ErrPermission if that is what it means.
type ServerError struct {
	Code    uint16
	Message string
}

func parseError(packet []byte) *ServerError {
	message, _, _ := strings.Cut(string(packet[headerSize:]), "\x00")
	return &ServerError{binary.BigEndian.Uint16(packet[2:]), message}
}

func (e *ServerError) Error() string {
	return fmt.Sprintf("the server answered TFTP error %d: %.200s", e.Code, text.Escape(e.Message))
}

// Is reads the message too, since some servers give every error the code 0.
func (e *ServerError) Is(target error) bool {
	says := func(s string) bool { return e.Code == codeOther && strings.Contains(strings.ToLower(e.Message), s) }
	switch target {
	case fs.ErrNotExist:
		return e.Code == codeNotFound || says("not found") || says("no such file")
	case fs.ErrPermission:
		return e.Code == codeDenied || says("denied")
	}
	return false
}
