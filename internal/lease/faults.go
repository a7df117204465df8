package lease

import (
	"fmt"

	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/smc"
)

// noLease explains why asking has brought no lease. Key is the port's entry for
// the partition, or zero on Ethernet. VLAN is the tag, or zero for none.
func noLease(asked dhcp.Config, status dhcp.Status, key smc.PKey, vlan int) *report.Fault {
	where := asked.Interface.String()
	if vlan != 0 {
		where += fmt.Sprintf(" (VLAN %d)", vlan)
	}
	f := report.NewFault(report.NoDHCP, fmt.Sprintf("waiting for a lease on %s: %v; sent as %s", where, status, asked.Identity.Describe(asked.IPv6)))
	switch {
	case status.RouterOnly && asked.IPv6:
		f.Next = append(f.Next, "have a DHCPv6 server name the boot file (dnsmasq: a dhcp-range with ra-stateless, and dhcp-option=option6:bootfile-url,URL), or set ibboot.url")
	case status.RouterOnly && status.Others == 0:
		f.Next = append(f.Next, "only IPv6 was heard: if this network boots by it, set ibboot.ip=dhcp6")
	}
	switch {
	case status.Others > 0:
		f.Next = append(f.Next, "a server answers other nodes, so it probably does not know this one")
	case key != 0:
		f.Next = append(f.Next, fmt.Sprintf("check that a DHCP server or relay listens in partition %v", key),
			"dhcpd and Kea, as Debian builds them, cannot serve on IPoIB: put dnsmasq in front as their relay")
	case vlan != 0:
		f.Next = append(f.Next, fmt.Sprintf("check that the switch port carries VLAN %d tagged, and that a DHCP server or relay listens in it", vlan))
	default:
		f.Next = append(f.Next, "check that a DHCP server or relay listens on this network")
	}
	if key != 0 && !key.Full() {
		f.Cause += fmt.Sprintf("; this port is a limited member (%v)", key)
		f.Next = append(f.Next, "a limited member reaches only full members: make the server's port a full one")
	}
	if !status.RouterOnly || !asked.IPv6 {
		f.Next = append(f.Next, reservations(asked)...)
	}
	return f
}

// noBootFile explains a lease that names nothing to boot.
func noBootFile(asked dhcp.Config, lease *dhcp.Lease) *report.Fault {
	if !lease.Server.IsValid() {
		return report.NewFault(report.NoBootFile, "a static address names nothing to boot", "set ibboot.url")
	}
	if lease.Autoconfigured {
		return report.NewFault(report.NoBootFile, fmt.Sprintf("the DHCPv6 server %v names no boot file; sent as %s", lease.Server, asked.Identity.Describe(true)),
			"name one in option 59 (dnsmasq: dhcp-option=option6:bootfile-url,URL), or set ibboot.url")
	}
	f := report.NewFault(report.NoBootFile, fmt.Sprintf("the lease of %v from %v names no boot file; sent as %s",
		lease.Addr.Addr(), lease.Server, asked.Identity.Describe(asked.IPv6)),
		"name one on the server (dnsmasq: dhcp-boot; dhcpd: filename; DHCPv6: option 59), or set ibboot.url",
		"if that address is from a pool, the server does not know this node")
	f.Next = append(f.Next, reservations(asked)...)
	return f
}

func reservations(asked dhcp.Config) []string {
	dnsmasq, dhcpd := asked.Identity.Reservations(asked.IPv6)
	return []string{"to reserve it in dnsmasq: " + dnsmasq, "to reserve it in dhcpd: " + dhcpd}
}
