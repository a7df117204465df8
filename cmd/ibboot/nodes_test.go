package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibboot/ibboot/smc"
)

const silentHost = "(silent)"

// testCensus has a switch for each list of descriptions, with an adapter for
// each. The first adapter is this host.
func testCensus(state smc.State, switches ...[]string) *census {
	return newCensus(smc.Port{Device: "mlx5_0", Number: 1, GUID: 0x0002c90300a00111}, testFabric(state, switches...), "")
}

func testFabric(state smc.State, switches ...[]string) (f smc.Fabric) {
	for i, descriptions := range switches {
		leaf := smc.Node{Type: smc.Switch, GUID: smc.GUID(i + 1), Description: fmt.Sprint("leaf", 9+i), PortCount: len(descriptions) + 1}
		f.Nodes = append(f.Nodes, leaf)
		for j, description := range descriptions {
			at, guid := smc.End{Node: leaf.GUID, Port: j + 1}, smc.GUID(0x0002c90300a00000+(i+1)<<8+(j+1)<<4)
			if description == silentHost {
				f.Problems = append(f.Problems, smc.Problem{At: at, Text: "no answer"})
				continue
			}
			f.Nodes = append(f.Nodes, smc.Node{Type: smc.Adapter, GUID: guid, Description: description, Ports: []smc.NodePort{{Number: 1, GUID: guid + 1, State: state}}})
			f.Links = append(f.Links, smc.Link{A: at, B: smc.End{Node: guid, Port: 1}})
		}
	}
	return f
}

func holds(t *testing.T, got string, parts ...string) {
	t.Helper()
	rest := got
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("%q is missing or out of order in:\n%s", part, got)
		}
	}
}

func TestNodesAreGroupedByFault(t *testing.T) {
	const noDHCP = "ibboot no-dhcp port=1"
	got := formatCensus(testCensus(smc.Active,
		[]string{"head", "ibboot bad-script port=1", noDHCP, "ibboot mlx5_0"},
		[]string{noDHCP, silentHost, noDHCP},
	), false)
	holds(t, got,
		"no-dhcp: 3 adapters\n    next: check that the DHCP server", `WHOLE SWITCH: all 2 adapters that answer on "leaf10"`,
		`"leaf9" 0x0000000000000001 port 3  GUID 0x0002c90300a00131  MAC 00:02:c9:a0:01:31  Active`+"\n", `"leaf10" 0x0000000000000002 port 1 `,
		"bad-script: 1 adapter\n", "not seen: whatever is behind 1 port\n", `"leaf10" 0x0000000000000002 port 2  no answer`,
		"4 stuck and 0 not active, of 6 adapter ports on 2 switches; 2 switch ports with no link; could not see behind 1 of 7 ports (14.3%)\n")
	if strings.Count(got, "WHOLE") != 1 || strings.Contains(got, "head") {
		t.Errorf("got:\n%s", got)
	}
	holds(t, formatCensus(testCensus(smc.Active, []string{"head", noDHCP}, []string{noDHCP, noDHCP}), false), "WHOLE FABRIC")
}

func TestAFabricWithNoManagerIsBriefAndNotStuck(t *testing.T) {
	c := testCensus(smc.Init, strings.Fields(strings.Repeat("host ", briefList+3)))
	holds(t, formatCensus(c, false), "not active: 13 ports with a link\n    next: no port is Active", "and 3 more", "0 stuck and 13 not active")
	if all := formatCensus(c, true); strings.Contains(all, "more") {
		t.Errorf("-all leaves ports out:\n%s", all)
	}
	if encoded, err := json.Marshal(c.listed(false)); string(encoded) != "[]" {
		t.Errorf("got %s, %v", encoded, err)
	}
}

func TestNodesJSON(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2026, 3, 1, 10, 0, 0, 0, time.UTC)))
		c := testCensus(smc.Active, []string{"head", "ibboot no-sm port=1 since=2026-03-01T09:30:00Z", "ibboot no-sm port=1 since=2031-01-01T00:00:00Z"})
		encoded, err := json.Marshal(c.listed(true))
		if err != nil {
			t.Fatal(err)
		}
		holds(t, string(encoded), `[{"port_guid":"0x0002c90300a00111","node_guid":"0x0002c90300a00110","port":1,"mac":"00:02:c9:a0:01:11",`+
			`"client_id":"ff:00:00:00:00:00:02:00:00:02:c9:00:00:02:c9:03:00:a0:01:11","switch_guid":"0x0000000000000001","switch_name":"leaf9",`+
			`"switch_port":1,"state":"Active","description":"head"}`,
			`"code":"no-sm","since":"2026-03-01T09:30:00Z","whole_switch":true}`, `"code":"no-sm","since":null,`)
		holds(t, formatCensus(c, false), "Active  for 30m0s\n", "Active\n")
	})
}

