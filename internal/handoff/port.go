package handoff

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A port is the boot link as a command line knows it. Its Parent is the name
// that the booted system will use.
type port struct {
	Link
	// bootif and wwid say that those arguments hold the port's address.
	bootif, wwid bool
	// aliases are the names that ifname= gives the port.
	aliases []string
	// parentIsSeparate says that ip= configures the child by its own name, so
	// that any ip= for the parent is really for the parent.
	parentIsSeparate bool
	// byAddress says that a device field must hold the port's address.
	byAddress  bool
	transports []string
}

// These keep outside text out of the files' shell and udev syntax.
var (
	interfaceName = regexp.MustCompile(`^\w[\w.-]{0,14}$`)
	// A parent's name leaves room for a child's suffix, which is the only dot.
	parentName = regexp.MustCompile(`^\w[\w-]{0,9}$`)
	moduleName = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,54}$`)
)

// findPort reads what the command line says of the link, and chooses its name:
// the one in ifname=, or else the one that it has now, or else a free ibN.
func (e *editor) findPort(link Link) port {
	bootif, _ := e.value("BOOTIF")
	wwid, _ := e.value("wwid")
	p := port{Link: link, bootif: link.isNamedBy(bootif), wwid: link.isNamedBy(wwid), transports: Transports(e.line)}

	var candidates, taken []string
	p.aliases, candidates, taken = e.givenNames(link)
	valid := interfaceName
	if link.Child != 0 {
		valid = parentName
	}
	p.Parent = freeName(append(candidates, link.Parent), taken, "ib", valid)
	if len(p.aliases) > 0 && p.Parent != candidates[0] {
		e.note("cannot name the port %.40q, and so named it %s", p.aliases[0], p.Parent)
	}

	// NetworkManager takes a device for Ethernet unless its name starts with "ib",
	// ib.pkey= names it, or it is given as a 20-byte address. No other tool reads that.
	p.byAddress = link.Child == 0 && !impliesInfiniBand(p.Parent) && e.system.Has(networkManager) != No
	p.parentIsSeparate = link.Child != 0 && e.configures(p.name())
	return p
}

// givenNames returns the names that ifname= gives the link, the same without a child's
// suffix, and the names of other interfaces.
func (e *editor) givenNames(link Link) (aliases, parents, taken []string) {
	for _, value := range e.values("ifname") {
		if name, address, _ := strings.Cut(value, ":"); link.isNamedBy(address) {
			aliases, parents = append(aliases, name), append(parents, strings.TrimSuffix(name, link.suffix()))
		} else {
			taken = append(taken, name)
		}
	}
	return aliases, parents, taken
}

// freeName returns the first candidate that is valid and not taken, or else stem with a number.
func freeName(candidates, taken []string, stem string, valid *regexp.Regexp) string {
	for n := range len(taken) + 1 {
		candidates = append(candidates, fmt.Sprint(stem, n))
	}
	return candidates[slices.IndexFunc(candidates, func(name string) bool {
		return valid.MatchString(name) && !slices.Contains(taken, name)
	})]
}

// configures reports whether an ip= has that device.
func (e *editor) configures(device string) bool {
	return slices.ContainsFunc(e.values("ip"), func(value string) bool { return parseIP(value).device == device })
}

// isDevice reports whether a device field means the interface that the boot
// came over.
func (p port) isDevice(field string) bool {
	if field == "" || field == p.Parent && p.parentIsSeparate {
		return false
	}
	return field == p.name() || slices.Contains(p.aliases, field) || p.isNamedBy(field) ||
		p.bootif && strings.EqualFold(field, "BOOTIF")
}

var ethernetName = regexp.MustCompile(`^(eth\d|en[a-z]|em\d)`)

// isMeantBy reports whether an ip= argument is for the port. Templates often
// assume eth0, so an Ethernet name beside the port's own address counts too.
func (p port) isMeantBy(ip ipArg) bool {
	return p.isDevice(ip.device) ||
		ethernetName.MatchString(ip.device) && p.Address.IsValid() && ip.address == addressField(p.Address.Addr())
}

// devices reports whether ip= and bootdev= name the port, and any other device.
func (e *editor) devices(p port) (here, elsewhere bool) {
	var uses []ipArg
	for _, value := range e.values("ip") {
		uses = append(uses, parseIP(value))
	}
	for _, value := range e.values("bootdev") {
		uses = append(uses, ipArg{device: value})
	}
	for _, ip := range uses {
		switch {
		case p.isMeantBy(ip) || ip.device == p.Parent:
			here = true
		case ip.device != "" || ip.method == "ibft":
			elsewhere = true
		}
	}
	return here, elsewhere
}

// device is what to write in a device field.
func (p port) device() string {
	if p.byAddress {
		return hexWith(ipoibAddress(p.guid()), "-")
	}
	return p.name()
}

func impliesInfiniBand(name string) bool { return strings.HasPrefix(name, "ib") }

// name is the interface that carries the partition or the VLAN. dracut reads a VLAN's
// tag from either of its spellings.
func (l Link) name() string {
	if l.VLAN != 0 && !interfaceName.MatchString(l.Parent+l.suffix()) {
		return fmt.Sprint("vlan", l.VLAN)
	}
	return l.Parent + l.suffix()
}

func (l Link) suffix() string {
	if l.VLAN != 0 {
		return fmt.Sprint(".", l.VLAN)
	}
	if l.Child == 0 {
		return ""
	}
	return fmt.Sprintf(".%04x", l.Child|fullMember)
}

const (
	fullMember         = 0x8000
	hardwareInfiniBand = 0x20
)

func (l Link) guid() []byte { return binary.BigEndian.AppendUint64(nil, l.GUID) }

// ipoibAddress returns a 20-byte address for a GUID. The queue pair and subnet
// prefix are placeholders: NetworkManager compares only the GUID.
func ipoibAddress(guid []byte) []byte {
	return append([]byte{0, 0, 0, 0, 0xfe, 0x80, 0, 0, 0, 0, 0, 0}, guid...)
}

// isNamedBy reports whether an address, with or without a hardware type before
// it, is the port's MAC or ends in its GUID.
func (l Link) isNamedBy(address string) bool {
	address = strings.ToLower(strings.ReplaceAll(strings.Trim(address, "[]"), ":", "-"))
	is := func(mac string) bool {
		return mac != "" && (address == mac || address == "01-"+mac || address == "20-"+mac)
	}
	return is(hexWith(l.MAC, "-")) || is(hexWith(l.PortMAC, "-")) || l.GUID != 0 && strings.HasSuffix(address, hexWith(l.guid(), "-"))
}

// modules lists what gives the port an IPoIB interface, and the root its transport.
func (p port) modules() []string {
	modules := append([]string{"ib_ipoib"}, p.transports...)
	if !moduleName.MatchString(p.Driver) {
		return modules
	}
	// Mellanox's drivers keep InfiniBand in a second module.
	return slices.Insert(modules, 0, strings.Replace(p.Driver, "_core", "_ib", 1))
}

func hexWith(b []byte, separator string) string {
	return strings.ReplaceAll(fmt.Sprintf("% x", b), " ", separator)
}
