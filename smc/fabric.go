package smc

import (
	"cmp"
	"fmt"
)

// A Fabric is what a walk found. Its lists are in order of GUID and port, so
// two walks of one fabric differ only in their counters.
type Fabric struct {
	Nodes    []Node    `json:"nodes"`
	Links    []Link    `json:"links"`
	Managers []Manager `json:"subnet_managers"`
	Problems []Problem `json:"problems"`
	Counters Counters  `json:"counters"` // of the Client, when the walk ended
}

// A Node is a switch, an adapter or a router.
type Node struct {
	Type        NodeType   `json:"type"`
	GUID        GUID       `json:"node_guid"`
	Description string     `json:"description"` // with control characters escaped
	PortCount   int        `json:"port_count"`
	Ports       []NodePort `json:"ports"` // a switch's port 0, or another node's ports on this fabric
	// Aggregation marks an adapter that is no host, but a switch's own SHARP
	// aggregation node.
	Aggregation bool `json:"aggregation_node,omitempty"`
}

// A NodePort is a port that has an address. The planes of a multi-plane port
// each have a number, and share a GUID.
type NodePort struct {
	Number int   `json:"port"`
	GUID   GUID  `json:"port_guid"`
	LID    int   `json:"lid"`
	State  State `json:"state"`
}

// An End is one port of a node.
type End struct {
	Node GUID `json:"node_guid"`
	Port int  `json:"port"`
}

// String returns text such as "0x0002c90300bb0001/7".
func (e End) String() string { return fmt.Sprintf("%v/%d", e.Node, e.Port) }

func (e End) compare(other End) int {
	return cmp.Or(cmp.Compare(e.Node, other.Node), cmp.Compare(e.Port, other.Port))
}

// A Link is a cable. It is listed once, with its lower End as A.
type Link struct {
	A     End   `json:"a"`
	B     End   `json:"b"`
	State State `json:"state"`
	Rate  Rate  `json:"rate,omitzero"`
}

// A Manager is a subnet manager.
type Manager struct {
	At       End    `json:"at"`
	GUID     GUID   `json:"port_guid"`
	LID      int    `json:"lid"`
	State    string `json:"state"` // master, standby, discovering, inactive, or unknown if it is silent
	Priority int    `json:"priority"`
}

// A Problem is a place where the walk could not see, such as a port whose link
// is up but whose neighbour does not answer.
type Problem struct {
	At   End    `json:"at"`
	Text string `json:"text"`
}
