package connectx

import (
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
)

// QTest sends interrupts through QEMU's qtest server. The proxy's own way needs
// KVM, but an MSI-X message is only a write to memory, which qtest can make.
// All functions of a guest share one.
type QTest struct {
	conn    net.Conn
	wake    chan struct{}
	workers sync.WaitGroup
	errs    [2]error // of the reader and the writer

	mu    sync.Mutex
	queue []byte
}

// NewQTest talks to the qtest server at the other end of conn.
func NewQTest(conn net.Conn) *QTest {
	q := &QTest{conn: conn, wake: make(chan struct{}, 1)}
	q.workers.Go(func() { _, q.errs[0] = io.Copy(io.Discard, conn) })
	q.workers.Go(func() { q.errs[1] = q.send() })
	return q
}

// write only queues, because QEMU serves no qtest command while it waits for
// the proxy's reply.
func (q *QTest) write(address uint64, data uint32) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.queue = fmt.Appendf(q.queue, "writel %#x %#x\n", address, data)
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

func (q *QTest) send() error {
	for range q.wake {
		q.mu.Lock()
		commands := q.queue
		q.queue = nil
		q.mu.Unlock()
		if _, err := q.conn.Write(commands); err != nil {
			return err
		}
	}
	return nil
}

// Close hangs up. Call it once the card has stopped.
func (q *QTest) Close() error {
	close(q.wake)
	err := q.conn.Close()
	q.workers.Wait()
	for _, failure := range q.errs {
		if !hungUp(failure) && !errors.Is(failure, net.ErrClosed) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
