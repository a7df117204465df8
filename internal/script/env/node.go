package env

import (
	"cmp"
	"encoding/hex"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/sysfs"
)

// A Node is the machine that boots.
type Node struct {
	// Links are net0, net1 and so on.
	Links []Link
	// Boot indexes the link in use, which is netX.
	Boot int
	// Arch is spelt as GOARCH is.
	Arch string
	// Platform is the firmware that configs are told of, BIOS or EFI. It need not
	// be the machine's.
	Platform string
	// Sys is /sys, for SMBIOS, PCI, ACPI and EFI settings. It is nil in a plan.
	Sys fs.FS
	// UUID is the machine's, in the order in which it is printed, or zero.
	UUID [16]byte
	// Build is the running image's build id, or empty.
	Build string
	// Settings are NAME=VALUE in iPXE's names, and override all of the above.
	Settings []string
}

// ThisMachine describes the machine that ibboot runs on.
func ThisMachine(links []Link) Node {
	return Node{Links: links, Arch: runtime.GOARCH, Sys: os.DirFS(string(sysfs.Root)), UUID: MachineUUID()}
}

// The platforms, as iPXE spells them.
const (
	BIOS = "pcbios"
	EFI  = "efi"
)

// DefaultPlatform returns what a node passes for at first. On x86 that is BIOS,
// because scripts then choose a plain kernel and initrd.
func DefaultPlatform(arch string) string {
	if arch == "amd64" {
		return BIOS
	}
	return EFI
}

// UEFI reports whether configs are told that the firmware is UEFI.
func (n Node) UEFI() bool { return n.Platform == EFI }

// Setting returns the last value in Settings for a setting of the first link.
func (n Node) Setting(name string) (string, bool) {
	for _, pair := range slices.Backward(n.Settings) {
		key, value, _ := strings.Cut(pair, "=")
		key, _, _ = strings.Cut(strings.ToLower(key), ":")
		if key == name || key == "net0/"+name || key == "netx/"+name {
			return value, true
		}
	}
	return "", false
}

// TextOption returns a DHCP option of the link in use, or "".
func (n Node) TextOption(code uint8) string {
	if value, ok := n.Setting(strconv.Itoa(int(code))); ok {
		return value
	}
	link := n.Links[n.Boot]
	value, _, _ := strings.Cut(cmp.Or(string(link.DHCP.Options[code]), string(link.Proxy.Options[code])), "\x00")
	return value
}

// MachineUUID returns this machine's UUID, or zero if it has none.
func MachineUUID() [16]byte { return ParseUUID(sysfs.Root.Text("class/dmi/id/product_uuid")) }

// ParseUUID returns zero for text that is no UUID.
func ParseUUID(s string) (uuid [16]byte) {
	if raw, err := hex.DecodeString(strings.ReplaceAll(s, "-", "")); err == nil && len(raw) == len(uuid) {
		copy(uuid[:], raw)
	}
	return uuid
}

// A Link is one network port. A zero field leaves its setting unset.
type Link struct {
	MAC net.HardwareAddr
	Up  bool
	MTU int
	// Driver is the kernel driver's name.
	Driver string
	// PCI is the adapter's address, such as "0000:3b:00.0".
	PCI            string
	Vendor, Device uint16

	// GUID is the port's. It is zero on Ethernet.
	GUID, NodeGUID   uint64
	LID, SMLID, PKey uint16
	SwitchGUID       uint64
	SwitchName       string
	SwitchPort       uint8

	// Address is what the link has now, whether leased or static.
	Address Address
	// Platform is what DHCP was asked as.
	Platform string
	// DHCP and Proxy are the DHCP and the ProxyDHCP server's answers.
	DHCP, Proxy Reply
}

// An Address is a link's IP configuration, of either family.
type Address struct {
	Prefix  netip.Prefix
	Gateway netip.Addr
	DNS     []netip.Addr
}

// A Reply is a server's answer.
type Reply struct {
	// NextServer is an address, or in a plan any host.
	NextServer string
	BootFile   string
	ServerName string // the sname field
	// Options are DHCPv4's, by number.
	Options map[uint8][]byte
}
