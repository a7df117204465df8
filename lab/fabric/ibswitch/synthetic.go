package ibswitch

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// A Synthetic describes a large fabric with no guests in it.
type Synthetic struct {
	Hosts  int           // single-port adapters; at most 8000
	Silent int           // how many of them have a link, yet answer nothing
	Delay  time.Duration // what each node takes to answer an SMP
	Seed   uint64        // picks the silent ones
}

const (
	hostsPerLeaf   = 32
	spines         = 4
	syntheticGUIDs = 0x0200_5e00_0000_0000 // locally administered
)

// AddSynthetic cables a two-level fat tree to a free port: four spines, and a
// leaf for every 32 hosts with a link to each spine. It returns the switches
// and the hosts that answer. Their GUIDs are the same on every run.
func (f *Fabric) AddSynthetic(at *Port, s Synthetic) (switches, hosts []*Node) {
	f.mu.Lock()
	defer f.mu.Unlock()
	add := func(name string, nodeType byte, ports int) *Node {
		n := f.addManaged(name, syntheticGUIDs+uint64(len(f.nodes))<<4, nodeType, ports)
		n.agent.latency = s.Delay
		return n
	}
	leaves := (s.Hosts + hostsPerLeaf - 1) / hostsPerLeaf
	for i := range spines {
		switches = append(switches, add(fmt.Sprintf("spine%d", i+1), typeSwitch, leaves+1))
	}
	f.connect(at, switches[0].Port(leaves+1))
	for i := range leaves {
		leaf := add(fmt.Sprintf("leaf%d", i+1), typeSwitch, hostsPerLeaf+spines)
		for j, spine := range switches[:spines] {
			f.connect(leaf.Port(hostsPerLeaf+1+j), spine.Port(i+1))
		}
		switches = append(switches, leaf)
	}
	for i, lot := range rand.New(rand.NewPCG(s.Seed, 0)).Perm(s.Hosts) {
		host := add(fmt.Sprintf("host%04d", i+1), typeHost, 1)
		f.connect(host.Port(1), switches[spines+i/hostsPerLeaf].Port(1+i%hostsPerLeaf))
		if host.agent.silent = lot < s.Silent; !host.agent.silent {
			hosts = append(hosts, host)
		}
	}
	return switches, hosts
}

// GUID returns the node GUID of a switch or a synthetic host. A guest's adapter
// chooses its own, and here it is 0.
func (n *Node) GUID() uint64 {
	if n.agent == nil {
		return 0
	}
	return n.agent.guid
}

// SetDescription changes the node description of a switch or a synthetic host.
// It sends no trap.
func (n *Node) SetDescription(text string) {
	n.fabric.mu.Lock()
	defer n.fabric.mu.Unlock()
	n.agent.description = text
}
