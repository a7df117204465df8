package ibswitch

import "fmt"

// A Width is a number of lanes, as PortInfo encodes it.
type Width byte

// The link widths.
const (
	Width1x  Width = 1
	Width4x  Width = 2
	Width8x  Width = 4
	Width12x Width = 8
	Width2x  Width = 16
)

// A Speed is a lane's rate: PortInfo's code, or 0x10 times its extended code.
type Speed byte

// The link speeds.
const (
	SDR Speed = 1
	DDR Speed = 2
	QDR Speed = 4
	FDR Speed = 0x10
	EDR Speed = 0x20
	HDR Speed = 0x40
	NDR Speed = 0x80
)

// Logical port states.
const (
	stateDown = 1 + iota
	stateInit
	stateArmed
	stateActive
)

// A Port is a place to plug a cable.
type Port struct {
	node   *Node
	number byte
	cable  *Cable
	state  byte // a guest keeps its own; here its ports are only Down or Init

	polling  bool     // a guest's adapter is asking for a link
	disabled bool     // by an SMP
	settings [64]byte // the PortInfo fields that a subnet manager has set
}

// String returns the node's name and the port's number.
func (p *Port) String() string { return fmt.Sprintf("%s/%d", p.node, p.number) }

// peer returns the port at the other end of the cable, if the link is up.
func (p *Port) peer() *Port {
	switch {
	case p == nil || p.cable == nil || !p.cable.up:
		return nil
	case p.cable.ends[0] == p:
		return p.cable.ends[1]
	}
	return p.cable.ends[0]
}

func (p *Port) canTrain() bool {
	return !p.disabled && (p.node.socket == nil || p.polling)
}

// carriesData reports whether anything but SMPs may pass. Armed is enough, so
// that the order in which ports turn Active costs no guest a timeout.
func (p *Port) carriesData() bool { return p.node.socket != nil || p.state >= stateArmed }

// A Cable joins two ports.
type Cable struct {
	fabric *Fabric
	ends   [2]*Port
	width  Width
	speed  Speed
	pulled bool
	up     bool
}

// Connect plugs a 4x QDR cable (40 Gb/s) into two free ports. A guest's link
// comes up when its adapter next polls.
func (f *Fabric) Connect(a, b *Port) *Cable {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.connect(a, b)
}

func (f *Fabric) connect(a, b *Port) *Cable {
	if a == b || a.cable != nil || b.cable != nil || a.number == 0 || b.number == 0 {
		panic(fmt.Sprintf("ibswitch: %s and %s are not two free ports", a, b))
	}
	c := &Cable{fabric: f, ends: [2]*Port{a, b}, width: Width4x, speed: QDR}
	a.cable, b.cable = c, c
	c.raise()
	return c
}

// Pull takes the link down until Plug.
func (c *Cable) Pull() {
	c.fabric.mu.Lock()
	defer c.fabric.mu.Unlock()
	c.pulled = true
	c.lower()
}

// Plug puts a pulled cable back.
func (c *Cable) Plug() {
	c.fabric.mu.Lock()
	defer c.fabric.mu.Unlock()
	c.pulled = false
	c.raise()
}

// Remove takes the cable away for good, and so frees its ports.
func (c *Cable) Remove() {
	c.fabric.mu.Lock()
	defer c.fabric.mu.Unlock()
	c.pulled = true
	c.lower()
	c.ends[0].cable, c.ends[1].cable = nil, nil
}

// Train sets the link's width and speed. A link that is up bounces.
func (c *Cable) Train(width Width, speed Speed) {
	c.fabric.mu.Lock()
	defer c.fabric.mu.Unlock()
	c.width, c.speed = width, speed
	c.lower()
	c.raise()
}

// raise brings the link up, if everything is ready for that.
func (c *Cable) raise() {
	if c == nil || c.up || c.pulled || !c.ends[0].canTrain() || !c.ends[1].canTrain() {
		return
	}
	c.up = true
	for _, p := range c.ends {
		p.polling = false
		p.linkChanged(stateInit, frame{frameLinkUp, p.number, byte(c.width), byte(c.speed)})
	}
}

func (c *Cable) lower() {
	if c == nil || !c.up {
		return
	}
	c.up = false
	for _, p := range c.ends {
		p.linkChanged(stateDown, frame{frameLinkDown, p.number, 0, 0})
	}
}

func (p *Port) linkChanged(state byte, notice frame) {
	p.state = state
	switch {
	case p.node.socket != nil:
		p.node.socket.notify(notice)
	case p.node.isSwitch():
		p.node.agent.reportLinkChange()
	}
}
