package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/cmd/internal/options"
	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/port"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/ipoib"
	"github.com/ibboot/ibboot/smc"
)

// portStatus is one object of status -json.
type portStatus struct {
	smc.Info
	Neighbour   *smc.Neighbour    `json:"neighbour,omitempty"`
	NoNeighbour string            `json:"no_neighbour_reason,omitempty"`
	Partitions  []partitionStatus `json:"partitions"`
	Interfaces  []interfaceStatus `json:"interfaces"`
	Identities  []identityStatus  `json:"dhcp_identities"`
	Fault       *report.Fault     `json:"fault,omitempty"` // the fault that would block a boot
}

type partitionStatus struct {
	PKey    smc.PKey   `json:"pkey"`
	Full    bool       `json:"full_member"`
	Group   *smc.Group `json:"group,omitempty"`
	NoGroup string     `json:"no_group_reason,omitempty"`

	err error
}

type interfaceStatus struct {
	Name     string         `json:"name"`
	Up       bool           `json:"up"`
	Carrier  bool           `json:"carrier"`
	MTU      int            `json:"mtu"`
	Counters netif.Counters `json:"counters"`

	addr net.HardwareAddr
}

type identityStatus struct {
	Name     string `json:"name"`
	MAC      string `json:"mac,omitempty"`
	ClientID string `json:"client_id"`
}

func runStatus(ctx context.Context, c *call) error {
	asJSON := c.flags.Bool("json", false, "print the result as JSON")
	if _, err := c.parseOptions(0, append([]string{"pkey", "mac"}, madOptions...)...); err != nil {
		return err
	}
	ctx, cancel := withTimeout(ctx, c.opts.Timeout)
	defer cancel()

	chosen, err := rdmaPorts(c.opts.Ports)
	all := []portStatus{}
	for _, p := range chosen {
		status, portErr := readStatus(ctx, p, port.Beside(p, chosen), c.opts)
		if portErr != nil {
			err = errors.Join(err, fmt.Errorf("%v: %w", p, portErr))
		} else {
			all = append(all, status)
		}
	}
	if *asJSON {
		return errors.Join(c.printJSON(all), err)
	}
	return errors.Join(c.print(formatStatus(all)), err)
}

// rdmaPorts returns the named ports, or all. It returns a fault if there are none.
func rdmaPorts(names []string) ([]smc.Port, error) {
	present, err := smc.Ports()
	if err != nil {
		return nil, err
	}
	return choosePorts(names, present)
}

func choosePorts(names []string, present []smc.Port) ([]smc.Port, error) {
	chosen := present
	if len(names) > 0 {
		chosen = nil
		for _, c := range port.Named(names, present) {
			if c.Device != "" {
				chosen = append(chosen, c.Port)
			}
		}
	}
	if len(chosen) > 0 {
		return chosen, nil
	}
	return nil, (*ibboot.Fault)(port.NoAdapter(names, present, nil))
}

func readStatus(ctx context.Context, p smc.Port, beside string, opts options.Options) (s portStatus, err error) {
	client, err := smc.Open(p, opts.SMC)
	if err != nil {
		return s, err
	}
	defer func() { err = errors.Join(err, client.Close()) }()
	if s.Info, err = client.Update(ctx); err != nil {
		return s, err
	}
	if s.Interfaces, err = readInterfaces(s.Port); err != nil {
		return s, err
	}
	s.Identities, s.Partitions = identities(s, opts.MAC), []partitionStatus{}
	if s.LinkLayer == smc.InfiniBand {
		if n, err := client.Neighbour(ctx); err == nil {
			s.Neighbour = &n
		} else {
			s.NoNeighbour = err.Error()
		}
		s.Partitions = readPartitions(ctx, client, s.Info)
	}
	s.Fault = diagnose(s, opts.PKey, beside)
	return s, context.Cause(ctx)
}

func readPartitions(ctx context.Context, client *smc.Client, info smc.Info) []partitionStatus {
	all := []partitionStatus{}
	var noSA error // why the SA cannot be asked; one timeout stands for all partitions
	if info.State != smc.Active {
		noSA = errors.New("the port is not active")
	}
	for _, key := range info.PKeys {
		p := partitionStatus{PKey: key, Full: key.Full(), err: noSA}
		if p.err == nil {
			var group smc.Group
			if group, p.err = client.Group(ctx, key); p.err == nil {
				p.Group = &group
			} else if !errors.Is(p.err, smc.ErrNoGroup) {
				noSA = p.err
			}
		}
		if p.err != nil {
			p.NoGroup = p.err.Error()
		}
		all = append(all, p)
	}
	return all
}

func readInterfaces(p smc.Port) (all []interfaceStatus, err error) {
	names := strings.Fields(p.Interface)
	if p.LinkLayer == smc.InfiniBand {
		if names, err = ipoib.Interfaces(p.GUID); err != nil {
			return nil, err
		}
	}
	all = []interfaceStatus{}
	for _, name := range names {
		link, err := netif.Get(name)
		if err != nil {
			return nil, err
		}
		all = append(all, interfaceStatus{name, link.Up, link.Carrier, link.MTU, link.Counters, link.Addr})
	}
	return all, nil
}

func identities(s portStatus, mac net.HardwareAddr) []identityStatus {
	all := []identityStatus{}
	add := func(name dhcp.Scheme, id dhcp.Identity) {
		status := identityStatus{string(name), id.MAC.String(), net.HardwareAddr(id.ID).String()}
		if name == dhcp.RFC4390 {
			status.MAC = ""
		}
		all = append(all, status)
	}
	switch {
	case s.LinkLayer == smc.InfiniBand && s.GUID != 0:
		for _, scheme := range dhcp.Schemes {
			add(scheme, dhcp.InfiniBand(uint64(s.GUID), scheme, mac))
		}
	case s.LinkLayer == smc.Ethernet && len(s.Interfaces) > 0:
		if mac == nil {
			mac = s.Interfaces[0].addr
		}
		add(dhcp.MAC, dhcp.Ethernet(mac, dhcp.MAC))
	}
	return all
}

func diagnose(s portStatus, want smc.PKey, beside string) *report.Fault {
	facts := port.Facts{Port: s.Info, Want: want, Neighbour: s.Neighbour, Beside: beside}
	key, _ := s.Partition(want)
	if i := slices.IndexFunc(s.Partitions, func(p partitionStatus) bool { return p.PKey == key }); i >= 0 {
		facts.Group, facts.GroupErr = s.Partitions[i].Group, s.Partitions[i].err
	}
	return port.Diagnose(facts)
}
