package port

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/smc"
)

// This file is for a running system, whose network must stay as it is.

// checkConfigured returns a fault unless the system has given the port's interface,
// in the wanted partition or VLAN, an address.
func (p *Port) checkConfigured(tag int) error {
	names, what := []string{p.ethernet.String()}, "the port"
	if tag != 0 {
		vlan, err := p.machine.vlanOn(p.ethernet, tag)
		if err != nil && !errors.Is(err, unix.ENODEV) {
			return err
		}
		names, what = []string{vlan.Name}, fmt.Sprint("the port in VLAN ", tag)
	}
	if p.LinkLayer == smc.InfiniBand {
		var err error
		if names, err = p.machine.ipoibNames(p.GUID); err != nil {
			return err
		}
		if p.cfg.PKey == 0 {
			names = names[:min(len(names), 1)]
		} else {
			what += " in partition " + p.cfg.PKey.String()
		}
	}
	for _, name := range names {
		link, err := p.machine.linkByName(name)
		inPartition := p.LinkLayer != smc.InfiniBand || p.cfg.PKey == 0 || p.cfg.PKey.Matches(smc.PKey(link.PKey))
		if err == nil && inPartition && p.machine.isConfigured(link) {
			return nil
		}
	}
	return report.NewFault(report.NoCarrier, "the running system has no address on "+what+", and its network is left as it is", p.machine.adviseConfigured())
}

// isConfigured is false if the addresses cannot be read.
func (m *machine) isConfigured(link netif.Link) bool {
	held, err := m.addrs(link.Name)
	return err == nil && link.Up && slices.ContainsFunc(held, func(p netip.Prefix) bool { return p.Addr().IsGlobalUnicast() })
}

func (m *machine) adviseConfigured() string {
	const advice = "name the interface that reaches the boot server with -port"
	links, err := m.links()
	var names []string
	for _, link := range links {
		if m.isConfigured(link) {
			names = append(names, link.Name)
		}
	}
	if err != nil || names == nil {
		return advice
	}
	return advice + "; these have an address: " + strings.Join(names, ", ")
}
