// Package smc is a subnet management client for Linux. It reports what a local
// InfiniBand port and its subnet say: the port's identity, state and partitions,
// the node at the other end of its cable, its IPoIB broadcast groups, and the
// whole fabric.
//
// A port is asked with subnet management packets (SMPs), which work without a
// cable or a subnet manager but usually need root. Where they are not to be had,
// the same facts come from sysfs. The package never configures a port, and never
// reveals an M_Key.
package smc

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/smc/internal/mad"
	"github.com/ibboot/ibboot/smc/internal/sched"
	"github.com/ibboot/ibboot/smc/internal/umad"
)

var (
	// ErrGone means that the port's device has been removed. The Client works
	// again if it comes back.
	ErrGone = errors.New("the port has disappeared")
	// ErrNoAnswer means that every try of a request timed out.
	ErrNoAnswer = sched.ErrNoAnswer
)

// A Client asks questions through one port. It is safe for concurrent use.
//
// A refused SMP can raise an M_Key trap and start the key's lease timer, so a
// Client that is refused once sends no more, until the adapter is reset. Keep one
// Client for each port, rather than opening another for each attempt.
type Client struct {
	config Config
	class  dir
	dial   func(Port) (sched.Transport, error)

	asking  sync.Mutex // serialises SMPs that may be refused, so that at most one is refused
	silence refusal    // the neighbour's; guarded by asking

	mu        sync.Mutex
	port      Port
	scheduler *sched.Scheduler // nil until the umad device has been opened
	closed    bool
	previous  Info    // the result of the last Update
	refusal   refusal // the local port's own
}

// Open returns a Client for a port, of which Device and Number are enough. It
// touches no device until it is used, and fails only if the Config is invalid.
func Open(port Port, config Config) (*Client, error) {
	if config.Limits == (Limits{}) {
		config.Limits = DefaultLimits()
	}
	if err := config.Limits.check(); err != nil {
		return nil, err
	}
	dial := func(p Port) (sched.Transport, error) { return umad.Open(p.Device, p.Number) }
	return &Client{config: config, class: rdmaClass, dial: dial, port: port}, nil
}

// Close ends all requests and closes the umad device.
func (c *Client) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.scheduler
	c.closed, c.scheduler = true, nil
	if s == nil {
		return nil
	}
	return s.Close()
}

// Counters returns the scheduler's counters.
func (c *Client) Counters() Counters {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.scheduler == nil {
		return Counters{}
	}
	return Counters(c.scheduler.Counters())
}

// locate returns the port as sysfs has it now.
func (c *Client) locate() (Port, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	port, err := c.class.find(c.port)
	if err == nil {
		c.port = port
	}
	return port, err
}

// connect returns the scheduler. The umad device may appear after its port, and
// dies when the port registers again, so it is opened whenever it is needed.
func (c *Client) connect() (*sched.Scheduler, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, fs.ErrClosed
	}
	if s := c.scheduler; s != nil {
		if !s.Stopped() {
			return s, nil
		}
		c.scheduler = nil
		if err := s.Close(); err != nil {
			return nil, err
		}
	}
	transport, err := c.dial(c.port)
	if err != nil {
		return nil, err
	}
	c.scheduler = sched.New(transport, sched.Limits(c.config.Limits), retry.Seed(c.port.GUID))
	return c.scheduler, nil
}

// ask sends a request and decodes its answer.
func ask[T any](ctx context.Context, s *sched.Scheduler, r mad.Request, parse func([]byte) (T, error)) (T, error) {
	var answer T
	data, err := s.Do(ctx, r)
	if err == nil {
		answer, err = parse(data)
	}
	if err != nil {
		return answer, fmt.Errorf("%v: %w", r.Attribute(), err)
	}
	return answer, nil
}
