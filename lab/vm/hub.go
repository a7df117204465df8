package vm

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
)

// hub is an Ethernet hub for QEMU's stream back end, in which a frame follows
// its length. Every frame goes to every other guest.
type hub struct {
	mu    sync.Mutex
	ports map[net.Conn]chan []byte
}

// attach serves conn until its guest stops.
func (h *hub) attach(t T, conn net.Conn) {
	queue := make(chan []byte, 4096)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ports[conn] = queue
	var pumps sync.WaitGroup
	pumps.Go(func() {
		for frame := range queue {
			if _, err := conn.Write(frame); err != nil {
				return
			}
		}
	})
	pumps.Go(func() {
		for {
			frame, err := readFrame(conn)
			if err != nil {
				break
			}
			h.repeat(conn, frame)
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.ports, conn)
		close(queue)
	})
	t.Cleanup(func() {
		if err := conn.Close(); err != nil {
			t.Errorf("hub: %v", err)
		}
		pumps.Wait()
	})
}

func readFrame(r io.Reader) ([]byte, error) {
	var length [4]byte
	if _, err := io.ReadFull(r, length[:]); err != nil {
		return nil, err
	}
	n := binary.BigEndian.Uint32(length[:])
	if n > 1<<17 {
		return nil, errors.New("oversized frame")
	}
	frame := append(length[:], make([]byte, n)...)
	_, err := io.ReadFull(r, frame[len(length):])
	return frame, err
}

func (h *hub) repeat(from net.Conn, frame []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for conn, queue := range h.ports {
		if conn == from {
			continue
		}
		select {
		case queue <- frame:
		default: // A guest that is not listening must not stall the others.
		}
	}
}
