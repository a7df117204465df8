package scenario

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

var (
	soakBoots = flag.Int("boots", 1, "how many times TestSoak boots")
	soakSeed  = flag.Uint64("seed", 1, "what TestSoak draws its faults from")
	soakSite  = flag.Int("site", -1, "give TestSoak's first boot this site fault, counted from 0, and each further boot the next")
)

func TestSoak(t *testing.T) {
	t.Parallel()
	t.Logf("%d boots from seed %d", *soakBoots, *soakSeed)
	for n := range uint64(*soakBoots) {
		t.Run(fmt.Sprint(n+1), func(t *testing.T) {
			t.Parallel()
			s := soak{t: t, Fabric: vm.New(t), rand: rand.New(rand.NewPCG(*soakSeed, n))}
			site := s.rand.IntN(len(siteFaults) * 3 / 2) // a third of the sites are sound
			if *soakSite >= 0 {
				site = *soakSite + int(n)
			}
			s.boot(site)
		})
	}
}

// A soak is one boot that meets a random fault at each of three moments, at a site
// that may have a lasting fault too.
type soak struct {
	*vm.Fabric
	t    *testing.T
	rand *rand.Rand
	head *vm.Head
	node *vm.Guest

	// A site's fault may change these before the node starts.
	args             string                // of the node's kernel
	server           string                // the boot server's URL
	payloads         []string              // the versions that the node may end up with
	midway           func() ibswitch.Match // what reaches the node from the third moment on
	atDHCP, atMidway func()
}

func (s *soak) boot(site int) {
	card := &vm.ConnectX{PlainIPoIB: s.rand.IntN(4) == 0}
	initrd := s.initrd(oldPayload)
	midway := 64<<10 + s.rand.IntN(len(vm.Target(s.t))+len(initrd)-128<<10)
	s.server, s.payloads = []string{vm.HeadURL, "tftp://" + vm.HeadIP}[s.rand.IntN(2)], []string{oldPayload}
	s.midway = func() ibswitch.Match { return ibswitch.After(midway, ibswitch.All) }
	s.atDHCP, s.atMidway = func() {}, func() {}

	s.head = s.Head(vm.Servers{Without: []vm.Service{vm.DNSMasq}, Publish: vm.Files{"initrd": initrd}})
	if site < len(siteFaults) {
		s.t.Logf("at this site %s", siteFaults[site].name)
		siteFaults[site].cause(s)
	}
	s.t.Logf("%s, with plain IPoIB: %v", s.server, card.PlainIPoIB)
	s.head.Restart(vm.DNSMasq, vm.Pool+"dhcp-boot="+s.server+"/boot.ipxe")
	s.node = s.Node(vm.Machine{ConnectX: card, Args: s.args})

	// The boot is held at each moment until its fault is in place, so that it
	// cannot slip past however slow the lab is.
	from, to := ibswitch.From(s.node.Adapter), ibswitch.To(s.node.Adapter)
	isIP := func(p ibswitch.Packet) bool { return p.IP() != nil }
	asked, releaseDHCP := s.hold(func() ibswitch.Match { return ibswitch.And(from, ibswitch.DHCP) })
	fetching, releaseFiles := s.hold(func() ibswitch.Match { return ibswitch.And(to, isIP, s.midway()) })

	s.suffer("at power-on", func() { s.node.Wait(`\] ibboot `) })
	s.node.Await("DHCP", asked)
	s.atDHCP()
	s.suffer("during DHCP", releaseDHCP)
	s.node.Await("the download", fetching)
	s.atMidway()
	s.suffer("during the download", releaseFiles)
	got := s.node.Boots(vm.Cmdline).Payload["version"]
	if !slices.ContainsFunc(s.payloads, func(payload string) bool { return fixture.Hash(payload) == got }) {
		s.t.Errorf("the node booted a payload with the hash %q, which is no whole version that it should have", got)
	}
	s.node.Never(`the boot ended`)
}

// The two versions of a payload have one size, and differ throughout.
var oldPayload, newPayload = fixture.Noise(1 << 20)[:512<<10], fixture.Noise(1 << 20)[512<<10:]

func (s *soak) initrd(payload string) string {
	return vm.Initrd(s.t, vm.Files{"payload/version": payload})
}

// hold loses matching packets until release, and tells of the first.
func (s *soak) hold(match func() ibswitch.Match) (first <-chan ibswitch.Packet, release func()) {
	return s.Next(match()), s.Cut(match())
}

// suffer causes a fault, lets the boot run into it, and mends it a while later.
func (s *soak) suffer(when string, runInto func()) {
	fault := soakFaults[s.rand.IntN(len(soakFaults))]
	lasts := time.Duration(200+s.rand.IntN(3800)) * time.Millisecond
	s.t.Logf("%s: %s for %v", when, fault.name, lasts)
	mend := fault.cause(s)
	runInto()
	time.Sleep(lasts)
	mend()
}

var soakFaults = []struct {
	name  string
	cause func(*soak) (mend func())
}{
	{"the node's cable is out", func(s *soak) func() { return pull(s.node.Cable(1)) }},
	{"the head's cable is out", func(s *soak) func() { return pull(s.head.Cable(1)) }},
	{"OpenSM is dead", func(s *soak) func() { return s.kill(vm.OpenSM) }},
	{"dnsmasq is dead", func(s *soak) func() { return s.kill(vm.DNSMasq) }},
	{"nginx is dead", func(s *soak) func() { return s.kill(vm.Nginx) }},
	{"all packets are lost", func(s *soak) func() { return s.Cut(ibswitch.All) }},
	{"10% of packets are lost", func(s *soak) func() { return s.Drop(ibswitch.All, 0.1, s.rand.Uint64()) }},
	{"half of the MADs are lost", func(s *soak) func() { return s.Drop(ibswitch.MADs, 0.5, s.rand.Uint64()) }},
	{"packets are 300 ms late", func(s *soak) func() { return s.Delay(ibswitch.All, 300*time.Millisecond) }},
}

func pull(cable *ibswitch.Cable) (plug func()) {
	cable.Pull()
	return cable.Plug
}

func (s *soak) kill(service vm.Service) (restart func()) {
	s.head.Stop(service)
	return func() { s.head.Start(service) }
}
