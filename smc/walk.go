package smc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/ibboot/ibboot/internal/text"
	"github.com/ibboot/ibboot/smc/internal/mad"
	"github.com/ibboot/ibboot/smc/internal/sched"
)

// maxNodes is the number of unicast LIDs. It ends a walk that a faulty switch
// would feed for ever.
const maxNodes = 0xbfff

// Walk explores the whole fabric by directed route, which needs no subnet
// manager. It sends a few SMPs for every port there is, so it is for an
// administrator to run, not for every node that boots. It needs ReachNeighbour.
// On a multi-plane adapter, it needs a Client for one of the port's [Planes].
//
// Nodes that do not answer are listed as Problems, and are no error.
func (c *Client) Walk(ctx context.Context) (Fabric, error) { return c.walk(ctx, false) }

// Survey is Walk with three SMPs for each adapter port in place of four. It does
// not ask those ports about themselves, so their LIDs are zero, their states are
// those of their links, and it finds no Managers.
func (c *Client) Survey(ctx context.Context) (Fabric, error) { return c.walk(ctx, true) }

func (c *Client) walk(ctx context.Context, survey bool) (Fabric, error) {
	// If the port refuses SMPs, this finds out at the cost of only one.
	r, err := c.read(ctx)
	if err != nil {
		return Fabric{}, err
	}
	s, err := c.smps(r.Port, ReachNeighbour)
	if errors.Is(err, errNoQP0) {
		err = fmt.Errorf("%w; walk from its SMI device, which this makes under Linux 6.12: rdma dev add smi-%s type SMI parent %[2]s", err, r.Device)
	}
	if err != nil {
		return Fabric{}, fmt.Errorf("cannot walk the fabric: %w", err)
	}
	local, err := ask(ctx, s, mad.Get(nil, mad.AttrNodeInfo, 0), mad.ParseNodeInfo)
	if err != nil {
		return Fabric{}, fmt.Errorf("cannot walk the fabric: %w", err)
	}
	local.LocalPort = uint8(r.Number)

	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	w := &walk{ctx: ctx, abort: abort, scheduler: s, survey: survey, nodes: map[GUID]*Node{}, peers: map[End]End{}}
	w.found = Fabric{Nodes: []Node{}, Links: []Link{}, Managers: []Manager{}, Problems: []Problem{}}
	w.tasks.limit = c.config.Limits.Window + c.config.Limits.Cap // as many as the scheduler lets through
	w.visit(nil, local, r.State)
	w.tasks.Wait()
	if ctx.Err() != nil {
		return Fabric{}, fmt.Errorf("walking the fabric: %w", context.Cause(ctx))
	}
	return w.result(), nil
}

// A walk leaves the pace to the scheduler. Questions are asked in the order in
// which they arise, so routes stay about as short as can be.
type walk struct {
	ctx       context.Context
	abort     context.CancelCauseFunc
	scheduler *sched.Scheduler
	survey    bool
	tasks     taskQueue

	mu    sync.Mutex
	nodes map[GUID]*Node
	peers map[End]End // each link, from both ends
	found Fabric
}

// visit explores the node at the end of a route, as far as it is new. Link is
// the state of the route's last cable.
func (w *walk) visit(route []uint8, info mad.NodeInfo, link State) {
	node, isNew := w.addNode(info)
	at := End{node.GUID, int(info.LocalPort)}
	if node.Type == Switch {
		if !isNew {
			return
		}
		at.Port = 0
	}
	if w.survey && node.Type != Switch && len(route) > 0 {
		w.addPort(route, node, NodePort{at.Port, GUID(info.PortGUID), 0, link}, 0)
		if isNew {
			w.describe(route, node, at)
		}
		return
	}
	if isNew {
		w.tasks.Go(func() { w.describe(route, node, at) })
	}
	port, err := ask(w.ctx, w.scheduler, mad.Get(route, mad.AttrPortInfo, uint32(at.Port)), mad.ParsePortInfo)
	if err != nil {
		w.problem(at, err)
	} else {
		w.addPort(route, node, NodePort{at.Port, GUID(info.PortGUID), int(port.LID), stateOf(port.State)}, port.Capabilities)
	}
	switch {
	case node.Type == Switch:
		for number := 1; number <= node.PortCount; number++ {
			w.tasks.Go(func() { w.leaveSwitch(route, End{node.GUID, number}, port.Capabilities) })
		}
	case len(route) == 0 && err == nil: // no other adapter forwards SMPs
		w.cross(route, at, port)
	}
}

