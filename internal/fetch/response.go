package fetch

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
)

const (
	maxHead       = 64 << 10
	maxRetryAfter = 10 * time.Minute
)

var errCut = errors.New("the connection closed before the end of the answer")

// cut turns an end of input, where more was due, into words.
func cut(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCut
	}
	return err
}

// A head is an HTTP response up to its body.
type head struct {
	status    int
	reason    string
	fields    map[string]string // by lower-case name
	length    int64             // -1 if the body is chunked or ends with the connection
	chunked   bool
	keepAlive bool
}

func readLine(in *bufio.Reader) ([]byte, error) {
	line, err := in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return nil, finalf("the answer is not HTTP, or has a line of more than %d KiB", maxLine>>10)
	} else if err != nil {
		return nil, cut(err)
	}
	for len(line) > 0 && (line[len(line)-1] == '\n' || line[len(line)-1] == '\r') {
		line = line[:len(line)-1]
	}
	return line, nil
}

// readHead reads past any interim responses to the real one.
func readHead(in *bufio.Reader) (*head, error) {
	var h *head
	var name string
	for budget := maxHead; budget > 0; {
		raw, err := readLine(in)
		if err != nil {
			return nil, err
		}
		budget -= len(raw) + 1
		switch line := string(raw); {
		case h == nil && line == "":
		case h == nil:
			if h, err = parseStatus(line); err != nil {
				return nil, err
			}
		case line == "" && h.status < 200:
			h = nil
		case line == "":
			return h, h.frame()
		case line[0] == ' ' || line[0] == '\t':
			h.fields[name] += " " + strings.TrimSpace(line)
		default:
			key, value, _ := strings.Cut(line, ":")
			name, value = strings.ToLower(strings.TrimSpace(key)), strings.TrimSpace(value)
			if old, ok := h.fields[name]; ok && old != value {
				value = old + ", " + value
			}
			h.fields[name] = value
		}
	}
	return nil, finalf("the answer has more than %d KiB of headers", maxHead>>10)
}

func parseStatus(line string) (*head, error) {
	protocol, rest, _ := strings.Cut(line, " ")
	code, reason, _ := strings.Cut(strings.TrimLeft(rest, " "), " ")
	status, ok := parseCount(code)
	if !strings.HasPrefix(protocol, "HTTP/1.") || !ok || status < 100 || status > 999 {
		return nil, finalf("the answer is not HTTP: it starts %.16q", line)
	}
	return &head{status: int(status), reason: reason, fields: map[string]string{}, keepAlive: protocol != "HTTP/1.0"}, nil
}

// frame works out where the body ends.
func (h *head) frame() error {
	connection := strings.ToLower(h.fields["connection"])
	h.keepAlive = (h.keepAlive || strings.Contains(connection, "keep-alive")) && !strings.Contains(connection, "close")
	length, hasLength := h.fields["content-length"]
	switch coding := strings.ToLower(h.fields["transfer-encoding"]); {
	case h.status == 204 || h.status == 304:
		h.length = 0
	case coding == "chunked":
		h.length, h.chunked = -1, true
	case coding != "" && coding != "identity":
		return finalf("the server uses the transfer coding %.40q", coding)
	case hasLength:
		var ok bool
		if h.length, ok = parseCount(length); !ok {
			return finalf("the server gives the length as %.40q", length)
		}
	default:
		h.length, h.keepAlive = -1, false
	}
	return nil
}

func parseCount(s string) (int64, bool) {
	n, err := strconv.ParseUint(s, 10, 63)
	return int64(n), err == nil
}

func (h *head) time(name string) (time.Time, bool) {
	t, err := time.Parse(time.RFC1123, h.fields[name])
	return t, err == nil
}

func (h *head) statusError() error {
	const field = "retry-after"
	var wait time.Duration
	if seconds, ok := parseCount(h.fields[field]); ok {
		wait = time.Duration(min(seconds, int64(maxRetryAfter.Seconds()))) * time.Second
	} else if then, ok := h.time(field); ok {
		now, ok := h.time("date") // the server's clock, since ours may read 1970
		if !ok {
			now = time.Now()
		}
		wait = min(max(then.Sub(now), 0), maxRetryAfter)
	}
	return &StatusError{Code: h.status, Text: h.reason, retryAfter: wait}
}

// contentRange reads "bytes FIRST-LAST/SIZE". The end lies just past LAST.
func (h *head) contentRange() (start, end, size int64, ok bool) {
	_, err := fmt.Sscanf(strings.ToLower(h.fields["content-range"]), "bytes %d-%d/%d", &start, &end, &size)
	ok = err == nil && 0 <= start && start <= end && end < size && (h.length < 0 || h.length == end+1-start)
	return start, end + 1, size, ok
}

// A body reads what follows a head, and tells its end from a cut.
type body struct {
	in        *bufio.Reader
	left      int64 // in the body or the chunk; -1 if it ends with the connection
	chunksDue bool
	begun     bool
}

func newBody(in *bufio.Reader, h *head) body {
	if h.chunked {
		return body{in: in, chunksDue: true}
	}
	return body{in: in, left: h.length}
}

func (b *body) ended() bool { return b.left == 0 && !b.chunksDue }

func (b *body) Read(p []byte) (int, error) {
	if b.left < 0 {
		return b.in.Read(p)
	}
	if b.left == 0 && b.chunksDue {
		if err := b.nextChunk(); err != nil {
			return 0, err
		}
	}
	if b.ended() {
		return 0, io.EOF
	}
	n, err := b.in.Read(p[:min(int64(len(p)), b.left)])
	if b.left -= int64(n); b.left > 0 {
		return n, cut(err)
	}
	return n, nil
}

var errChunk = errors.New("the server's chunked encoding is broken")

func (b *body) nextChunk() error {
	line, err := readLine(b.in)
	if err == nil && len(line) == 0 { // the end of the chunk before
		line, err = readLine(b.in)
	} else if err == nil && b.begun {
		err = errChunk
	}
	if err != nil {
		return err
	}
	b.begun = true
	digits, _, _ := bytes.Cut(line, []byte(";"))
	size, err := strconv.ParseUint(string(bytes.TrimSpace(digits)), 16, 63)
	if err != nil {
		return errChunk
	}
	if b.left = int64(size); size > 0 {
		return nil
	}
	for budget := maxHead; budget > 0; budget -= len(line) { // the trailer
		if line, err = readLine(b.in); err != nil || len(line) == 0 {
			b.chunksDue = err != nil
			return err
		}
	}
	return errChunk
}
