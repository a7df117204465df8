package ibboot

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/handoff"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/restage"
	"github.com/ibboot/ibboot/smc"
)

// addRecord tells the booted system how it was booted, for a [Restager] there.
func (p leasedMachinePort) addRecord(ctx context.Context, entry payload.Entry, link handoff.Link) (payload.Entry, error) {
	entry.Cmdline = restage.MarkKeys(entry.Cmdline, p.cfg.builtIn)
	// With no initrd, the kernel would take the record for one.
	if p.cfg.handoff == handoff.Off || len(entry.Initrds) == 0 {
		return entry, nil
	}
	record, cfg := restage.Record{Config: p.cfg.builtIn, Build: p.cfg.build.id}, p.cfg.Config
	// The booted system has its own names for interfaces.
	if link.GUID != 0 {
		cfg.Ports = []string{smc.GUID(link.GUID).String()}
		record.Link = restage.Link{GUID: link.GUID, Child: link.Child, Parent: link.Parent, Connected: link.Connected, MTU: link.MTU}
	} else if ethernet, err := netif.Get(link.Parent); err == nil {
		cfg.Ports = []string{ethernet.Addr.String()}
		if link.VLAN != 0 {
			cfg.Ports[0] += fmt.Sprint(".", link.VLAN)
		}
	}
	if link.Child != 0 {
		cfg.PKey = smc.PKey(link.Child)
	}
	record.Defaults = cfg.options()
	// A flag to ibboot reboot is for that once, or the node would part from the others for good.
	if r := p.cfg.restaging; r != nil && r.record.Version != 0 {
		record.Defaults, record.Link = r.record.Defaults, r.record.Link
	}
	parts, err := record.Initrds(ctx)
	entry.Initrds = slices.Concat(entry.Initrds, parts)
	return entry, err
}

// options returns those of cfg that a Restager goes by, as NAME=VALUE. It leaves
// the defaults out, so that an older release can read as many records as possible.
func (cfg Config) options() (pairs []string) {
	add := func(name string, set bool, value any) {
		if set {
			pairs = append(pairs, fmt.Sprintf("%s=%v", name, value))
		}
	}
	var mirrors []string
	for _, mirror := range cfg.Mirrors {
		mirrors = append(mirrors, mirror.String())
	}
	for _, option := range [][2]string{
		{"port", strings.Join(cfg.Ports, ",")}, {"ip", cfg.IP}, {"client-id", cfg.ClientID}, {"mac", cfg.MAC.String()},
		{"user-class", cfg.UserClass}, {"vendor-class", cfg.VendorClass}, {"platform", cfg.Platform},
		{"url", cfg.URL}, {"mirror", strings.Join(mirrors, ",")}, {"swarm", cfg.Swarm}, {"grub", cfg.GRUB},
		{"append", cfg.Append}, {"handoff", cfg.Handoff}, {"root-image", cfg.RootImage}, {"kexec", cfg.Kexec},
	} {
		add(option[0], option[1] != "", option[1])
	}
	add("pkey", cfg.PKey != 0, cfg.PKey)
	add("mode", cfg.Connected, "connected")
	add("mtu", cfg.MTU != 0, cfg.MTU)
	add("proxy", cfg.Proxy != nil, cfg.Proxy)
	add("skip-denied", cfg.SkipDenied, "on")
	add("answer-timeout", cfg.AnswerTimeout != 0, cfg.AnswerTimeout)
	add("smp", cfg.SMC.Reach != smc.Config{}.Reach, cfg.SMC.Reach)
	return pairs
}
