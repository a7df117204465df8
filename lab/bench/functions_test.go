package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/ibboot/ibboot/lab/vm"
)

// BenchmarkManyFunctions sets a GPU node's twelve PCI functions beside a node with one.
// Each function takes two seconds to start, and every cabled port gets a lease.
// The time runs from ibboot's first line to the lease of the port that boots.
func BenchmarkManyFunctions(b *testing.B) {
	const many = 12
	nodes := []struct {
		name, args   string
		ports, boots int
		unplugFirst  bool
	}{
		{"one function", "", 1, 0, false},
		{"twelve, with port=mlx5_7", "ibboot.port=mlx5_7", many, 7, false},
		{"twelve, with no port named", "", many, 0, false},
		{"the same, the first unplugged", "", many, 1, true},
	}
	times, rounds := benchTimes{}, *benchRounds
	for range rounds {
		for _, n := range nodes {
			f := vm.New(b)
			machine := benchMachine("", n.args)
			machine.ConnectX, machine.Ports, machine.At = &vm.ConnectX{Startup: 2 * time.Second}, n.ports, f.Rack(many)
			head := f.Head(vm.Servers{})
			head.WaitCarrier("ib0")
			node := f.Node(machine)
			if n.unplugFirst {
				node.Cable(1).Pull()
			}
			began := node.Wait(`\] ibboot \d`).Time
			times.add("to the lease, "+n.name, node.Wait(fmt.Sprintf(`mlx5_%d/1: lease `, n.boots)).Time.Sub(began))
			node.Wait(fmt.Sprintf(`mlx5_%d/1: times: `, n.boots))
			times.add("to the jump, "+n.name, node.Wait(benchJump).Time.Sub(began))
			node.Boots(vm.Cmdline)
			node.PowerOff()
			head.PowerOff()
		}
	}

	fmt.Printf("From ibboot's start, with functions that take 2 s each; medians of %d:\n", rounds)
	one := times.print("to the lease, " + nodes[0].name)
	benchGoal(b, times.print("to the lease, "+nodes[1].name)/one, "named/one", 1.3)
	benchGoal(b, times.print("to the lease, "+nodes[2].name)/one, "unnamed/one", 2)
	// This port has no head start, and shares the guest's one processor with ten other probes.
	b.ReportMetric(times.print("to the lease, "+nodes[3].name)/one, "unplugged/one")
	for _, n := range nodes {
		times.print("to the jump, " + n.name)
	}
	b.ReportMetric(0, "ns/op")
}
