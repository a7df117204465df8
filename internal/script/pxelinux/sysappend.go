package pxelinux

import (
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env"
)

// sysappend returns the arguments that IPAPPEND or SYSAPPEND asks for, less
// those that the node has no value for.
func (s *session) sysappend(bits uint32) []env.Word {
	return append(ownWord(s.id.args(bits)), s.dmiArgs(bits)...)
}

// dmi lists SYSAPPEND's strings from bit 4 up, each with its file in sysfs, and with
// iPXE's name for it if there is one.
var dmi = []struct{ name, file, setting string }{
	{"SYSVENDOR", "sys_vendor", "manufacturer"}, {"SYSPRODUCT", "product_name", "product"}, {"SYSVERSION", "product_version", ""},
	{"SYSSERIAL", "product_serial", "serial"}, {"SYSSKU", "product_sku", ""}, {"SYSFAMILY", "product_family", ""},
	{"MBVENDOR", "board_vendor", ""}, {"MBPRODUCT", "board_name", ""}, {"MBVERSION", "board_version", ""},
	{"MBSERIAL", "board_serial", "board-serial"}, {"MBASSET", "board_asset_tag", ""},
	{"BIOSVENDOR", "bios_vendor", ""}, {"BIOSVERSION", "bios_version", ""}, {"SYSFF", "chassis_type", ""},
}

// args returns the arguments that SYSAPPEND's first three bits ask for.
func (n identity) args(bits uint32) string {
	var args []string
	if bits&1 != 0 && n.Address.Addr().Is4() {
		server, err := netip.ParseAddr(n.Server)
		if err != nil {
			server = netip.Addr{} // a name, which ip= cannot take
		}
		mask := net.IPv4bcast
		if n.Address.IsValid() {
			mask = net.IP(net.CIDRMask(n.Address.Bits(), 32))
		}
		args = append(args, fmt.Sprintf("ip=%s:%s:%s:%s", n.Address.Addr(), orZeros(server), orZeros(n.Gateway), mask))
	}
	if bits&2 != 0 && len(n.MAC) > 0 {
		args = append(args, "BOOTIF=01-"+hyphens(n.MAC))
	}
	if bits&4 != 0 && n.UUID != [16]byte{} {
		args = append(args, "SYSUUID="+n.uuid())
	}
	return join(args...)
}

// dmiArgs returns the arguments that SYSAPPEND asks for from SMBIOS, which is
// outside the config.
func (s *session) dmiArgs(bits uint32) (args []env.Word) {
	for i, field := range dmi {
		if bits&(0x10<<i) == 0 {
			continue
		}
		content, known := s.Node.SMBIOS[field.setting]
		if !known && s.Node.Sys != nil {
			b, err := fs.ReadFile(s.Node.Sys, "class/dmi/id/"+field.file)
			content, known = string(b), err == nil
		}
		if known {
			name, value := env.Mark(field.name+"=", env.Own), env.Mark(oneWord(content), env.Label)
			args = append(args, env.Word{Text: name.Text + value.Text, Origins: name.Origins + value.Origins})
		}
	}
	return args
}

func orZeros(a netip.Addr) netip.Addr {
	if a.Is4() {
		return a
	}
	return netip.IPv4Unspecified()
}

// oneWord puts an underscore for each run of blanks, as PXELINUX does, and for
// whatever else a kernel or a shell might take for the end of an argument.
func oneWord(s string) string {
	return strings.Join(strings.FieldsFunc(s, func(r rune) bool {
		return r <= ' ' || r > '~' || strings.ContainsRune("\"'`\\$;&|<>*?", r)
	}), "_")
}
