package tftp

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"time"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/retry"
)

const (
	// A server may be slow to open a file, and every repeat of the request
	// starts another transfer there. Acknowledgements are cheap to repeat.
	firstRequestWait = time.Second
	firstAckWait     = 100 * time.Millisecond
	longestWait      = 3 * time.Second

	// timeoutsToJudge is how many timeouts show that the window is too large.
	timeoutsToJudge = 8
	// manyBlocks take longer to send than a pause lasts.
	manyBlocks  = 24
	writeBuffer = 64 << 10
)

// A session is one transfer: a request, and the blocks that answer it.
type session struct {
	Request
	sock     *socket
	ask, got options
	out      *bufio.Writer
	backoff  *retry.Backoff
	deadline time.Time
	ackBuf   [headerSize]byte

	last     uint16 // the number of the last block taken
	wrapTo   int    // the number that follows 65535, or -1 until that is known
	blocks   int64
	bytes    int64
	unacked  int
	gapAcked bool
	done     bool

	timeouts  int
	heard     time.Time // when the timer last found progress
	heardUpTo int64     // blocks at that time
}

func newSession(r Request, sock *socket, ask options) *session {
	return &session{
		Request: r, sock: sock, ask: ask, got: plain, wrapTo: -1, heard: time.Now(),
		backoff: retry.New(r.Seed, firstRequestWait, longestWait),
	}
}

func (s *session) run(ctx context.Context) error {
	// One spare byte shows up a block that is too long.
	buf := make([]byte, headerSize+max(s.ask.block, defaultBlock)+1)
	err := s.request()
	for err == nil && !s.done {
		var n int
		if n, err = s.sock.read(ctx, buf, s.deadline, s.got.window-s.unacked > manyBlocks); err == nil {
			err = s.receive(buf[:n])
		} else if errors.Is(err, os.ErrDeadlineExceeded) {
			err = s.timeout()
		}
	}
	if err != nil && s.sock.connected && !errs.Has[*ServerError](err) {
		err = errors.Join(err, s.sock.send(errorPacket(codeOptions, "the client stops here")))
	}
	return err
}

func (s *session) wait() { s.deadline = time.Now().Add(s.backoff.Next()) }

func (s *session) request() error {
	s.wait()
	return s.sock.send(readRequest(s.Name, s.ask))
}

// ack confirms the last block taken, which starts a new window after it.
func (s *session) ack() error {
	s.unacked = 0
	s.ackBuf = [headerSize]byte{0, opAck, byte(s.last >> 8), byte(s.last)}
	if s.blocks > s.heardUpTo {
		s.progressed()
	}
	s.wait()
	return s.sock.send(s.ackBuf[:])
}

func (s *session) progressed() {
	s.heard, s.heardUpTo = time.Now(), s.blocks
	s.backoff.Reset()
}

func (s *session) timeout() error {
	if s.blocks > s.heardUpTo { // the window is slow, but it moves
		s.progressed()
		s.wait()
		return nil
	}
	silence := time.Since(s.heard)
	switch {
	case silence < s.Timeout && !s.sock.connected:
		return s.request()
	case !s.sock.connected:
		return errSilent
	case s.blocks == 0 && s.got.block > defaultBlock && silence >= s.Timeout/3:
		return unsuited{vanished(s.got.block)}
	case s.blocks == 0 && s.ask.block > 0 && silence >= s.Timeout/3:
		return unsuited{errors.New("the server grants options, and then sends nothing")}
	case silence >= s.Timeout:
		return fmt.Errorf("the transfer stalled for %v", silence.Round(time.Second))
	}
	if silence < 2*firstAckWait { // a long silence is one event, not many
		s.timeouts++
	}
	if s.got.window > 1 && s.timeouts >= timeoutsToJudge && s.blocks/int64(s.got.window) < int64(s.timeouts) {
		return unsuited{fmt.Errorf("windows of %d blocks keep losing packets", s.got.window)}
	}
	return s.ack()
}

func (s *session) receive(packet []byte) error {
	if len(packet) < 2 || packet[0] != 0 {
		return nil
	}
	op := packet[1]
	switch {
	case op != opOAck && len(packet) < headerSize:
		return nil
	case op == opError:
		return s.refused(parseError(packet))
	case op == opOAck && !s.sock.connected:
		var err error
		if s.got, err = parseGrant(packet[2:], s.ask); err != nil {
			return errors.Join(unsuited{err}, s.sock.connect())
		}
		if err := s.begin(); err != nil {
			return err
		}
		return s.ack()
	case op != opData:
		return nil
	}
	number := binary.BigEndian.Uint16(packet[2:])
	if !s.sock.connected {
		// Data in place of a grant means that the options were ignored.
		if number != 1 {
			return nil
		}
		if err := s.begin(); err != nil {
			return err
		}
	}
	return s.data(number, packet[headerSize:])
}

func (s *session) refused(err *ServerError) error {
	if s.blocks > 0 || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return err
	}
	return unsuited{err}
}

func (s *session) begin() error {
	if err := s.sock.connect(); err != nil {
		return err
	}
	s.backoff = retry.New(s.Seed, firstAckWait, longestWait)
	w, err := s.Begin(s.got.size)
	if err != nil {
		return err
	}
	buffer := writeBuffer
	if s.FirstBlock {
		buffer = 1
	}
	s.out, s.heard = bufio.NewWriterSize(w, buffer), time.Now()
	return nil
}

func (s *session) data(number uint16, block []byte) error {
	if len(block) > s.got.block {
		return unsuited{fmt.Errorf("the server sent a block of more than the agreed %d bytes", s.got.block)}
	}
	final := len(block) < s.got.block
	want := s.last + 1
	if s.last == math.MaxUint16 {
		if err := s.learnWrap(number, final); err != nil {
			return err
		}
		if s.wrapTo < 0 {
			return nil
		}
		want = uint16(s.wrapTo)
	}
	if number != want {
		// A gap is acknowledged once. A duplicate is not, as that would cause more.
		if ahead := int16(number-want) > 0; !ahead || s.gapAcked {
			return nil
		}
		s.gapAcked = true
		return s.ack()
	}
	s.last, s.gapAcked, s.done = number, false, final
	s.blocks++
	s.unacked++
	s.bytes += int64(len(block))
	if s.got.size >= 0 && (s.bytes > s.got.size || final && s.bytes < s.got.size) {
		return fmt.Errorf("the file is not of the %d bytes that the server announced", s.got.size)
	}
	if _, err := s.out.Write(block); err != nil {
		return err
	}
	if final {
		return errors.Join(s.ack(), s.out.Flush())
	}
	if s.unacked == s.got.window {
		return s.ack()
	}
	return nil
}

// learnWrap finds out whether this server counts on from 65535 to 0 or to 1.
// Block 1 proves nothing, for block 0 may have been lost, and a wrong guess
// would leave a block out of the file. So it waits for a number that only one
// kind of server can send.
func (s *session) learnWrap(number uint16, final bool) error {
	switch {
	case s.wrapTo >= 0 || int(number) > s.got.window:
	case number == 0:
		s.wrapTo = 0
	case int(number) == s.got.window: // counting from 0, a window ends before this
		s.wrapTo = 1
	case final && s.got.size < 0:
		if s.timeouts++; s.timeouts > timeoutsToJudge {
			return unsuited{errors.New("the server does not show how its block numbers wrap")}
		}
	case final && s.got.size/int64(s.got.block)+1 == s.blocks+int64(number):
		s.wrapTo = 1
	case final:
		s.wrapTo = 0
	}
	return nil
}
