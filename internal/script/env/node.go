package env

import (
	"cmp"
	"encoding/hex"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"runtime"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/sysfs"
)

// A Node is the machine that boots.
type Node struct {
	// Links are net0, net1 and so on, and then the VLANs that a config has created.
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
	// SMBIOS holds fields that take the place of those in Sys, by iPXE's names.
	SMBIOS map[string]string
	// Redirected means that the boot file's name is not the one that DHCP gave.
	Redirected bool
	// Choices are a plan's answers to GRUB's menus.
	Choices string
	// Variables are NAME=VALUE for iPXE alone: the settings that have no field here.
	Variables []string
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

// TextOption returns a DHCP option of the link in use, or "".
func (n Node) TextOption(code uint8) string {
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

	// VLAN is the tag of the link's frames, or zero for none.
	VLAN int
	// Created marks a VLAN that a config has created, on the link that Trunk indexes.
	Created bool
	Trunk   int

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

// BootReply returns the answer that has named the boot file.
func (l Link) BootReply() Reply {
	if l.Proxy.BootFile != "" {
		return l.Proxy
	}
	return l.DHCP
}

// An Address is a link's IP configuration, of either family.
type Address struct {
	// Prefix has -1 bits if a plan is given an address and no netmask.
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
