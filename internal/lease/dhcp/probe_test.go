package dhcp

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"
)

func asksAsUEFI(d datagram) bool { return number(read4(d).Options[93], 2) == ArchX64 }

// servingIf returns a network whose server hears only some messages.
func servingIf(hears func(datagram) bool) (*network, Config) {
	n := &network{serve: func(d datagram) []datagram {
		if !hears(d) {
			return nil
		}
		return headServer().serve(d)
	}}
	cfg := n.config()
	cfg.OtherArch = ArchX64
	return n, cfg
}

func TestAServerThatIgnoresBIOSIsAskedAsUEFI(t *testing.T) {
	for _, late := range []time.Duration{0, 10 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			n, cfg := servingIf(func(d datagram) bool { return asksAsUEFI(d) && d.delay >= late })
			if lease := mustAcquire(t, cfg); lease.Arch != ArchX64 || time.Since(n.began) > late+70*time.Second {
				t.Errorf("got a lease as %d after %v", lease.Arch, time.Since(n.began))
			}
			if class := string(read4(n.sent[len(n.sent)-1]).Options[60]); class != "PXEClient:Arch:00007:UNDI:003010" {
				t.Errorf("the request's vendor class is %s", class)
			}
			t.Log(time.Since(n.began) - late)
		})
	}
}

// The server starts just in time for each message in turn, probes included.
func TestALateServerIsAskedAsBIOS(t *testing.T) {
	for missed := range 60 {
		synctest.Test(t, func(t *testing.T) {
			heard := 0
			_, cfg := servingIf(func(datagram) bool { heard++; return heard > missed })
			if lease := mustAcquire(t, cfg); lease.Arch != ArchBIOS {
				t.Errorf("a server that missed %d messages was asked as %d", missed, lease.Arch)
			}
		})
	}
}

func TestALateAndOverloadedServerIsAskedAsBIOS(t *testing.T) {
	for seed := range uint64(300) {
		synctest.Test(t, func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			late := time.Duration(r.IntN(120)) * time.Second
			_, cfg := servingIf(func(d datagram) bool { return d.delay >= late && r.IntN(4) == 0 })
			if lease := mustAcquire(t, cfg); lease.Arch != ArchBIOS {
				t.Errorf("seed %d: the server was asked as %d", seed, lease.Arch)
			}
		})
	}
}

func TestASlowServerIsAskedAsBIOS(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := headServer()
		slow.delay = 7 * time.Second
		cfg := serving(slow).config()
		cfg.OtherArch = ArchX64
		if lease := mustAcquire(t, cfg); lease.Arch != ArchBIOS {
			t.Errorf("the server was asked as %d", lease.Arch)
		}
	})
}

func TestProbesAreFewAndOnlyWhereAskedFor(t *testing.T) {
	for _, otherArch := range []uint16{0, ArchX64} {
		synctest.Test(t, func(t *testing.T) {
			n, cfg := servingIf(func(datagram) bool { return false })
			cfg.OtherArch = otherArch
			if _, err := Acquire(within(t, 10*time.Minute), cfg); err == nil {
				t.Fatal("got a lease")
			}
			probes := 0
			for _, d := range n.sent {
				if asksAsUEFI(d) {
					probes++
				}
			}
			if (probes > 0) != (otherArch != 0) || 4*probes > len(n.sent) {
				t.Errorf("with the other architecture %d, %d of %d messages are probes", otherArch, probes, len(n.sent))
			}
		})
	}
}
