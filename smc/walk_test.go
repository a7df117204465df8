package smc

import (
	"context"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibboot/ibboot/smc/internal/mad"
)

func walkFrom(t *testing.T, c *Client) Fabric {
	t.Helper()
	f, err := c.Walk(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	f.Counters = Counters{}
	return f
}

// A randomFabric has loops, parallel cables, switches cabled to themselves and
// silent adapters.
type randomFabric struct {
	nodes  []GUID
	links  [][2]End
	silent []End // the switch ports that lead to silent adapters
}

func newRandomFabric(random *rand.Rand, local *fakeNode) (f randomFabric) {
	var switches []*fakeNode
	free := func(n *fakeNode) uint8 {
		return uint8(1 + slices.IndexFunc(n.cables[1:], func(e fakeEnd) bool { return e.node == nil }))
	}
	plug := func(n *fakeNode) {
		far := switches[random.IntN(len(switches))]
		port := free(n)
		n.cables[port].node = n // taken
		farPort := free(far)
		cable(n, port, far, farPort)
		ends := [2]End{{GUID(n.guid), int(port)}, {GUID(far.guid), int(farPort)}}
		if n.silent {
			f.silent = append(f.silent, ends[1])
			return
		}
		slices.SortFunc(ends[:], End.compare)
		f.links = append(f.links, ends)
		f.nodes = append(f.nodes, GUID(n.guid), GUID(far.guid))
	}
	for i := range 1 + random.IntN(6) {
		n := newNode(mad.NodeSwitch, random.Uint64(), 64)
		if i > 0 {
			plug(n)
		}
		switches = append(switches, n)
	}
	for range random.IntN(8) {
		plug(switches[random.IntN(len(switches))])
	}
	plug(local)
	plug(local)
	for range random.IntN(15) {
		n := newNode(mad.NodeAdapter, random.Uint64(), 2)
		n.silent = random.IntN(5) == 0
		for range 1 + random.IntN(2) {
			plug(n)
		}
	}
	slices.Sort(f.nodes)
	f.nodes = slices.Compact(f.nodes)
	slices.SortFunc(f.links, func(a, b [2]End) int { return a[0].compare(b[0]) })
	slices.SortFunc(f.silent, End.compare)
	return f
}

func TestWalkFindsEachNodeAndLinkOnce(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			limits := DefaultLimits()
			if seed%2 == 1 { // so that tasks have to queue
				limits.Window, limits.Cap = 1, 1
			}
			c, a := newClient(t, connectX, Config{Limits: limits})
			want := newRandomFabric(rand.New(rand.NewPCG(seed, 0)), a.fakeNode)
			found := walkFrom(t, c)
			var got randomFabric
			for _, n := range found.Nodes {
				got.nodes = append(got.nodes, n.GUID)
			}
			for _, l := range found.Links {
				got.links = append(got.links, [2]End{l.A, l.B})
			}
			for _, p := range found.Problems {
				got.silent = append(got.silent, p.At)
			}
			if !reflect.DeepEqual(got, want) {
				t.Errorf("seed %d:\n got %v\nwant %v", seed, got, want)
			}
			if again := walkFrom(t, c); !reflect.DeepEqual(again, found) {
				t.Errorf("seed %d: a second walk differs:\n%v\n%v", seed, found, again)
			}
		})
	}
}

func TestSurveyIsAWalkThatSparesAnSMPForEachAdapterPort(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			c, a := newClient(t, connectX, Config{})
			newRandomFabric(rand.New(rand.NewPCG(seed, 0)), a.fakeNode)
			want := walkFrom(t, c)
			got, err := c.Survey(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			got.Counters = Counters{}
			remotePorts := 0
			for _, n := range want.Nodes {
				for i, p := range n.Ports {
					if n.Type == Adapter && p.GUID != GUID(a.guid+1) {
						n.Ports[i].LID = 0
						remotePorts++
					}
				}
			}
			if !reflect.DeepEqual(got, want) {
				t.Errorf("seed %d:\n got %v\nwant %v", seed, got, want)
			}
			asked := 0
			for _, r := range a.requests {
				if at := a.endOf(&r); r.Attribute() == mad.AttrPortInfo && r.Bytes[7] > 0 && at.node.kind == mad.NodeAdapter {
					asked++
				}
			}
			if asked != remotePorts {
				t.Errorf("seed %d: the walk and the survey asked %d adapter ports for PortInfo; the walk alone asks %d", seed, asked, remotePorts)
			}
		})
	}
}

