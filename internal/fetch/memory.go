package fetch

import (
	"net/netip"
	"sync"
	"time"

	"github.com/ibboot/ibboot/internal/fetch/tftp"
)

// A Memory holds what has been learnt about servers, so that a server's fault
// costs time only once. Clients may share one. The zero value is empty.
type Memory struct {
	mu      sync.Mutex
	servers map[string]lessons
}

// lessons are what is known of one server. A mirror goes by its base URL, an
// HTTP server by its name and port, and a path or a TFTP server by its address.
type lessons struct {
	address     netip.AddrPort // the one of its addresses that last answered
	noKeepAlive bool           // it has spoilt a kept connection
	segment     int            // the TCP segment size to ask for, if not zero
	tftp        tftp.Limits

	failed    bool      // a mirror that now ranks after the boot server
	notBefore time.Time // when that mirror may be asked again
	rate      float64   // its bytes a second, if it was slow
}

func (c *Client) memory() *Memory {
	if c.Memory != nil {
		return c.Memory
	}
	return &c.ownMemory
}

func (c *Client) recall(server string) lessons {
	m := c.memory()
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.servers[server]
}

func (c *Client) learn(server string, update func(*lessons)) {
	m := c.memory()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.servers == nil {
		m.servers = map[string]lessons{}
	}
	known := m.servers[server]
	update(&known)
	m.servers[server] = known
}
