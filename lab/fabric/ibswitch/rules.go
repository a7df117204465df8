package ibswitch

import (
	"math/rand/v2"
	"slices"
	"time"
)

// A Match picks packets. Matches are called one at a time, so they may keep
// state, but with the fabric locked: they must not wait or call the fabric.
type Match func(Packet) bool

// All matches every packet.
func All(Packet) bool { return true }

// MADs matches management datagrams of every class, SMPs too.
func MADs(p Packet) bool { return p.MAD() != nil }

// SMPs matches subnet management packets, directed or not.
func SMPs(p Packet) bool { return MADs(p) && p.destinationQP() == 0 }

// DHCP matches DHCP and DHCPv6, in both directions.
func DHCP(p Packet) bool {
	port := p.udpPort()
	return port == 67 || port == 68 || port == 546 || port == 547
}

// From matches what n sent.
func From(n *Node) Match { return func(p Packet) bool { return p.From == n } }

// To matches what reaches n.
func To(n *Node) Match { return func(p Packet) bool { return p.To == n } }

// Involving matches what n sent and what reaches it.
func Involving(n *Node) Match { return func(p Packet) bool { return p.From == n || p.To == n } }

// And matches what all of the matches do. It asks them in order, and no
// further than the first that refuses.
func And(matches ...Match) Match {
	return func(p Packet) bool {
		return !slices.ContainsFunc(matches, func(m Match) bool { return !m(p) })
	}
}

// After matches what m does, once that has come to so many bytes of payload.
// It counts, so each rule needs its own.
func After(bytes int, m Match) Match {
	return func(p Packet) bool {
		if !m(p) {
			return false
		}
		bytes -= len(p.Payload())
		return bytes < 0
	}
}

// A rule is shown each packet, and may change, delay or lose it.
type rule func(*Packet) (delay time.Duration, lost bool)

func (f *Fabric) addRule(r rule) (stop func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rules = append(f.rules, &r)
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.rules = slices.DeleteFunc(f.rules, func(other *rule) bool { return other == &r })
	}
}

func (f *Fabric) applyRules(p *Packet) (delay time.Duration, lost bool) {
	p.Time = time.Now()
	for _, r := range f.rules {
		d, l := (*r)(p)
		delay, lost = delay+d, lost || l
	}
	return delay, lost
}

// Drop loses a fraction of the matching packets, chosen by seed, until stop.
func (f *Fabric) Drop(m Match, fraction float64, seed uint64) (stop func()) {
	random := rand.New(rand.NewPCG(seed, 0))
	return f.Cut(And(m, func(Packet) bool { return random.Float64() < fraction }))
}

// Cut loses all matching packets until stop. The links stay up.
func (f *Fabric) Cut(m Match) (stop func()) {
	return f.addRule(func(p *Packet) (time.Duration, bool) { return 0, m(*p) })
}

// Delay holds each matching packet back for d, until stop.
func (f *Fabric) Delay(m Match, d time.Duration) (stop func()) {
	return f.addRule(func(p *Packet) (time.Duration, bool) {
		if m(*p) {
			return d, false
		}
		return 0, false
	})
}

// Throttle lets matching packets through at so many bytes of payload a second,
// until stop. One that would have to wait for over a second is lost.
func (f *Fabric) Throttle(m Match, rate int) (stop func()) {
	var free time.Time // when the packets so far will have passed
	return f.addRule(func(p *Packet) (time.Duration, bool) {
		if !m(*p) {
			return 0, false
		}
		wait := max(free.Sub(p.Time), 0)
		if wait > time.Second {
			return 0, true
		}
		free = p.Time.Add(wait + time.Duration(len(p.Payload()))*time.Second/time.Duration(rate))
		return wait, false
	})
}

// Rewrite lets edit change the payload of a copy of each matching packet, and
// delivers the copy, until stop. Like a Match, edit must not call the fabric.
func (f *Fabric) Rewrite(m Match, edit func(Packet)) (stop func()) {
	return f.addRule(func(p *Packet) (time.Duration, bool) {
		if m(*p) {
			p.Bytes = slices.Clone(p.Bytes)
			edit(*p)
		}
		return 0, false
	})
}

// Tap shows each matching packet to watch until stop, even those that are then
// lost or delayed. Like a Match, watch must not wait or call the fabric; to act
// on a packet, use Next.
func (f *Fabric) Tap(m Match, watch func(Packet)) (stop func()) {
	return f.addRule(func(p *Packet) (time.Duration, bool) {
		if m(*p) {
			watch(*p)
		}
		return 0, false
	})
}

// Next returns a channel that yields the first matching packet from now on.
func (f *Fabric) Next(m Match) <-chan Packet {
	first, seen := make(chan Packet, 1), false
	f.Tap(func(p Packet) bool { return !seen && m(p) }, func(p Packet) {
		seen = true
		first <- p
	})
	return first
}

// Record keeps the matching packets until stop, which returns them.
func (f *Fabric) Record(m Match) (stop func() []Packet) {
	var packets []Packet
	untap := f.Tap(m, func(p Packet) { packets = append(packets, p) })
	return func() []Packet {
		untap()
		return packets
	}
}
