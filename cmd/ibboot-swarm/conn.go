package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"syscall"

	protocol "github.com/anacrolix/torrent/peer_protocol"
	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/rawfd"
)

// A source is the file that a connection sends from.
type source struct {
	file      *os.File
	pieceSize int64
	allowed   func() bool // is asked before each chunk
}

// A peerConn is a connection to a peer, as the library sees it. The library would
// copy each chunk that it sends three times. So its storage leaves the chunk blank,
// and the kernel sends those bytes straight from the file.
type peerConn struct {
	tcpConn
	source   source
	activity *activity
	greeted  int // how much of the handshake has been written
}

const handshakeSize = 68

// wrap makes a connection fit for the engine. The kernel is given only a part of a
// piece that it cannot send yet, so that a cancelled request costs little.
func (e *engine) wrap(conn tcpConn, from source) (net.Conn, error) {
	err := rawfd.Use(conn, func(fd int) error {
		return unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, int(max(from.pieceSize/4, ownChunk/2)))
	})
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &peerConn{tcpConn: conn, source: from, activity: &e.activity}, nil
}

type tcpConn interface {
	net.Conn
	syscall.Conn
}

func (c *peerConn) Read(b []byte) (int, error) {
	c.activity.note() // the library has dealt with what came before
	defer c.activity.note()
	return c.tcpConn.Read(b)
}

// Write takes part of the handshake, or whole messages.
func (c *peerConn) Write(b []byte) (int, error) {
	if c.greeted < handshakeSize {
		c.greeted += len(b)
		return c.tcpConn.Write(b)
	}
	if bytes.Equal(b, []byte{0, 0, 0, 0}) { // a keep-alive message
		c.activity.hold()
		return len(b), nil
	}
	defer c.activity.note()
	for rest := b; len(rest) > 0; {
		literal, blank, err := nextChunk(rest)
		if err == nil {
			err = c.send(rest[:literal], blank)
		}
		if err != nil {
			return len(b) - len(rest), err
		}
		rest = rest[literal+blank.size:]
	}
	return len(b), nil
}

// A chunk is a part of a piece.
type chunk struct{ piece, begin, size int }

// nextChunk returns how many bytes of some messages come before the data of the
// first chunk in them, and that chunk. Its size is 0 if there is none.
func nextChunk(messages []byte) (literal int, _ chunk, _ error) {
	const lengthSize, chunkHeaderSize = 4, 13 // the length, the type, the piece and the beginning
	for literal < len(messages) {
		m := messages[literal:]
		if len(m) < lengthSize || int64(binary.BigEndian.Uint32(m)) > int64(len(m)-lengthSize) {
			return 0, chunk{}, errors.New("the library has written part of a message")
		}
		number := func(at int) int { return int(binary.BigEndian.Uint32(m[at:])) }
		size := lengthSize + number(0)
		if size > chunkHeaderSize && protocol.MessageType(m[lengthSize]) == protocol.Piece {
			return literal + chunkHeaderSize, chunk{number(5), number(9), size - chunkHeaderSize}, nil
		}
		literal += size
	}
	return literal, chunk{}, nil
}

// send writes some bytes, and then a chunk of the file.
func (c *peerConn) send(literal []byte, blank chunk) error {
	flags := unix.MSG_NOSIGNAL
	if blank.size > 0 {
		if flags |= unix.MSG_MORE; !c.source.allowed() {
			return errNotOffered
		}
	}
	offset := int64(blank.piece)*c.source.pieceSize + int64(blank.begin)
	err := c.push(len(literal), func(socket, left int) (int, error) {
		return unix.SendmsgN(socket, literal[len(literal)-left:], nil, nil, flags)
	})
	if err != nil {
		return err
	}
	return c.push(blank.size, func(socket, left int) (n int, err error) {
		err = rawfd.Use(c.source.file, func(file int) (err error) {
			n, err = unix.Sendfile(socket, file, &offset, left)
			return err
		})
		return n, err
	})
}

// push repeats a system call until it has sent so many bytes, and waits while the
// socket is full.
func (c *peerConn) push(left int, call func(socket, left int) (int, error)) error {
	socket, err := c.SyscallConn()
	if err != nil {
		return err
	}
	closed := socket.Write(func(fd uintptr) (done bool) {
		for left > 0 && err == nil {
			switch n, failure := call(int(fd), left); {
			case errors.Is(failure, unix.EAGAIN):
				return false
			case errors.Is(failure, unix.EINTR):
			case failure == nil && n == 0: // the file has shrunk
				err = io.ErrUnexpectedEOF
			default:
				left, err = left-n, failure
			}
		}
		return true
	})
	return errors.Join(closed, err)
}
