// Package ibswitch is the lab's InfiniBand fabric: switches that a real subnet
// manager discovers and programs, the cables between them, and sockets for the
// guests' software adapters. Tests can pull cables and drop, delay or watch
// the traffic.
//
// It shares no code with the product's MAD codec, so each checks the other.
// Everything here may be called from any goroutine.
package ibswitch

import (
	"errors"
	"slices"
	"sort"
	"sync"
	"time"
)

// A Fabric is a set of nodes and the cables between them.
type Fabric struct {
	// mu guards all of the fabric. A packet makes its whole trip under it,
	// so nothing that holds it may wait.
	mu       sync.Mutex
	nodes    []*Node
	rules    []*rule
	agenda   []job // by time due; equals stay in order
	alarm    *time.Timer
	closed   bool
	failures error

	workers sync.WaitGroup
}

type job struct {
	due time.Time
	do  func()
}

// New returns an empty fabric.
func New() *Fabric {
	f := &Fabric{}
	f.alarm = time.AfterFunc(time.Hour, f.runAgenda)
	return f
}

// Close disconnects the guests. Its error includes any breach of the wire
// format that the fabric saw.
func (f *Fabric) Close() error {
	f.mu.Lock()
	if !f.closed {
		f.closed = true
		f.alarm.Stop()
		f.agenda = nil
		for _, n := range f.nodes {
			if n.socket != nil {
				n.hangUp()
			}
		}
	}
	f.mu.Unlock()
	f.workers.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.failures
}

// fail keeps err, which may be nil, for Close.
func (f *Fabric) fail(err error) {
	if err != nil {
		f.failures = errors.Join(f.failures, err)
	}
}

// after runs do under the lock, once delay has passed. One timer serves all
// jobs, as separate ones would reorder packets.
func (f *Fabric) after(delay time.Duration, do func()) {
	if f.closed {
		return
	}
	due := time.Now().Add(delay)
	i := sort.Search(len(f.agenda), func(i int) bool { return f.agenda[i].due.After(due) })
	f.agenda = slices.Insert(f.agenda, i, job{due, do})
	if i == 0 {
		f.alarm.Reset(delay)
	}
}

func (f *Fabric) runAgenda() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(f.agenda) > 0 {
		next := f.agenda[0]
		if wait := time.Until(next.due); wait > 0 {
			f.alarm.Reset(wait)
			return
		}
		f.agenda[0] = job{}
		f.agenda = f.agenda[1:]
		next.do()
	}
}

// A Node is a switch, a guest's adapter or a synthetic host.
type Node struct {
	fabric *Fabric
	name   string
	ports  []*Port // by number; port 0 is a switch's own, and has no cable

	socket *socket // only for a guest
	agent  *agent  // for all others
}

func (f *Fabric) addNode(name string, ports int) *Node {
	n := &Node{fabric: f, name: name}
	for number := range ports + 1 {
		n.ports = append(n.ports, &Port{node: n, number: byte(number), state: stateDown})
	}
	f.nodes = append(f.nodes, n)
	return n
}

// AddSwitch adds a switch with ports numbered from 1, at most 253 of them. Its
// name is its node description. As in a Quantum switch, one more port leads to its
// own aggregation node.
func (f *Fabric) AddSwitch(name string, guid uint64, ports int) *Node {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := f.addManaged(name, guid, typeSwitch, ports+1)
	inner := f.addManaged(AggregationName, guid+aggregationOffset, typeHost, 1)
	inner.agent.device = aggregationDevice
	f.connect(n.Port(ports+1), inner.Port(1))
	return n
}

// AggregationName is the description of every aggregation node.
const AggregationName = "Mellanox Technologies Aggregation Node"

const (
	aggregationDevice = 0xcf09
	aggregationOffset = 0x10000 // from the switch's GUID, clear of its neighbours'
)

// String returns the node's name.
func (n *Node) String() string { return n.name }

// Port returns one of the node's ports, counting from 1.
func (n *Node) Port(number int) *Port { return n.ports[number] }

// port is Port for numbers that came from the wire; it may return nil.
func (n *Node) port(number int) *Port {
	if number >= len(n.ports) {
		return nil
	}
	return n.ports[number]
}

func (n *Node) isSwitch() bool { return n.agent != nil && n.agent.nodeType == typeSwitch }
