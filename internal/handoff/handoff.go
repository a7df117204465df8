// Package handoff helps the booted system to the network that it came from.
//
// Boot scripts name the boot interface by a six-byte address, which no IPoIB
// interface has. So the port is instead found by its GUID and given a known
// name, in a few files added to the initrd, and the initramfs is told that
// name. A VLAN on Ethernet is handed over in the same way.
// docs/handoff.md has the whole of it.
package handoff

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/ibboot/ibboot/internal/linux/cmdline"
	"github.com/ibboot/ibboot/internal/linux/netif"
)

// A Mode says how much is handed over. The zero Mode is Auto.
type Mode string

// The modes.
const (
	Auto   Mode = "auto"   // the port, and the address where DHCP would not give it again
	Static Mode = "static" // the address in any case
	Off    Mode = "off"
)

// ParseMode reads a mode's name, in any letter case. Empty means Auto.
func ParseMode(s string) (Mode, error) {
	mode := cmp.Or(Mode(strings.ToLower(s)), Auto)
	if mode != Auto && mode != Static && mode != Off {
		return "", fmt.Errorf("the hand-over's mode is %.64q, which is none of auto, static and off", s)
	}
	return mode, nil
}

// A Link is the interface that the boot came over.
type Link struct {
	// GUID is the port's. It is zero on Ethernet.
	GUID uint64
	// MAC is the six-byte address that the script saw.
	MAC net.HardwareAddr
	// Parent is the name of the port's own interface, such as ib0.
	Parent string
	// Child is the partition's key if that took a child interface, or else zero.
	Child     uint16
	Connected bool
	// VLAN is the tag, if the boot came over a VLAN on Parent. PortMAC is then Parent's own address.
	VLAN    int
	PortMAC net.HardwareAddr
	// MTU is what the booted system must use, or zero to leave that to it.
	MTU int
	// Driver is the adapter's kernel driver, such as mlx5_core.
	Driver string

	// ClientID is the DHCP option 61 that was sent, if any.
	ClientID []byte
	// RFC4390 means that DHCP went without the MAC.
	RFC4390 bool

	Address  netip.Prefix
	Gateway  netip.Addr
	DNS      []netip.Addr
	HostName string
	Routes   []netif.Route
	LeaseMTU int // zero if the lease names none
	// Leased means that the address is from DHCP. Unless it is for ever, Claim is
	// what the program needs to renew it.
	Leased bool
	Claim  []byte
	// Autoconfigured means that the address is made from an IPv6 router's prefix.
	Autoconfigured bool
	// CanRenew says that there is such a program to add to the initrd.
	CanRenew bool
}

// A Result is a hand-over.
type Result struct {
	Cmdline string
	// Files go after the last initrd. See Initrds.
	Files []File
	// ProgramPath is where in the initrd they need the ibboot program, if they do.
	ProgramPath string
	// Changes says what was done or held back, a line each, fit to print.
	Changes []string
}

// Prepare returns what the next kernel needs to reach the same network. An
// address, gateway or method in ip= is kept, except that the link's address may
// take the place of a request for a lease.
func Prepare(line string, mode Mode, link Link, system System) Result {
	e := newEditor(line)
	e.system = system
	var r Result
	switch {
	case mode == Off, link.GUID == 0 && link.VLAN == 0 && mode != Static:
		return Result{Cmdline: line}
	case link.VLAN != 0:
		r.Files = e.vlan(mode, link)
	case link.GUID != 0:
		r.Files = e.infiniBand(mode, link)
	default:
		e.ethernet(link)
	}
	// The stand-in sets an address as if it were static, and then ends.
	if slices.ContainsFunc(r.Files, func(f File) bool { return f.Path == IdentityPath }) {
		r.ProgramPath = ipconfigPath
	}
	if link.Claim != nil && (r.ProgramPath != "" || e.hasAddress(link)) && e.canRenew(link) {
		r.Files, r.ProgramPath = append(r.Files, e.renewal(link)...), cmp.Or(r.ProgramPath, renewPath)
	}
	r.Cmdline, r.Changes = e.apply(), e.report()
	return r
}

// ethernet passes the address on. Ethernet needs no other help, and its DHCP
// clients all send the MAC, so the script's own ip= works as it is.
func (e *editor) ethernet(link Link) {
	if e.has("ip") {
		e.note(keptIP)
		return
	}
	if !link.Address.IsValid() {
		return
	}
	e.add("ip=" + e.withAddress(ipArg{}, link).String())
	if len(link.MAC) > 0 {
		e.add("BOOTIF=01-" + hexWith(link.MAC, "-"))
	}
}

const keptIP = "kept the script's ip=, and so did not pass the address on"

