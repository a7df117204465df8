// Package handoff helps the booted system to the network that it came from.
//
// Boot scripts name the boot interface by a six-byte address, which no IPoIB
// interface has. So the port is instead found by its GUID and given a known
// name, in a few files added to the initrd, and the initramfs is told that
// name. docs/handoff.md has the whole of it.
package handoff

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strings"
)

// A Mode says how much is handed over. The zero Mode is Auto.
type Mode string

// The modes.
const (
	Auto   Mode = "auto"   // the port, the partition and the DHCP identity
	Static Mode = "static" // the address too
	Off    Mode = "off"
)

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
	// MTU is zero unless the operator asked for one.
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
}

// A Result is a hand-over.
type Result struct {
	Cmdline string
	// Files go after the last initrd. See Initrds.
	Files []File
	// Changes says what was done or held back, a line each, fit to print.
	Changes []string
}

var (
	// An interface's name leaves room for a child's suffix.
	interfaceName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,9}$`)
	moduleName    = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,54}$`)
	hostName      = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)
)

// Plan returns what the next kernel needs to reach the same network. It leaves
// alone a command line that shows no interest in the link, unless mode is
// Static, and never changes or competes with an ip= argument.
func Plan(cmdline string, mode Mode, link Link) Result {
	e := &editor{args: split(cmdline)}
	var files []File
	switch {
	case mode == Off:
	case link.GUID != 0:
		files = e.infiniBand(mode, link)
	case mode == Static && e.passAddress(link, "") && len(link.MAC) > 0:
		e.add("BOOTIF=01-" + hexWith(link.MAC, "-"))
	}
	return Result{Cmdline: e.apply(cmdline), Files: files, Changes: e.report()}
}

func (e *editor) infiniBand(mode Mode, link Link) []File {
	bootif, hasBootif := e.value("BOOTIF")
	ours := hasBootif && link.isNamedBy(bootif)
	if hasBootif && !ours && mode != Static {
		return nil // the script chose another interface
	}
	renamed := e.nameFor(link)
	if link.Parent = cmp.Or(renamed, link.Parent); !interfaceName.MatchString(link.Parent) {
		link.Parent = "ib0"
	}
	name := link.name()
	here, elsewhere := e.devices(link)
	if !ours && renamed == "" && mode != Static && (elsewhere && !here || !e.wantsNetwork()) {
		return nil
	}
	if ours {
		e.replace("BOOTIF", "BOOTIF=20-"+hexWith(link.guid(), "-"))
	}
	if hasBootif {
		// dracut takes any BOOTIF for an Ethernet address, and waits for it.
		e.add("rd.bootif=0")
	}
	if ip, _ := e.value("ip"); ip == "off" || ip == "none" {
		return nil
	}
	e.insert("rd.driver.pre=" + strings.Join(link.modules(), ","))
	if elsewhere && !here {
		e.note("left the choice of interface to the script")
		return nil
	}
	if mode != Static || !e.passAddress(link, name) {
		method := "dhcp"
		if link.Address.Addr().Is6() {
			method = "dhcp6"
		}
		// The long form is the one that both dracut and initramfs-tools read.
		e.add("ip=:::::" + name + ":" + method)
	}
	if !here {
		e.add("bootdev=" + name)
	}
	if link.Child != 0 {
		e.add("ib.pkey=" + name)
	}
	e.note(fmt.Sprintf("added files to the initrd that make port 0x%016x into %s", link.GUID, name))
	_, ownTimeout := e.value("rd.net.timeout.carrier")
	return link.files(!ownTimeout)
}

// passAddress adds the link's address as a static ip=, if it may.
func (e *editor) passAddress(link Link, device string) bool {
	if _, taken := e.value("ip"); taken {
		e.note("kept the script's ip=, and so did not pass the address on")
		return false
	}
	if !link.Address.IsValid() {
		return false
	}
	mask := fmt.Sprint(link.Address.Bits())
	if link.Address.Addr().Is4() {
		mask = net.IP(net.CIDRMask(link.Address.Bits(), 32)).String()
	}
	if link.HostName != "" && !hostName.MatchString(link.HostName) {
		e.note(fmt.Sprintf("left out %.80q, which is not a host name", link.HostName))
		link.HostName = ""
	}
	fields := []string{field(link.Address.Addr()), "", field(link.Gateway), mask, link.HostName, device, "none"}
	for _, server := range link.DNS[:min(len(link.DNS), 2)] {
		fields = append(fields, field(server))
	}
	e.add("ip=" + strings.Join(fields, ":"))
	return true
}

// field spells an address for ip=.
func field(a netip.Addr) string {
	switch {
	case a.Is4():
		return a.String()
	case a.Is6():
		return "[" + a.WithZone("").String() + "]"
	}
	return ""
}

// name is the interface that carries the partition, as the kernel names it.
func (l Link) name() string {
	if l.Child == 0 {
		return l.Parent
	}
	return fmt.Sprintf("%s.%04x", l.Parent, l.Child|fullMember)
}

const (
	fullMember         = 0x8000
	hardwareInfiniBand = 0x20
)

func (l Link) guid() []byte { return binary.BigEndian.AppendUint64(nil, l.GUID) }

// isNamedBy reports whether an address, with or without a hardware type before
// it, is the port's MAC or ends in its GUID.
func (l Link) isNamedBy(address string) bool {
	address = strings.ToLower(strings.ReplaceAll(address, ":", "-"))
	mac := hexWith(l.MAC, "-")
	return mac != "" && (address == mac || address == "01-"+mac || address == "20-"+mac) ||
		strings.HasSuffix(address, hexWith(l.guid(), "-"))
}

// modules lists what gives the port an IPoIB interface.
func (l Link) modules() []string {
	if !moduleName.MatchString(l.Driver) {
		return []string{"ib_ipoib"}
	}
	// Mellanox's drivers keep InfiniBand in a second module.
	return []string{strings.Replace(l.Driver, "_core", "_ib", 1), "ib_ipoib"}
}

func hexWith(b []byte, separator string) string {
	return strings.ReplaceAll(fmt.Sprintf("% x", b), " ", separator)
}
