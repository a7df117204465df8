package fetch

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const pipeSize = 1 << 20

// A receiver moves bodies into a file. It sets up its buffer and pipe once.
type receiver struct {
	buf  []byte
	pipe []int
}

func (in *receiver) close() error {
	if in.pipe == nil {
		return nil
	}
	return errors.Join(unix.Close(in.pipe[0]), unix.Close(in.pipe[1]))
}

// receive fills p from r as far as end.
func (in *receiver) receive(c *content, p *piece, r *response, end int64) error {
	direct := !r.conn.encrypted && r.length >= bufferSize
	for at := p.next.Load(); at < end; at = p.next.Load() {
		if direct && r.conn.in.Buffered() == 0 {
			return in.splice(c, p, r, end)
		}
		if in.buf == nil {
			in.buf = make([]byte, maxLine) // a TLS record holds no more
		}
		n, err := r.Read(in.buf[:min(end-at, maxLine)])
		if _, err := c.file.WriteAt(in.buf[:n], at); err != nil {
			return final{err}
		}
		c.advance(p, n)
		if err != nil && at+int64(n) < end {
			return cut(err)
		}
	}
	return nil
}

// splice has the kernel pass the socket's pages to the file, which copies them
// once where reading and writing would copy them twice.
func (in *receiver) splice(c *content, p *piece, r *response, end int64) error {
	if err := in.openPipe(); err != nil {
		return err
	}
	raw, err := r.conn.SyscallConn()
	if err != nil {
		return err
	}
	var piped int64
	var pipeErr error
	intoPipe := func(fd uintptr) bool {
		piped, pipeErr = unix.Splice(int(fd), nil, in.pipe[1], nil, int(min(end-p.next.Load(), pipeSize)), unix.SPLICE_F_NONBLOCK)
		return !errors.Is(pipeErr, unix.EAGAIN)
	}
	file := int(c.file.Fd())
	for at := p.next.Load(); at < end; {
		if err := r.conn.arm(); err != nil {
			return err
		}
		switch err := raw.Read(intoPipe); {
		case err != nil:
			return r.conn.explain(err)
		case errors.Is(pipeErr, unix.EINTR):
			continue
		case pipeErr != nil:
			return pipeErr
		case piped == 0:
			return errCut
		}
		r.left -= piped
		for piped > 0 {
			n, err := unix.Splice(in.pipe[0], nil, file, &at, int(piped), 0)
			if errors.Is(err, unix.EINTR) {
				continue
			} else if err != nil {
				return final{os.NewSyscallError("splice", err)}
			}
			piped -= n
			c.advance(p, int(n))
		}
	}
	return nil
}

func (in *receiver) openPipe() error {
	if in.pipe != nil {
		return nil
	}
	pipe := make([]int, 2)
	if err := unix.Pipe2(pipe, unix.O_CLOEXEC); err != nil {
		return os.NewSyscallError("pipe", err)
	}
	in.pipe = pipe
	// A user past the quota for pipes keeps a small one, which is only slower.
	if _, err := unix.FcntlInt(uintptr(pipe[0]), unix.F_SETPIPE_SZ, pipeSize); err != nil && !errors.Is(err, unix.EPERM) {
		return os.NewSyscallError("sizing a pipe", err)
	}
	return nil
}