func TestWalkBackToBack(t *testing.T) {
	c, a := newClient(t, connectX, Config{})
	head := newNode(mad.NodeAdapter, 0x20, 2)
	head.description, head.manager, a.manager = "head\a", 14<<4|3, 2
	cable(a.fakeNode, 1, head, 2)
	here, there := End{0x0002c90300aa0010, 1}, End{0x20, 2}
	want := Fabric{
		Nodes: []Node{
			{Adapter, there.Node, `head\a`, 2, []NodePort{{2, 0x22, 0x22, Active}}, false},
			{Adapter, here.Node, "", 2, []NodePort{{1, here.Node + 1, 0x11, Active}}, false},
		},
		Links:    []Link{{there, here, Active, Rate{4, "QDR", 40}}},
		Managers: []Manager{{there, 0x22, 0x22, "master", 14}, {here, here.Node + 1, 0x11, "standby", 0}},
		Problems: []Problem{},
	}
	if got := walkFrom(t, c); !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func TestWalkKnowsAnAggregationNodeByItsDeviceID(t *testing.T) {
	c, a := newClient(t, connectX, Config{})
	leaf, inner, host := newNode(mad.NodeSwitch, 0x10, 3), newNode(mad.NodeAdapter, 0x20, 1), newNode(mad.NodeAdapter, 0x30, 1)
	leaf.device, inner.device, host.device = 0xd2f0, 0xcf09, 0x101b
	host.description = "Mellanox Technologies Aggregation Node" // which a host's root can write
	cable(a.fakeNode, 1, leaf, 1)
	cable(host, 1, leaf, 2)
	cable(inner, 1, leaf, 3)
	nodes := walkFrom(t, c).Nodes
	if marked := slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return !n.Aggregation }); len(marked) != 1 || marked[0].GUID != 0x20 || marked[0].Type != Adapter {
		t.Errorf("got %+v", nodes)
	}
}

func TestWalkNamesWhatIsWrong(t *testing.T) {
	for want, build := range map[string]func(leaf *fakeNode){
		"two nodes have that GUID": func(leaf *fakeNode) {
			cable(leaf, 2, newNode(mad.NodeAdapter, 0x20, 1), 1)
			cable(leaf, 3, newNode(mad.NodeAdapter, 0x20, 1), 1)
		},
		"malformed MAD: there is no node type 9": func(leaf *fakeNode) { cable(leaf, 2, newNode(9, 0x20, 1), 1) },
		"cannot go beyond 63 hops": func(last *fakeNode) {
			for i := range uint64(70) {
				next := newNode(mad.NodeSwitch, 0x100+i, 2)
				cable(last, 2, next, 1)
				last = next
			}
		},
	} {
		c, a := newClient(t, connectX, Config{})
		leaf := newNode(mad.NodeSwitch, 0x10, 3)
		cable(a.fakeNode, 1, leaf, 1)
		build(leaf)
		if got := walkFrom(t, c).Problems; len(got) != 1 || !strings.Contains(got[0].Text, want) {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestAWalkThatIsCutShortIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, a := newClient(t, connectX, Config{})
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		if _, err := c.Walk(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("on a deadline: %v", err)
		}
		time.AfterFunc(100*time.Millisecond, func() { close(a.conn.closed) })
		a.conn.close.Do(func() {})
		if _, err := c.Walk(t.Context()); err == nil || !strings.Contains(err.Error(), "closed") {
			t.Errorf("when the device goes: %v", err)
		}
	})
}
