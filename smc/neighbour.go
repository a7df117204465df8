package smc

import (
	"context"
	"errors"
	"fmt"

	"github.com/ibboot/ibboot/internal/text"
	"github.com/ibboot/ibboot/smc/internal/mad"
)

// A NodeType says what a node is.
type NodeType string

// The types of node.
const (
	Adapter NodeType = "adapter"
	Switch  NodeType = "switch"
	Router  NodeType = "router"
)

var nodeTypes = map[uint8]NodeType{mad.NodeAdapter: Adapter, mad.NodeSwitch: Switch, mad.NodeRouter: Router}

// A Neighbour is the node at the other end of a port's cable.
type Neighbour struct {
	Type        NodeType `json:"type"`
	GUID        GUID     `json:"node_guid"`
	Description string   `json:"description"` // with control characters escaped
	Port        int      `json:"port"`        // where the cable is plugged in
}

// String returns text such as `port 7 of switch 0x0002c90300bb0001 "leaf-3"`.
func (n Neighbour) String() string {
	return fmt.Sprintf(`port %d of %s %v "%s"`, n.Port, n.Type, n.GUID, n.Description)
}

// Neighbour asks who is at the other end of the cable, with two SMPs. It needs a
// link but no subnet manager. A neighbour under an M_Key refuses by silence, so
// one that stays silent while the link is up is not asked again.
func (c *Client) Neighbour(ctx context.Context) (Neighbour, error) {
	c.asking.Lock()
	defer c.asking.Unlock()
	port, err := c.locate()
	if err != nil {
		return Neighbour{}, err
	}
	s, err := c.smps(port, ReachNeighbour)
	if err != nil {
		return Neighbour{}, err
	}
	if state, _ := c.states(); state == Down {
		return Neighbour{}, errors.New("the link is down")
	}
	if c.silence.stands() {
		return Neighbour{}, c.silence.err
	}

	route := []uint8{uint8(port.Number)}
	var description string
	node, err := ask(ctx, s, mad.Get(route, mad.AttrNodeInfo, 0), mad.ParseNodeInfo)
	if err == nil {
		description, err = ask(ctx, s, mad.Get(route, mad.AttrNodeDescription, 0), mad.ParseNodeDescription)
	}
	if err != nil {
		err = fmt.Errorf("asking the neighbour: %w", err)
		if state, _ := c.states(); state != Down && c.asRefusal(port, err) != nil {
			c.silence = refusal{err, s}
		}
		return Neighbour{}, err
	}
	return Neighbour{nodeTypes[node.Type], GUID(node.NodeGUID), text.Escape(description), int(node.LocalPort)}, nil
}