func (w *walk) addNode(info mad.NodeInfo) (node *Node, isNew bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	guid := GUID(info.NodeGUID)
	if node := w.nodes[guid]; node != nil {
		return node, false
	}
	if len(w.nodes) >= maxNodes {
		w.abort(fmt.Errorf("found more than the %d nodes that a subnet can hold", maxNodes))
	}
	w.nodes[guid] = &Node{Type: nodeTypes[info.Type], GUID: guid, PortCount: int(info.Ports), Ports: []NodePort{}, Aggregation: info.Aggregates()}
	return w.nodes[guid], true
}

func (w *walk) describe(route []uint8, node *Node, at End) {
	description, err := ask(w.ctx, w.scheduler, mad.Get(route, mad.AttrNodeDescription, 0), mad.ParseNodeDescription)
	if err != nil {
		w.problem(at, err)
	}
	node.Description = text.Escape(description) // no other task touches this field
}

// addPort notes a port, and the subnet manager that runs there if one does.
func (w *walk) addPort(route []uint8, node *Node, port NodePort, caps mad.Capabilities) {
	w.mu.Lock()
	node.Ports = append(node.Ports, port)
	w.mu.Unlock()
	if w.survey || caps&mad.CapIsSM == 0 {
		return
	}
	w.tasks.Go(func() {
		at := End{node.GUID, port.Number}
		sm, err := ask(w.ctx, w.scheduler, mad.Get(route, mad.AttrSMInfo, 0), mad.ParseSMInfo)
		if err != nil {
			w.problem(at, err)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.found.Managers = append(w.found.Managers, Manager{at, port.GUID, port.LID, cmp.Or(sm.State, "unknown"), int(sm.Priority)})
	})
}

// leaveSwitch follows the cable in one port of a switch, unless it is known.
func (w *walk) leaveSwitch(route []uint8, from End, caps mad.Capabilities) {
	if w.linked(from) {
		return
	}
	port, err := ask(w.ctx, w.scheduler, mad.Get(route, mad.AttrPortInfo, uint32(from.Port)), mad.ParsePortInfo)
	if err != nil {
		w.problem(from, err)
		return
	}
	port.Capabilities = caps
	w.cross(route, from, port)
}

// cross follows the cable in a port of the node at the end of a route.
func (w *walk) cross(route []uint8, from End, port mad.PortInfo) {
	if stateOf(port.State) == Down || w.linked(from) {
		return
	}
	if len(route) == mad.MaxHops {
		w.problem(from, fmt.Errorf("a directed route cannot go beyond %d hops", mad.MaxHops))
		return
	}
	route = append(slices.Clip(route), uint8(from.Port))
	info, err := ask(w.ctx, w.scheduler, mad.Get(route, mad.AttrNodeInfo, 0), mad.ParseNodeInfo)
	if err != nil {
		w.problem(from, fmt.Errorf("asking the neighbour: %w", err))
		return
	}
	to := End{GUID(info.NodeGUID), int(info.LocalPort)}
	if w.addLink(Link{from, to, stateOf(port.State), rateOf(port.Active.Best(port.Capabilities))}) {
		w.visit(route, info, stateOf(port.State))
	}
}

func (w *walk) linked(end End) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, ok := w.peers[end]
	return ok
}

// addLink reports whether a link that was crossed from A to B is new.
func (w *walk) addLink(l Link) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if peer, ok := w.peers[l.B]; ok {
		if peer != l.A {
			w.found.Problems = append(w.found.Problems, Problem{l.A, fmt.Sprintf("both this port and %v lead to %v: two nodes have that GUID", peer, l.B)})
		}
		return false
	}
	w.peers[l.A], w.peers[l.B] = l.B, l.A
	if l.A.compare(l.B) > 0 {
		l.A, l.B = l.B, l.A
	}
	w.found.Links = append(w.found.Links, l)
	return true
}

func (w *walk) problem(at End, err error) {
	if errors.Is(err, sched.ErrStopped) {
		w.abort(err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.found.Problems = append(w.found.Problems, Problem{at, err.Error()})
}

// result puts what was found in order, once every task has ended.
func (w *walk) result() Fabric {
	f := w.found
	for _, guid := range slices.Sorted(maps.Keys(w.nodes)) {
		node := *w.nodes[guid]
		slices.SortFunc(node.Ports, func(a, b NodePort) int { return cmp.Compare(a.Number, b.Number) })
		f.Nodes = append(f.Nodes, node)
	}
	slices.SortFunc(f.Links, func(a, b Link) int { return a.A.compare(b.A) })
	slices.SortFunc(f.Managers, func(a, b Manager) int { return a.At.compare(b.At) })
	slices.SortFunc(f.Problems, func(a, b Problem) int { return cmp.Or(a.At.compare(b.At), cmp.Compare(a.Text, b.Text)) })
	f.Counters = Counters(w.scheduler.Counters())
	return f
}
