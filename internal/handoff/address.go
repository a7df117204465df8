package handoff

import (
	"fmt"
	"strings"
)

// This file decides whether the booted system asks DHCP for its address or is
// given it, and keeps the lease of one that is given.

// whyStatic returns the reason to pass the address on in place of a request for
// a lease, or "" if the request stays.
func (e *editor) whyStatic(mode Mode, link Link) (why string) {
	switch {
	case mode == Static && !link.Address.IsValid():
		return ""
	case mode == Static:
		return "handoff is static"
	case e.takesRootFromLease():
		return ""
	case link.Leased && link.GUID != 0 && e.system.Has(networkd) == Yes:
		why = "systemd-networkd cannot send the client id that has the lease"
	default:
		why = e.system.WhyNoLease()
	}
	// An address that nothing renews could be given to a second node.
	if why != "" && link.Claim != nil && !e.canRenew(link) {
		e.note("did not pass the address on, although %s: nothing could renew its lease; reserve it, and set handoff=static", why)
		return ""
	}
	return why
}

// askForAddress has the booted system get its address as ibboot did.
func (e *editor) askForAddress(p port) {
	ip := ipArg{device: p.device(), method: "dhcp"}
	if p.Address.Addr().Is6() {
		ip.method = "dhcp6"
	}
	// For dhcp6, NetworkManager, systemd-networkd and the stand-in for ipconfig heed a
	// router's prefix too. dracut's own scripts need auto6, which brings no name server.
	if p.Autoconfigured && e.system.Has(klibc) == No {
		ip.method = "auto6"
		if e.system.Has(networkd) != Yes && e.system.Has(networkManager) != Yes {
			e.passNameServers(p.Link)
		}
	}
	e.add("ip=" + ip.String())
}

func (e *editor) canRenew(link Link) bool {
	return link.CanRenew && e.system.HasInitrd() && e.system.Has(Squash) != Yes
}

// passSettings adds what else a lease would have given.
func (e *editor) passSettings(p *port) {
	if p.MTU == 0 {
		p.MTU = p.LeaseMTU
	}
	for _, r := range p.Routes {
		if r.Dest.Bits() > 0 {
			e.insert(fmt.Sprintf("rd.route=%s:%s:%s", strings.Replace(r.Dest.String(), r.Dest.Addr().String(), addressField(r.Dest.Addr()), 1), addressField(r.Gateway), p.device()))
		}
	}
	// Left alone, cloud-init would put a request for a lease in the address's place. But
	// where the initrd may not apply the address, that could be the system's only network.
	if hasRemoteRoot(e.line) {
		e.add("network-config=disabled")
	} else if needsNetwork(e.line) && (e.system.Has(networkd) == Yes || e.system.Has(networkManager) == Yes) {
		e.add("rd.neednet=1")
		e.add("network-config=disabled")
	}
}

// hasAddress reports whether the command line, with its changes, fixes the link's address.
func (e *editor) hasAddress(link Link) bool {
	for _, value := range newEditor(e.apply()).values("ip") {
		if address, _, _ := strings.Cut(parseIP(value).address, "/"); address != "" && address == addressField(link.Address.Addr()) {
			return true
		}
	}
	return false
}

const (
	// ClaimPath holds Link.Claim, for the program that renews the lease.
	ClaimPath = "/ibboot/lease.json"
	// RenewName is the name by which the program is called to do that.
	RenewName = "ibboot-renew"
	renewPath = "/ibboot/" + RenewName
)

// renewal returns the files that keep the lease valid while the system runs.
func (e *editor) renewal(link Link) []File {
	e.note("added a program to the initrd that goes on renewing the lease on %s", link.Address.Addr())
	return []File{
		{Path: ClaimPath, Mkdir: -1, Text: string(link.Claim)},
		{Path: "/ibboot/start-renew", Mode: 0o755, Text: startRenewal},
		{Path: "/etc/udev/rules.d/60-ibboot-renew.rules", Mkdir: -1, Text: renewalRule},
	}
}

// Every kind of initramfs runs udev, and has a loopback interface.
const renewalRule = `# From ibboot: renew the lease on the address that this node was given.
SUBSYSTEM=="net", ACTION=="add", KERNEL=="lo", RUN+="/ibboot/start-renew"
`

// systemd spares a process whose name starts with @ when it switches root, and the
// unit's file must outlast the initramfs for that process to stay the unit's.
const startRenewal = `#!/bin/sh
# From ibboot: start the program that renews this node's lease, once.
PATH=/usr/sbin:/usr/bin:/sbin:/bin
mkdir /run/` + RenewName + ` 2>/dev/null || exit 0
[ -e ` + renewPath + ` ] || ln -s ` + ipconfigPath + ` ` + renewPath + `
if [ ! -d /run/systemd/system ]; then
	` + renewPath + ` </dev/null >/dev/null 2>&1 &
	exit 0
fi
cat >/run/systemd/system/` + RenewName + `.service <<END
[Unit]
Description=Renewal of the DHCP lease that ibboot handed over
DefaultDependencies=no
IgnoreOnIsolate=yes
Conflicts=shutdown.target
Before=shutdown.target

[Service]
ExecStart=@` + renewPath + ` @` + RenewName + `
StandardOutput=null
END
systemctl --no-block start ` + RenewName + `.service
`
