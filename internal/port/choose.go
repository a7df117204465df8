package port

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/smc"
)

// currentNames returns the port option, with each interface that has been
// renamed under its new name.
func (f *Finder) currentNames() (names []string) {
	for _, name := range f.cfg.Names {
		base := name
		_, seen := f.named[name]
		if _, exists := f.machine.givenEthernet(name); !seen && !exists {
			base, _, _ = strings.Cut(name, ".") // ib0.8010 goes by ib0, and eth0.100 by eth0
		}
		link, err := f.machine.linkByIndex(f.named[base].Index)
		if err != nil {
			link, err = f.machine.linkByName(base)
		}
		if err == nil {
			f.named[base], name = link.Interface, link.Name+name[len(base):]
		}
		names = append(names, name)
	}
	return names
}

// choose returns the present ports to try, best first.
func (m *machine) choose(cfg Config, names []string, present []smc.Port) (chosen []Choice) {
	if len(names) > 0 {
		return m.named(names, present)
	}
	for _, p := range present {
		if p.LinkLayer == smc.InfiniBand {
			chosen = append(chosen, Choice{Port: p})
		}
	}
	hasInfiniBand := len(chosen) > 0
	soft := m.named(strings.Fields(cfg.SoftRoCE), present) // which may name a VLAN
	for _, p := range present {
		if i := slices.IndexFunc(soft, func(c Choice) bool { return c.Port == p }); i >= 0 && p.LinkLayer == smc.Ethernet {
			chosen = append(chosen, soft[i])
		} else if p.LinkLayer == smc.Ethernet && !hasInfiniBand {
			chosen = append(chosen, Choice{Port: p})
		}
	}
	return chosen
}

// An identity is what stays the same about a port when udev renames it, or
// when a virtual function is given its GUID.
type identity struct {
	adapter   string
	number    int
	linkLayer smc.LinkLayer
	ethernet  int
	vlan      int
}

// open returns the same Port each time, since its smc.Client remembers a refusal.
func (f *Finder) open(c Choice) (_ *Port, err error) {
	var ethernet netif.Link
	if c.LinkLayer == smc.Ethernet {
		if ethernet, err = f.machine.linkByName(c.Interface); err != nil {
			return nil, fmt.Errorf("%v runs Ethernet, and has no interface: %w", c.Port, err)
		}
	}
	vlan, err := strconv.Atoi(cmp.Or(c.Tag, "0"))
	if c.Tag != "" && (err != nil || vlan < 1 || vlan > netif.MaxVLAN) {
		return nil, report.NewFault(report.BadOption, fmt.Sprintf("%s is an Ethernet port, and %.20s is no VLAN's tag", c.Interface, c.Tag),
			fmt.Sprintf("write the tag in decimal, from 1 to %d", netif.MaxVLAN))
	}
	id := identity{cmp.Or(c.PCI, c.Device), c.Number, c.LinkLayer, ethernet.Index, vlan}
	if p := f.known[id]; p != nil {
		return p, nil
	}
	name, cfg := c.Interface, f.cfg
	cfg.PKey = cmp.Or(cfg.PKey, c.Key)
	var client fabric
	if c.Device != "" {
		name = c.String()
		if client, err = f.machine.openClient(c.Port, cfg.SMC); err != nil {
			return nil, err
		}
	}
	if vlan != 0 {
		name += "." + c.Tag
	}
	p := &Port{Port: c.Port, Status: f.log.Status(name), cfg: cfg, machine: f.machine, client: client, ethernet: ethernet.Interface, foundAt: time.Now()}
	p.trunk, p.vlan = f.trunkOf(p.ethernet), vlan
	if f.modules != nil {
		p.modules = f.modules
	}
	p.Status.Locate(p.place())
	f.known[id] = p
	return p, nil
}
