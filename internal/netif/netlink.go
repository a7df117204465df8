// Package netif configures network interfaces, and undoes what it did.
//
// It speaks the few netlink messages that it needs itself: a general netlink
// library would cost a tenth of the image's room in firmware.
package netif

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// receiveSize is the most that the kernel puts in one datagram of a dump.
const receiveSize = 32 << 10

var native = binary.NativeEndian

// A message is the body of a netlink message: a fixed header, then attributes.
type message []byte

func (m message) bytes(kind uint16, value []byte) message {
	m = native.AppendUint16(m, uint16(unix.SizeofRtAttr+len(value)))
	m = native.AppendUint16(m, kind)
	m = append(m, value...)
	return append(m, make([]byte, -len(value)&3)...)
}

func (m message) text(kind uint16, value string) message {
	return m.bytes(kind, append([]byte(value), 0))
}

func (m message) number(kind uint16, value int) message {
	return m.bytes(kind, native.AppendUint32(nil, uint32(value)))
}

// attributes yields the kind and value of each whole attribute in b.
func attributes(b []byte) iter.Seq2[uint16, []byte] {
	return func(yield func(uint16, []byte) bool) {
		for len(b) >= unix.SizeofRtAttr {
			size := int(native.Uint16(b))
			if size < unix.SizeofRtAttr || size > len(b) {
				return
			}
			if !yield(native.Uint16(b[2:])&^unix.NLA_F_NESTED, b[unix.SizeofRtAttr:size]) {
				return
			}
			b = b[min((size+3)&^3, len(b)):]
		}
	}
}

func cString(b []byte) string { return strings.TrimRight(string(b), "\x00") }

// open returns a netlink socket that hears the given multicast groups.
func open(protocol int, groups uint32) (*os.File, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, protocol)
	if err != nil {
		return nil, fmt.Errorf("opening a netlink socket: %w", err)
	}
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups}); err != nil {
		return nil, errors.Join(fmt.Errorf("binding a netlink socket: %w", err), unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), "netlink"), nil
}

// call sends one request and returns the bodies of its replies.
func call(protocol int, kind, flags uint16, body message) (replies [][]byte, err error) {
	socket, err := open(protocol, 0)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, socket.Close()) }()

	request := make([]byte, unix.SizeofNlMsghdr, unix.SizeofNlMsghdr+len(body))
	native.PutUint32(request, uint32(cap(request)))
	native.PutUint16(request[4:], kind)
	native.PutUint16(request[6:], flags|unix.NLM_F_REQUEST|unix.NLM_F_ACK)
	if _, err := socket.Write(append(request, body...)); err != nil {
		return nil, err
	}
	buffer := make([]byte, receiveSize)
	for {
		n, err := socket.Read(buffer)
		if err != nil {
			return nil, err
		}
		batch, err := syscall.ParseNetlinkMessage(append([]byte(nil), buffer[:n]...))
		if err != nil {
			return nil, fmt.Errorf("reading a netlink reply: %w", err)
		}
		for _, reply := range batch {
			if reply.Header.Type == unix.NLMSG_ERROR || reply.Header.Type == unix.NLMSG_DONE {
				return replies, status(reply.Data)
			}
			replies = append(replies, reply.Data)
		}
	}
}

// status reads the negative error number that ends a conversation.
func status(b []byte) error {
	if len(b) < 4 || native.Uint32(b) == 0 {
		return nil
	}
	return unix.Errno(-int32(native.Uint32(b)))
}

// change sends a routing request that has no reply but its outcome.
func change(kind, flags uint16, body message) error {
	_, err := call(unix.NETLINK_ROUTE, kind, flags, body)
	return err
}

// An Undo takes back a change. What has vanished since, with its interface for
// instance, counts as taken back.
type Undo func() error

func nothing() error { return nil }

// undone turns the outcome of a removal into that of an Undo.
func undone(what string, err error) error {
	if err == nil || errors.Is(err, unix.ENODEV) || errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EADDRNOTAVAIL) {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}
