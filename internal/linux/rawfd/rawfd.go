// Package rawfd lends out the descriptor of a file or a socket, for the system
// calls that Go does not wrap. Unlike File.Fd, it holds off a concurrent Close.
package rawfd

import (
	"fmt"
	"syscall"
)

// Path returns a name that leads to an open descriptor's file, even if that has no other.
func Path[FD int | uintptr](fd FD) string { return fmt.Sprint("/proc/self/fd/", fd) }

// Use calls use with conn's descriptor, and returns its error.
func Use(conn syscall.Conn, use func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	return Control(raw, use)
}

// Control is Use for a socket that a net.Dialer has yet to connect.
func Control(raw syscall.RawConn, use func(fd int) error) (err error) {
	if closed := raw.Control(func(fd uintptr) { err = use(int(fd)) }); closed != nil {
		return closed
	}
	return err
}
