package main

import (
	"cmp"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/report/nodedesc"
	"github.com/ibboot/ibboot/smc"
)

// A census is a fabric as ibboot nodes sees it: the hosts' adapter ports, and where
// each is cabled. Its lists are in order of place.
type census struct {
	from     smc.Port
	ports    []adapterPort
	unseen   []blindSpot
	switches map[smc.GUID]string // their names
	unused   int                 // switch ports with no link
}

// A place is the port at the far end of an adapter's cable. On a fabric with no
// switch, that is the other adapter's.
type place struct {
	SwitchGUID smc.GUID `json:"switch_guid"`
	SwitchName string   `json:"switch_name"`
	SwitchPort int      `json:"switch_port"`
}

// An adapterPort is one object of nodes -json.
type adapterPort struct {
	GUID     smc.GUID `json:"port_guid"`
	NodeGUID smc.GUID `json:"node_guid"`
	Number   int      `json:"port"`
	MAC      string   `json:"mac"`
	ClientID string   `json:"client_id"`
	place
	State       smc.State `json:"state"`
	Description string    `json:"description"`
	*stuckFields
}

// stuckFields are the further fields of a port whose node is stuck.
type stuckFields struct {
	Code        string     `json:"code"`
	Since       *time.Time `json:"since"`        // null if the node's clock is not set
	WholeSwitch bool       `json:"whole_switch"` // all the adapters on its switch have this fault
}

// A blindSpot is a switch port behind which a question went unanswered.
type blindSpot struct {
	place
	why string
}

// clockSlack is how far ahead of this host's clock a node's may be and still count.
const clockSlack = time.Minute

func newCensus(from smc.Port, f smc.Fabric, scheme dhcp.Scheme) *census {
	names, peers := map[smc.GUID]string{}, map[smc.End]smc.End{}
	for _, l := range f.Links {
		peers[l.A], peers[l.B] = l.B, l.A
	}
	aggregates := map[smc.GUID]bool{}
	for _, n := range f.Nodes {
		aggregates[n.GUID] = n.Aggregation
		if n.Type == smc.Switch {
			names[n.GUID] = n.Description
		}
	}
	placeAt := func(e smc.End) place { return place{e.Node, names[e.Node], e.Port} }

	c := &census{from: from, switches: names}
	blind := map[smc.End]bool{}
	for _, p := range f.Problems {
		at := p.At
		_, atSwitch := names[at.Node]
		peer, linked := peers[at]
		if atSwitch && (linked || at.Port == 0) {
			continue // the cable was followed from its other end, or there is none
		}
		if aggregates[at.Node] {
			continue // no host is behind it
		}
		if linked { // an adapter that gave no description
			at = peer
		}
		if !blind[at] {
			blind[at] = true
			c.unseen = append(c.unseen, blindSpot{placeAt(at), p.Text})
		}
	}
	for _, n := range f.Nodes {
		switch n.Type {
		case smc.Switch:
			for number := 1; number <= n.PortCount; number++ {
				end := smc.End{Node: n.GUID, Port: number}
				if _, linked := peers[end]; !linked && !blind[end] {
					c.unused++
				}
			}
		case smc.Adapter:
			for _, p := range hostPorts(n) {
				id := dhcp.InfiniBand(uint64(p.GUID), scheme, nil)
				c.ports = append(c.ports, adapterPort{
					GUID: p.GUID, NodeGUID: n.GUID, Number: p.Number, MAC: id.MAC.String(), ClientID: net.HardwareAddr(id.ID).String(),
					place: placeAt(peers[smc.End{Node: n.GUID, Port: p.Number}]), State: p.State, Description: n.Description, stuckFields: stuckAt(n, p),
				})
			}
		case smc.Router:
		}
	}
	slices.SortFunc(c.ports, func(a, b adapterPort) int { return a.compare(b.place) })
	slices.SortFunc(c.unseen, func(a, b blindSpot) int { return a.compare(b.place) })
	c.markWholeSwitches()
	return c
}

// hostPorts returns the ports of an adapter that a host may boot from. A
// multi-plane port answers in each plane that the walk reaches, and counts once.
func hostPorts(n smc.Node) []smc.NodePort {
	if n.Aggregation {
		return nil
	}
	return slices.CompactFunc(slices.Clone(n.Ports), func(a, b smc.NodePort) bool { return a.GUID != 0 && a.GUID == b.GUID })
}

// stuckAt returns the fault that an adapter reports, if it belongs to this port.
// The fault of a port on another fabric is shown at the first port on this one.
func stuckAt(n smc.Node, p smc.NodePort) *stuckFields {
	said, ok := nodedesc.Parse(n.Description)
	ports := hostPorts(n)
	named := slices.IndexFunc(ports, func(p smc.NodePort) bool { return p.Number == said.Port })
	if !ok || ports[max(named, 0)] != p {
		return nil
	}
	stuck := &stuckFields{Code: said.Code}
	if !said.Since.IsZero() && time.Until(said.Since) < clockSlack {
		stuck.Since = &said.Since
	}
	return stuck
}

// markWholeSwitches finds the switches on which two or more adapters answered,
// all with one fault. This host does not count.
func (c *census) markWholeSwitches() {
	bySwitch := map[smc.GUID][]adapterPort{}
	for _, p := range c.ports {
		if p.GUID != c.from.GUID {
			bySwitch[p.SwitchGUID] = append(bySwitch[p.SwitchGUID], p)
		}
	}
	for _, ports := range bySwitch {
		faults := map[smc.GUID]string{} // by adapter, which may have two cables to the switch
		for _, p := range ports {
			faults[p.NodeGUID] = cmp.Or(faults[p.NodeGUID], p.code())
		}
		differs := func(p adapterPort) bool { return faults[p.NodeGUID] != faults[ports[0].NodeGUID] }
		whole := len(faults) >= 2 && !slices.ContainsFunc(ports, differs)
		for _, p := range ports {
			if p.stuck() {
				p.WholeSwitch = whole
			}
		}
	}
}

// compare puts leaf2 before leaf10.
func (p place) compare(other place) int {
	stem := func(p place) string { return strings.TrimRight(p.SwitchName, "0123456789") }
	return cmp.Or(
		cmp.Compare(stem(p), stem(other)), cmp.Compare(len(p.SwitchName), len(other.SwitchName)), cmp.Compare(p.SwitchName, other.SwitchName),
		cmp.Compare(p.SwitchGUID, other.SwitchGUID), cmp.Compare(p.SwitchPort, other.SwitchPort))
}

func (p adapterPort) stuck() bool { return p.stuckFields != nil }

// code returns "" for a port that is not stuck.
func (p adapterPort) code() string {
	if !p.stuck() {
		return ""
	}
	return p.Code
}

func (c *census) where(wanted func(adapterPort) bool) []adapterPort {
	ports := []adapterPort{}
	for _, p := range c.ports {
		if wanted(p) {
			ports = append(ports, p)
		}
	}
	return ports
}

// listed returns the stuck ports, or all.
func (c *census) listed(all bool) []adapterPort {
	return c.where(func(p adapterPort) bool { return all || p.stuck() })
}

// inactive returns the ports that have a link, are not Active, and report no fault.
func (c *census) inactive() []adapterPort {
	return c.where(func(p adapterPort) bool { return !p.stuck() && p.State != smc.Active })
}

// blind returns the places of the blind spots.
func (c *census) blind() map[place]bool {
	places := map[place]bool{}
	for _, spot := range c.unseen {
		places[spot.place] = true
	}
	return places
}
