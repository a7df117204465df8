package vm

import (
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/ibboot/ibboot/lab/internal/wire"
)

// agent calls the program lab/cmd/agent in a guest, one request at a time.
type agent struct {
	mu       sync.Mutex
	conn     net.Conn
	requests *gob.Encoder
	replies  *gob.Decoder
}

// greet waits until the guest's agent listens; anything sent earlier is lost.
func greet(conn net.Conn, limit time.Duration) (*agent, error) {
	a := &agent{conn: conn, requests: gob.NewEncoder(conn), replies: gob.NewDecoder(conn)}
	if err := conn.SetDeadline(time.Now().Add(limit)); err != nil {
		return nil, err
	}
	if err := a.replies.Decode(new(wire.Reply)); err != nil {
		return nil, fmt.Errorf("waiting for a guest's agent: %w", err)
	}
	return a, nil
}

func (a *agent) call(r wire.Request, limit time.Duration) (reply wire.Reply, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.conn.SetDeadline(time.Now().Add(limit)); err != nil {
		return reply, err
	}
	if err := a.requests.Encode(r); err != nil {
		return reply, err
	}
	if err := a.replies.Decode(&reply); err != nil {
		return reply, err
	}
	if reply.Err != "" {
		return reply, errors.New(reply.Err)
	}
	return reply, nil
}
