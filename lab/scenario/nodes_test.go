package scenario

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// waitingScript keeps a node in ibboot, with nothing wrong, until a key is pressed.
const waitingScript = "#!ipxe\necho waiting for a key\nprompt --timeout 600000 boot?\nchain boot.ipxe\n"

// published matches the console's line for a write of the node description.
const published = `the node description of \w+ is `

func headWithIbboot(t *testing.T, f *vm.Fabric, s vm.Servers) *vm.Head {
	s.Files = vm.Files{"/usr/bin/ibboot": fixture.ReadFile(t, fixture.Program(t, "./cmd/ibboot"))}
	return f.Head(s)
}

// expectStuck checks that ibboot nodes lists just these, as "CODE on port N" by port GUID.
func expectStuck(t *testing.T, head *vm.Head, want map[string]string) {
	t.Helper()
	var listed []listedNode
	statusJSON(t, head.Shell, "ibboot nodes -json", &listed)
	got := map[string]string{}
	for _, n := range listed {
		got[n.GUID.String()] = fmt.Sprintf("%s on port %d", n.Code, n.SwitchPort)
		// An emulated clock may leap ahead of the head's, and the time is then left out.
		_, since, dated := strings.Cut(n.Description, " since=")
		timeAgrees := dated && (n.Since.IsZero() || n.Since.Format(time.RFC3339) == since)
		if n.SwitchGUID != vm.SwitchGUID || n.SwitchName != vm.SwitchName || !timeAgrees {
			t.Errorf("ibboot nodes lists %+v", n)
		}
	}
	if len(listed) != len(want) || !maps.Equal(got, want) {
		t.Errorf("ibboot nodes lists %v, want %v", got, want)
	}
}

func TestStuckNodesAreSeenFromTheHead(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	at := func(ports ...int) (ends []*ibswitch.Port) {
		for _, port := range ports {
			ends = append(ends, f.Switch.Port(port))
		}
		return ends
	}
	const waiting = " ibboot.url=" + vm.HeadURL + "/wait.ipxe"
	head := headWithIbboot(t, f, vm.Servers{
		DNSMasq: vm.Pool + "dhcp-host=02:00:00:00:00:08,ignore\n",
		Publish: vm.Files{"wait.ipxe": waitingScript, "reboot.ipxe": "#!ipxe\nreboot\n"},
	})
	// Its spare port has a fault all along.
	healthy := f.Node(vm.Machine{Ports: 2, At: at(5, 6), Args: waiting})
	healthy.Cable(2).Pull()
	outsider := f.Node(vm.Machine{At: at(7), Args: "ibboot.pkey=0x8010" + waiting})
	unknown := f.Node(vm.Machine{At: at(8), Args: "ibboot.mac=02:00:00:00:00:08" + waiting})
	misled := f.Node(vm.Machine{At: at(9), Args: "ibboot.url=" + vm.HeadURL + "/absent?token=secret"})
	turnedAway := f.Node(vm.Machine{At: at(10), Args: "ibboot.url=" + vm.HeadURL + "/reboot.ipxe"})
	outsider.Wait(published + `"ibboot pkey-missing `)
	turnedAway.Wait(published + `"ibboot asked-to-reboot `)
	unknown.Wait(published + `"ibboot no-dhcp `)
	misled.Wait(published + `"ibboot fetch-failed `)

	want := map[string]string{
		portGUID(outsider, 1): "pkey-missing on port 7", portGUID(unknown, 1): "no-dhcp on port 8", portGUID(misled, 1): "fetch-failed on port 9",
		portGUID(turnedAway, 1): "asked-to-reboot on port 10",
	}
	expectStuck(t, head, want)
	contains(t, head.Run("ibboot nodes"), "pkey-missing: 1 adapter\n    next: add these GUIDs", "port 7  GUID "+portGUID(outsider, 1),
		"4 stuck and 0 not active, of 6 adapter ports on 1 switch; 6 switch ports with no link; everything answered")
	if seen := head.Run("ibnetdiscover"); !strings.Contains(seen, `"ibboot fetch-failed port=1 since=`) || strings.Contains(seen, "secret") {
		t.Errorf("ibnetdiscover shows:\n%s", seen)
	}

	head.Stop(vm.OpenSM)
	expectStuck(t, head, want)
	misled.PowerOff()
	turnedAway.PowerOff()
	delete(want, portGUID(misled, 1))
	delete(want, portGUID(turnedAway, 1))

	// The mended node stays in ibboot, so only its own write can take it off the list.
	head.Spawn("ibboot nodes -watch")
	head.Wait(`2 stuck`)
	head.Write(vm.Files{"/etc/opensm/partitions.conf": vm.DefaultPartition + "boot=0x0010,ipoib:ALL=full;\n"})
	head.Start(vm.OpenSM)
	serveInPartition(head, 0x10)
	head.Restart(vm.DNSMasq, vm.Pool+partitionPool(0x10)+"dhcp-host=02:00:00:00:00:08,ignore\n")
	outsider.Wait(`waiting for a key`)
	head.Wait(`cleared .* port 7  GUID ` + portGUID(outsider, 1))
	delete(want, portGUID(outsider, 1))
	expectStuck(t, head, want)

	healthy.Wait(`waiting for a key`)
	healthy.Type(" ")
	healthy.Wait(`attempt 1: boot after .* on port 5 of .*` + vm.SwitchName)
	healthy.Boots(vm.Cmdline)
	healthy.Never(published)
}
