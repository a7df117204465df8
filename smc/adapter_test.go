package smc

import (
	"encoding/binary"
	"io/fs"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ibboot/ibboot/smc/internal/mad"
	"github.com/ibboot/ibboot/smc/internal/sched"
)

var be = binary.BigEndian

const testMKey = 0x5ec2e75ec2e75ec2

// A fakeNode answers SMPs. Port N of an adapter has its GUID plus N.
type fakeNode struct {
	guid        uint64
	kind        uint8
	device      uint16 // of Mellanox
	planar      bool   // all its ports are planes of port 1
	description string
	cables      []fakeEnd // by port number
	keys        [128]uint16
	state       uint8
	silent      bool
	manager     uint8 // SMInfo's priority and state; 0 if there is none
}

type fakeEnd struct {
	node *fakeNode
	port uint8
}

func newNode(kind uint8, guid uint64, ports int) *fakeNode {
	return &fakeNode{guid: guid, kind: kind, cables: make([]fakeEnd, 1+ports), keys: [128]uint16{0xffff}, state: 4}
}

func cable(a *fakeNode, aPort uint8, b *fakeNode, bPort uint8) {
	a.cables[aPort], b.cables[bPort] = fakeEnd{b, bPort}, fakeEnd{a, aPort}
}

// answer fills in the data of an SMP that came in at e.
func (e fakeEnd) answer(attribute mad.Attribute, modifier uint32, data []byte) {
	n, portGUID := e.node, e.node.guid
	if n.planar {
		portGUID++
	} else if n.kind != mad.NodeSwitch {
		portGUID += uint64(e.port)
	}
	switch attribute {
	case mad.AttrNodeDescription:
		copy(data, n.description)
	case mad.AttrNodeInfo:
		data[2], data[3], data[36] = n.kind, uint8(len(n.cables)-1), e.port
		data[38], data[39] = 0x02, 0xc9
		be.PutUint16(data[30:], n.device)
		be.PutUint64(data[4:], n.guid+3)
		be.PutUint64(data[12:], n.guid)
		be.PutUint64(data[20:], portGUID)
		be.PutUint16(data[28:], uint16(len(n.keys)))
	case mad.AttrGUIDInfo:
		be.PutUint64(data, portGUID)
	case mad.AttrPKeyTable:
		for i, key := range n.keys[32*modifier:][:32] {
			be.PutUint16(data[2*i:], key)
		}
	case mad.AttrSMInfo:
		data[20] = n.manager
	case mad.AttrPortInfo:
		be.PutUint64(data, testMKey)
		data[8], data[9], data[17], data[19] = 0xfe, 0x80, uint8(portGUID), 1
		data[29], data[30], data[31] = 3, 3, 2                  // 1X or 4X; 4X is active
		data[32], data[33], data[35] = 0x70|n.state, 0x50, 0x47 // SDR to QDR; QDR is active
		data[36], data[41] = 4<<4, 5                            // MTU 2048 of 4096
		if n.kind == mad.NodeSwitch && modifier != 0 && n.cables[modifier].node == nil {
			data[32] = 1
		}
		if n.manager != 0 {
			data[23] = byte(mad.CapIsSM)
		}
	}
}

// A fakeAdapter is a umad device, on one port of its node. Its fields may be
// changed while the Client is idle.
type fakeAdapter struct {
	*fakeNode
	port   uint8
	refuse func(*mad.Request) error
	sa     func(r *mad.Request, reply []byte) (status uint16) // nil is silent
	garble func(reply []byte) []byte

	mu       sync.Mutex
	requests []mad.Request
	conn     *fakeConn
}

type fakeConn struct {
	*fakeAdapter
	replies chan []byte
	closed  chan struct{}
	close   sync.Once
}

// newClient returns a Client for port 1 of mlx5_0.
func newClient(t *testing.T, device files, config Config) (*Client, *fakeAdapter) {
	t.Helper()
	class := newClass(t)
	class.put(t, "mlx5_0", device)
	port, err := class.port("mlx5_0", 1)
	if err != nil {
		t.Fatal(err)
	}
	c, err := Open(port, config)
	if err != nil {
		t.Fatal(err)
	}
	a := &fakeAdapter{fakeNode: newNode(mad.NodeAdapter, 0x0002c90300aa0010, 2), port: 1}
	c.class = class
	c.dial = func(Port) (sched.Transport, error) {
		a.conn = &fakeConn{fakeAdapter: a, replies: make(chan []byte, 2048), closed: make(chan struct{})}
		return a.conn, nil
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return c, a
}

func update(t *testing.T, c *Client) Info {
	t.Helper()
	info, err := c.Update(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return info
}

// count returns how many MADs the adapter has been handed.
func (a *fakeAdapter) count() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.requests)
}

// endOf returns where a directed route leads, which may be to no node.
func (a *fakeAdapter) endOf(r *mad.Request) fakeEnd {
	at := fakeEnd{a.fakeNode, a.port}
	for hop, port := range r.Bytes[129:][:r.Bytes[7]] {
		if at.node == nil || hop > 0 && at.node.kind != mad.NodeSwitch || hop == 0 && port != a.port {
			return fakeEnd{}
		}
		at = at.node.cables[port]
	}
	return at
}

func (c *fakeConn) Send(r *mad.Request, _ time.Duration) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests = append(c.requests, *r)
	if c.refuse != nil {
		if err := c.refuse(r); err != nil {
			return err
		}
	}
	reply := slices.Clone(r.Bytes[:])
	reply[3] = 0x81
	if r.Class() == mad.ClassSA {
		if c.sa == nil {
			return nil
		}
		be.PutUint16(reply[4:], c.sa(r, reply[56:]))
	} else {
		at := c.endOf(r)
		if at.node == nil || at.node.silent {
			return nil
		}
		reply[4] = 0x80
		at.answer(r.Attribute(), be.Uint32(reply[20:]), reply[64:128])
	}
	if c.garble != nil {
		reply = c.garble(reply)
	}
	c.replies <- reply
	return nil
}

func (c *fakeConn) Receive() ([]byte, error) {
	select {
	case reply := <-c.replies:
		return reply, nil
	case <-c.closed:
		return nil, fs.ErrClosed
	}
}

func (c *fakeConn) Close() error {
	c.close.Do(func() { close(c.closed) })
	return nil
}