func (e *editor) infiniBand(mode Mode, link Link) []File {
	p := e.findPort(link)
	here, elsewhere := e.devices(p)
	// A BOOTIF that is another interface's is the script's choice, and stands.
	otherBootif := e.has("BOOTIF") && !p.bootif && mode != Static
	chosen := here || p.bootif || mode == Static
	free := !otherBootif && !elsewhere && (e.hasIPWithoutDevice() || !slices.ContainsFunc(e.args, arg.choosesEthernet))
	getsPort := chosen || free && UsesPort(e.line)
	getsAddress := chosen || free && needsNetwork(e.line)
	if !getsPort && !p.wwid && len(p.aliases) == 0 {
		return nil
	}

	if bootifs := e.named("BOOTIF"); p.bootif {
		e.replace(bootifs[len(bootifs)-1], "20-"+hexWith(p.guid(), "-"), noSuchInterface)
	}
	if e.has("BOOTIF") && !otherBootif {
		// dracut takes any BOOTIF for an Ethernet address, and waits for it.
		e.add("rd.bootif=0")
	}
	e.lengthenIfnames()

	if ip, _ := e.value("ip"); getsAddress && !isOff(ip) {
		e.insert("rd.driver.pre=" + strings.Join(p.modules(), ","))
		if here || !elsewhere || p.bootif && e.hasIPWithoutDevice() {
			if e.setIP(mode, p, !otherBootif) {
				e.passSettings(&p)
			}
			e.repairOtherDevices(p)
			if !here {
				e.add("bootdev=" + p.device())
			}
			e.addPartition(p)
			return e.files(p, true)
		}
		e.note("left the choice of interface to the script")
	}
	// A rename would take a predictable name away from a system that uses it.
	// Only ifname= and a node image's registered name know better.
	switch {
	case len(p.aliases) > 0 || p.wwid && !e.has("root"):
		return e.files(p, false)
	case getsPort && !elsewhere && e.system.HasInitrd():
		return e.portFiles(p)
	}
	return nil
}

const noSuchInterface = "no IPoIB interface would match"

// whyRepaired is the reason to change a device field.
func (p port) whyRepaired() string {
	if p.VLAN != 0 {
		return fmt.Sprint("the boot came over VLAN ", p.VLAN)
	}
	return noSuchInterface
}

// setIP repairs the port's ip= arguments, or adds one. With claim, an ip= that
// has no device is the port's, unless another ip= already is. It reports whether
// it has passed the address on.
func (e *editor) setIP(mode Mode, p port, claim bool) (passed bool) {
	for _, a := range e.named("ip") {
		claim = claim && !p.isMeantBy(parseIP(a.value))
	}
	whyStatic := sync.OnceValue(func() string { return e.whyStatic(mode, p.Link) })
	for _, a := range e.named("ip") {
		ip, reason := parseIP(a.value), p.whyRepaired()
		switch {
		case claim && ip.lacksDevice() && p.VLAN != 0:
		case claim && ip.lacksDevice():
			reason = "it would go to Ethernet ports"
		case !p.isMeantBy(ip):
			continue
		case p.Child != 0:
			reason = "the boot came over " + p.name()
		}
		ip.device = p.device()
		if p.isNamedBy(ip.newMAC()) {
			ip.rest = ip.rest[:1] // an IPoIB interface cannot take a MAC
		}
		if ip.asksForLease(p.Address.Addr()) && whyStatic() != "" {
			ip, reason, passed = e.withAddress(ip, p.Link), whyStatic(), true
		}
		e.replace(a, ip.String(), reason)
	}
	switch {
	case passed:
	case e.has("ip") && mode == Static && p.Address.IsValid():
		e.note(keptIP)
	case e.has("ip"):
	case whyStatic() != "":
		e.note("passed the address on: %s", whyStatic())
		e.add("ip=" + e.withAddress(ipArg{device: p.device()}, p.Link).String())
		return true
	default:
		e.askForAddress(p)
	}
	return passed
}

// repairOtherDevices repairs the device fields outside ip=, for each of which
// NetworkManager would make a profile of its own.
func (e *editor) repairOtherDevices(p port) {
	for _, a := range e.named("bootdev") {
		if p.isDevice(a.value) {
			e.replace(a, p.device(), p.whyRepaired())
		}
	}
	for _, a := range e.named("rd.route") {
		if f := joinAddress(cmdline.Fields(a.value), 2); len(f) == 3 && p.isDevice(f[2]) {
			e.replace(a, f[0]+":"+f[1]+":"+p.device(), p.whyRepaired())
		}
	}
}

// addPartition tells NetworkManager to make the child interface, if there is one.
func (e *editor) addPartition(p port) {
	switch {
	case p.Child == 0:
	case impliesInfiniBand(p.Parent):
		e.insert("ib.pkey=" + p.name())
	case !slices.Contains(e.values("ib.pkey"), p.name()):
		// NetworkManager fixes a profile's type where it first meets the name.
		e.first = "ib.pkey=" + p.name()
	}
}

// lengthenIfnames turns each GUID in ifname= into a whole IPoIB address. dracut
// dies on any length but 6 and 20 bytes, whichever port is meant.
func (e *editor) lengthenIfnames() {
	for _, a := range e.named("ifname") {
		name, address, _ := strings.Cut(a.value, ":")
		if guid, err := net.ParseMAC(address); err == nil && len(guid) == 8 {
			e.replace(a, name+":"+hexWith(ipoibAddress(guid), ":"), "dracut refuses an eight-byte address")
		}
	}
}
