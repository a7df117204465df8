package scenario

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
	"github.com/ibboot/ibboot/lab/vm"
	"github.com/ibboot/ibboot/smc"
)

var nodesRounds = flag.Int("nodes-rounds", 3, "rounds of BenchmarkNodes")

// A listedNode is an object of ibboot nodes -json.
type listedNode struct {
	GUID        smc.GUID `json:"port_guid"`
	MAC         string
	SwitchGUID  smc.GUID `json:"switch_guid"`
	SwitchName  string   `json:"switch_name"`
	SwitchPort  int      `json:"switch_port"`
	State       string
	Description string
	Code        string
	Since       time.Time
}

// A walkCost holds a figure for each round.
type walkCost struct{ seconds, mads, mebibytes []float64 }

func medianOf(figures []float64) float64 {
	return slices.Sorted(slices.Values(figures))[len(figures)/2]
}

func (c walkCost) String() string {
	spread := func(format string, figures []float64) string {
		return fmt.Sprintf(format+" ("+format+" to "+format+")", medianOf(figures), slices.Min(figures), slices.Max(figures))
	}
	return fmt.Sprintf("%s s, %s MADs, %s MiB", spread("%.1f", c.seconds), spread("%.0f", c.mads), spread("%.1f", c.mebibytes))
}

// BenchmarkNodes looks for 37 stuck nodes among 500 adapters and among 5,000, of
// which 5% never answer. There is no subnet manager.
func BenchmarkNodes(b *testing.B) {
	small, _ := raceForStuckNodes(b, 500)
	ours, theirs := raceForStuckNodes(b, 5000)
	b.ReportMetric(0, "ns/op")
	for _, goal := range []struct {
		unit     string
		a, b     []float64
		greatest float64
	}{
		{"time/ibnetdiscover", ours.seconds, theirs.seconds, 1},
		{"MADs/ibnetdiscover", ours.mads, theirs.mads, 1},
		{"time/500", ours.seconds, small.seconds, 10},
		{"memory/500", ours.mebibytes, small.mebibytes, 10},
	} {
		ratio := medianOf(goal.a) / medianOf(goal.b)
		if b.ReportMetric(ratio, goal.unit); ratio > goal.greatest {
			b.Errorf("%s is %.2f; the goal is at most %g", goal.unit, ratio, goal.greatest)
		}
	}
}

// raceForStuckNodes lets ibboot and ibnetdiscover take turns. The fabric counts
// their MADs, retries included.
func raceForStuckNodes(b *testing.B, adapters int) (ours, theirs walkCost) {
	f := vm.New(b)
	_, hosts := f.AddSynthetic(f.FreePort(), ibswitch.Synthetic{Hosts: adapters, Silent: adapters / 20, Delay: 100 * time.Microsecond, Seed: 1})
	stuck := map[smc.GUID]string{}
	for i, lot := range rand.New(rand.NewPCG(2, 0)).Perm(len(hosts))[:37] {
		code := []string{report.NoSM, report.NoDHCP, report.FetchFailed}[i%3]
		hosts[lot].SetDescription("ibboot " + code + " port=1 since=2026-03-01T09:30:00Z")
		stuck[smc.GUID(hosts[lot].GUID()+1)] = code
	}
	shell := f.Shell(vm.Machine{Programs: []string{"/usr/bin/time"}})
	defer shell.PowerOff()
	shell.Until("grep INIT /sys/class/infiniband/*/ports/1/state")
	var sent atomic.Int64
	f.Tap(ibswitch.And(ibswitch.From(shell.Adapter), isRequest), func(ibswitch.Packet) { sent.Add(1) })

	measure := func(cost *walkCost, command string) {
		start := time.Now()
		shell.Run("/usr/bin/time -o /peak -f %M " + command + " >/found 2>/errors")
		cost.seconds, cost.mads = append(cost.seconds, time.Since(start).Seconds()), append(cost.mads, float64(sent.Swap(0)))
		var kibibytes float64
		statusJSON(b, shell, "cat /peak", &kibibytes)
		cost.mebibytes = append(cost.mebibytes, kibibytes/1024)
	}
	for range *nodesRounds {
		measure(&ours, "ibboot nodes -json")
		var listed []listedNode
		statusJSON(b, shell, "cat /found", &listed)
		found := map[smc.GUID]string{}
		for _, n := range listed {
			found[n.GUID] = n.Code
		}
		if len(listed) != len(stuck) || !maps.Equal(found, stuck) {
			b.Fatalf("ibboot found %v, want %v", listed, stuck)
		}
		if summary := shell.Run("cat /errors"); !strings.Contains(summary, fmt.Sprintf("could not see behind %d of", adapters/20)) {
			b.Fatalf("ibboot miscounts the silent adapters: %s", summary)
		}

		// With ibboot's window and timeout. Its own, 2 and 1 s, are far slower here.
		measure(&theirs, "ibnetdiscover -o 4 -t 200")
		if n := strings.TrimSpace(shell.Run(`grep -c '^Ca.*"ibboot ' /found`)); n != fmt.Sprint(len(stuck)) {
			b.Fatalf("ibnetdiscover shows %s stuck nodes", n)
		}
	}
	b.Logf("%d adapters: ibboot nodes: %v", adapters, ours)
	b.Logf("%d adapters: ibnetdiscover: %v", adapters, theirs)
	return ours, theirs
}
