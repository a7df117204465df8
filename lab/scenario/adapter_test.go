package scenario

import (
	"testing"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
	"github.com/ibboot/ibboot/lab/vm"
)

// A partition scenario would prove nothing on an adapter that let any key in.
func TestAdapterEnforcesKeys(t *testing.T) {
	t.Parallel()
	const (
		ping = "ping -c 1 -W 1 " + vm.HeadIP
		// How far before a datagram's payload each key's last byte lies.
		pkey, qkey = 17, 5
	)
	f := vm.New(t)
	f.Head(vm.Servers{Without: []vm.Service{vm.DNSMasq, vm.Nginx}})
	peer := f.System(vm.Machine{Adapter: "rc=0"})
	peer.Run("ip address add 192.0.2.9/24 dev ib0 && ip link set ib0 up")
	peer.Until(ping)

	carriesIP := func(p ibswitch.Packet) bool { return p.IP() != nil }
	for counter, distance := range map[string]int{"PkeyViolations": pkey, "QkeyViolations": qkey} {
		violations := "smpquery -D portinfo 0 | grep '^" + counter + ":\\.*[1-9]'"
		if out, status := peer.Try(violations); status == 0 {
			t.Errorf("before any bad key: %s", out)
		}
		stop := f.Rewrite(ibswitch.And(ibswitch.To(peer.Adapter), carriesIP), func(p ibswitch.Packet) {
			p.Bytes[len(p.Bytes)-len(p.Payload())-distance] ^= 1
		})
		if _, status := peer.Try(ping); status == 0 {
			t.Errorf("a packet that should count among %s was let in", counter)
		}
		peer.Until(ping + "; " + violations)
		stop()
		peer.Until(ping)
	}
	if _, status := peer.Try("echo connected >/sys/class/net/ib0/mode"); status == 0 {
		t.Errorf("an adapter without RC took connected mode")
	}
}
