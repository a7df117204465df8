package main

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/internal/text"
	"github.com/ibboot/ibboot/smc"
)

// formatStatus lays the ports out for people.
func formatStatus(all []portStatus) string {
	var blocks []string
	for _, s := range all {
		var b rows
		b.WriteString(text.Escape(fmt.Sprintf("%v: %s, %s (%s), rate %v", s.Port, s.LinkLayer, s.State, s.Physical, s.Rate)) + "\n")
		b.port(s)
		b.network(s)
		blocks = append(blocks, b.String())
	}
	return strings.Join(blocks, "\n")
}

type rows struct{ strings.Builder }

func (b *rows) add(name, format string, args ...any) {
	fmt.Fprintf(&b.Builder, "  %-10s %s\n", name, text.Escape(fmt.Sprintf(format, args...)))
}

func (b *rows) port(s portStatus) {
	if s.PCI != "" {
		b.add("adapter", "%s at %s", s.Driver, s.PCI)
	}
	b.add("GUID", "port %v, node %v", s.GUID, s.NodeGUID)
	if s.LinkLayer == smc.InfiniBand {
		b.add("GID", "%v", s.GID)
		b.add("LID", "%s, SM LID %s, SM SL %d", lid(s.LID), lid(s.SMLID), s.SMSL)
	}
	if s.NoSMP == "" {
		b.add("source", "%s", s.Source)
	} else {
		b.add("source", "%s: %s", s.Source, s.NoSMP)
	}
	if s.Neighbour != nil {
		b.add("neighbour", "%v", s.Neighbour)
	} else if s.NoNeighbour != "" {
		b.add("neighbour", "unknown: %s", s.NoNeighbour)
	}
	if s.Degraded() {
		b.add(either(s.LostLanes(), "warning", "note"), "the link trained below the %v that the port supports", s.SupportedRate)
	}
}

func (b *rows) network(s portStatus) {
	for _, p := range s.Partitions {
		group := p.NoGroup
		if g := p.Group; g != nil {
			group = fmt.Sprintf("broadcast group at %g Gb/s, MTU %d", g.Gbps, g.MTU)
		}
		b.add("partition", "%v, %s member; %s", p.PKey, either(p.Full, "full", "limited"), group)
	}
	for _, i := range s.Interfaces {
		n := i.Counters
		b.add("interface", "%s, %s, MTU %d", i.Name, either(i.Up, either(i.Carrier, "up", "no carrier"), "down"), i.MTU)
		b.add("", "received %d packets, %s, %d errors, %d dropped", n.RxPackets, text.Size(int64(n.RxBytes)), n.RxErrors, n.RxDropped)
		b.add("", "sent %d packets, %s, %d errors, %d dropped", n.TxPackets, text.Size(int64(n.TxBytes)), n.TxErrors, n.TxDropped)
	}
	for _, id := range s.Identities {
		b.add("DHCP", "%-8s MAC %s, client id %s", id.Name, cmp.Or(id.MAC, "none"), id.ClientID)
	}
	if f := s.Fault; f != nil {
		b.add("fault", "%s: %s", f.Code, f.Cause)
		for _, next := range f.Next {
			b.add("", "next: %s", next)
		}
	}
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

// lid spells a LID. A port that has none says 0 or 0xffff.
func lid(n int) string { return either(n == 0 || n == 0xffff, "none", strconv.Itoa(n)) }