func TestAFaultIsListedOnceForAnAdapterWithTwoPorts(t *testing.T) {
	for description, want := range map[string]int{"ibboot no-sm port=2": 2, "ibboot no-sm port=3": 1} {
		f := testFabric(smc.Active, []string{description})
		adapter := &f.Nodes[1]
		adapter.Ports = append(adapter.Ports, smc.NodePort{Number: 2, GUID: adapter.GUID + 2})
		f.Links = append(f.Links, smc.Link{A: smc.End{Node: 1, Port: 2}, B: smc.End{Node: adapter.GUID, Port: 2}})
		if got := newCensus(smc.Port{}, f, "").listed(false); len(got) != 1 || got[0].Number != want || got[0].SwitchPort != want || got[0].WholeSwitch {
			t.Errorf("%s: got %+v", description, got)
		}
	}
}

func TestADescriptionCannotLeaveItsQuotes(t *testing.T) {
	holds(t, formatCensus(testCensus(smc.Init, []string{`x" port 3 "`}), true), `  "x\x22 port 3 \x22"`+"\n")
}

func TestWhatDoesNotAnswerHasNotCleared(t *testing.T) {
	const noSM = "ibboot no-sm port=1"
	last := testCensus(smc.Active, []string{"head", noSM}, []string{noSM})
	// One adapter gives its GUID but no description, and the other's switch is lost.
	f := testFabric(smc.Active, []string{"head", ""})
	f.Problems = []smc.Problem{{At: f.Links[1].B, Text: "no answer"}}
	got := formatChanges(last, newCensus(last.from, f, ""), false, time.Now())
	holds(t, got, `silent          "leaf9"`, `silent          "leaf10"`, "could not see behind 1 of 2 ports")
}

func TestWatchPrintsChangesAndOutlastsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const noSM, noDHCP = "ibboot no-sm port=1", "ibboot no-dhcp port=1"
		first := testCensus(smc.Active, []string{"head", noSM, noSM, noSM, noSM})
		surveys := []*census{first, first, nil, nil, testCensus(smc.Active, []string{"head", noDHCP, "n002", silentHost})}
		var results, progress strings.Builder
		view := nodesView{call: &call{results: &results, console: newConsole(&progress, sinceStart())}}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		err := view.watch(ctx, func(context.Context) (next *census, err error) {
			if next, surveys = surveys[0], surveys[1:]; len(surveys) == 0 {
				cancel()
			}
			if next == nil {
				return nil, errors.New("the link is down")
			}
			return next, nil
		})
		if err != nil || strings.Count(progress.String(), "the link is down") != 1 || strings.Count(results.String(), " stuck ") != 2 {
			t.Errorf("got %v, after:\n%s%s", err, &progress, &results)
		}
		holds(t, results.String(), "no-sm: 4 adapters", ":20  no-dhcp ", "port 2", "cleared ", "port 3", "silent ", "port 4", "gone ", "port 5", "1 stuck")
	})
}

// asQuantum gives each switch an aggregation node behind one more port.
func asQuantum(f smc.Fabric) smc.Fabric {
	for i, n := range f.Nodes {
		if n.Type == smc.Switch {
			f.Nodes[i].PortCount++
			guid := n.GUID + 0x1000
			f.Nodes = append(f.Nodes, smc.Node{Type: smc.Adapter, GUID: guid, Aggregation: true, Ports: []smc.NodePort{{Number: 1, GUID: guid, State: smc.Init}}})
			f.Links = append(f.Links, smc.Link{A: smc.End{Node: n.GUID, Port: n.PortCount + 1}, B: smc.End{Node: guid, Port: 1}})
		}
	}
	return f
}

func TestAggregationNodesAreNotInTheCensus(t *testing.T) {
	const noDHCP = "ibboot no-dhcp port=1"
	for want, first := range map[string]string{"WHOLE FABRIC": noDHCP, "WHOLE SWITCH: all 2 ": "n001"} {
		switches := [][]string{{"head", first}, {noDHCP, noDHCP}}
		plain, f := testCensus(smc.Active, switches...), asQuantum(testFabric(smc.Active, switches...))
		f.Problems = []smc.Problem{{At: f.Links[len(f.Links)-1].B, Text: "it gives no description"}}
		got := formatCensus(newCensus(plain.from, f, ""), true)
		if holds(t, got, want, "of 4 adapter ports"); got != formatCensus(plain, true) {
			t.Errorf("got:\n%swant:\n%s", got, formatCensus(plain, true))
		}
	}
}

func TestAPortThatAnswersInEachPlaneCountsOnce(t *testing.T) {
	const noSM = "ibboot no-sm port=1"
	want := testCensus(smc.Active, []string{"head", noSM, noSM})
	f := testFabric(smc.Active, []string{"head", noSM, noSM})
	for i := range f.Nodes[1:] {
		n := &f.Nodes[1+i]
		n.Ports = append(n.Ports, smc.NodePort{Number: 2, GUID: n.Ports[0].GUID, State: smc.Active})
		f.Links = append(f.Links, smc.Link{A: smc.End{Node: 2, Port: 1 + i}, B: smc.End{Node: n.GUID, Port: 2}})
	}
	f.Nodes = append(f.Nodes, smc.Node{Type: smc.Switch, GUID: 2, Description: "plane2", PortCount: 3})
	got := newCensus(want.from, f, "")
	if holds(t, formatCensus(got, false), "WHOLE FABRIC", "2 stuck", "of 3 adapter ports on 2 switches"); !reflect.DeepEqual(got.ports, want.ports) {
		t.Errorf("got %+v", got.ports)
	}
}
