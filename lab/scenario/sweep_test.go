package scenario

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
	"github.com/ibboot/ibboot/lab/vm"
	"github.com/ibboot/ibboot/smc"
)

// addLoops makes a ring of three switches, with one cable doubled and narrow and
// one from a switch to itself, and hangs a small fat tree on it.
func addLoops(f *vm.Fabric) {
	left, right := f.AddSwitch("left", vm.SwitchGUID+1, 5), f.AddSwitch("right", vm.SwitchGUID+2, 4)
	f.Connect(f.FreePort(), left.Port(1))
	f.Connect(f.FreePort(), right.Port(1))
	f.Connect(left.Port(2), right.Port(2))
	f.Connect(left.Port(3), right.Port(3)).Train(ibswitch.Width1x, ibswitch.QDR)
	f.Connect(left.Port(4), left.Port(5))
	f.AddSynthetic(right.Port(4), ibswitch.Synthetic{Hosts: 3})
}

func fabricAgreesWithIBNetDiscover(t *testing.T, shell *vm.Shell, head *vm.Head) {
	var fabric smc.Fabric
	statusJSON(t, shell, "ibboot fabric -json", &fabric)
	got, want := topologyOf(fabric), parseTopology(shell.Run("ibnetdiscover"))
	if !slices.Equal(got, want) || len(fabric.Nodes) != 16 || len(fabric.Links) != 19 || len(fabric.Problems) != 0 {
		t.Errorf("ibboot found\n%s\nwith problems %v, but ibnetdiscover\n%s", strings.Join(got, "\n"), fabric.Problems, strings.Join(want, "\n"))
	}
	var managers []string
	for _, m := range fabric.Managers {
		managers = append(managers, fmt.Sprintf("%x %s %d", uint64(m.GUID), m.State, m.Priority))
	}
	if want := fmt.Sprintf("[%x master 9 %x standby 2]", head.Machine.PortGUID(1), shell.Machine.PortGUID(1)); fmt.Sprint(managers) != want {
		t.Errorf("the subnet managers are %v, want %s", managers, want)
	}
	contains(t, shell.Run("ibboot fabric"), "left", "host0003", "master", "standby", "aggregation nodes 3,")
}

// topologyOf returns a sorted line for each node, and for each end of each link.
func topologyOf(f smc.Fabric) (lines []string) {
	for _, n := range f.Nodes {
		kind := map[smc.NodeType]string{smc.Switch: "Switch", smc.Adapter: "Ca"}[n.Type]
		lines = append(lines, fmt.Sprintf("%v is a %s with %d ports: %s", n.GUID, kind, n.PortCount, n.Description))
	}
	for _, l := range f.Links {
		for _, ends := range [][2]smc.End{{l.A, l.B}, {l.B, l.A}} {
			lines = append(lines, fmt.Sprintf("%v leads to %v at %dx%s", ends[0], ends[1], l.Rate.Width, l.Rate.Speed))
		}
	}
	slices.Sort(lines)
	return lines
}

// parseTopology is topologyOf for what ibnetdiscover prints.
func parseTopology(output string) (lines []string) {
	node := regexp.MustCompile(`^(Switch|Ca)\s+(\d+) "[SH]-(\w+)"\s+# "(.*)"`)
	link := regexp.MustCompile(`^\[(\d+)\]\S*\s+"[SH]-(\w+)"\[(\d+)\].* (\d+x\w+)`)
	var guid string
	for line := range strings.Lines(output) {
		if m := node.FindStringSubmatch(line); m != nil {
			guid = m[3]
			lines = append(lines, fmt.Sprintf("0x%s is a %s with %s ports: %s", guid, m[1], m[2], m[4]))
		} else if m := link.FindStringSubmatch(line); m != nil {
			lines = append(lines, fmt.Sprintf("0x%s/%s leads to 0x%s/%s at %s", guid, m[1], m[2], m[3], m[4]))
		}
	}
	slices.Sort(lines)
	return lines
}

// BenchmarkSweep walks 1,000 adapters, of which 50 never answer. The three
// contenders take turns, and all must find the same fabric.
func BenchmarkSweep(b *testing.B) {
	const hosts, silent, rounds = 1000, 50, 3
	f := vm.New(b)
	switches, _ := f.AddSynthetic(f.FreePort(), ibswitch.Synthetic{Hosts: hosts, Silent: silent, Delay: 100 * time.Microsecond, Seed: 1})
	shell := f.Shell(vm.Machine{})
	shell.Until("grep INIT /sys/class/infiniband/*/ports/1/state")

	contenders := []struct{ name, command string }{
		{"rate-based", "ibboot fabric -json"},
		{"window", "ibboot fabric -json -mad-interval 0"},
		// With ibboot's window and timeout. Its own, 2 and 1 s, are far slower here.
		{"ibnetdiscover", "ibnetdiscover -o 4 -t 200"},
	}
	times := make([][]float64, len(contenders))
	var first smc.Fabric
	for range rounds {
		for i, c := range contenders {
			start := time.Now()
			shell.Run(c.command + " >/found 2>/dev/null")
			times[i] = append(times[i], time.Since(start).Seconds())

			if c.name == "ibnetdiscover" {
				if !slices.Equal(parseTopology(shell.Run("cat /found")), topologyOf(first)) {
					b.Fatal("ibnetdiscover found another fabric")
				}
				continue
			}
			var found smc.Fabric
			statusJSON(b, shell, "cat /found", &found)
			if len(times[i]) == 1 {
				b.Logf("%s: %+v", c.name, found.Counters)
			}
			if found.Counters = (smc.Counters{}); first.Nodes == nil {
				first = found
			}
			// The guest, the lab's own switch and its aggregation node are nodes too.
			if !reflect.DeepEqual(found, first) || len(found.Nodes) != hosts-silent+len(switches)+3 || len(found.Problems) != silent {
				b.Fatalf("%s found another fabric: %d nodes, %d links, %d problems", c.name, len(found.Nodes), len(found.Links), len(found.Problems))
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	for i, c := range contenders {
		slices.Sort(times[i])
		b.Logf("%s: median %.2f s (%.2f to %.2f)", c.name, times[i][rounds/2], times[i][0], times[i][rounds-1])
		if i > 0 {
			b.ReportMetric(times[i][rounds/2]/times[0][rounds/2], c.name+"/rate-based")
		}
	}
	if gain := times[1][rounds/2] / times[0][rounds/2]; gain < 2 {
		b.Errorf("the rate makes the sweep %.1f times as fast as the window alone; the goal is 2", gain)
	}
}
