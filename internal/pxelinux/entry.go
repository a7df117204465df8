package pxelinux

import (
	"cmp"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"strings"

	"github.com/ibboot/ibboot/internal/text"
)

// entry spells out the files and the command line of a label that is a kernel.
func (l *loader) entry(chosen label, kernel, args string) (e Entry, err error) {
	if kernel == "" {
		return Entry{}, chosen.errorf("the kernel's name is missing")
	}
	if e.Kernel, err = l.locate(kernel); err != nil {
		return Entry{}, chosen.errorf("%w", err)
	}
	for name := range strings.SplitSeq(initrds(chosen.initrd, args), ",") {
		if name = strings.Trim(name, blanks); name == "" {
			continue
		}
		if len(e.Initrds)+1 == maxFiles {
			return Entry{}, chosen.errorf("the entry has more than %d images", maxFiles)
		}
		u, err := l.locate(name)
		if err != nil {
			return Entry{}, chosen.errorf("%w", err)
		}
		e.Initrds = append(e.Initrds, u)
	}
	e.Cmdline = join(oneSpace(args), l.Node.sysappend(chosen.sysappend))
	if chosen.name != "" {
		l.Logf("pxelinux label %s", text.Escape(chosen.name))
	}
	return e, nil
}

// initrds returns the list of initrds, with commas. As in PXELINUX 6, the first
// initrd= counts, and an INITRD line comes after them all.
func initrds(line, args string) string {
	var list string
	var more []string
	for arg := range strings.FieldsSeq(args) {
		switch name, value, _ := strings.Cut(arg, "="); strings.ToLower(name) {
		case "initrd":
			list = cmp.Or(list, value)
		case "initrd+":
			more = append(more, value)
		}
	}
	return cmp.Or(list, line) + "," + strings.Join(more, ",")
}

// oneSpace leaves one space between arguments, and quoted text as it is.
func oneSpace(args string) string {
	quoted := false
	return strings.Join(strings.FieldsFunc(args, func(r rune) bool {
		quoted = quoted != (r == '"')
		return !quoted && strings.ContainsRune(blanks, r)
	}), " ")
}

// dmi lists SYSAPPEND's strings from bit 4 up, each with its file in sysfs.
var dmi = []struct{ name, file string }{
	{"SYSVENDOR", "sys_vendor"}, {"SYSPRODUCT", "product_name"}, {"SYSVERSION", "product_version"},
	{"SYSSERIAL", "product_serial"}, {"SYSSKU", "product_sku"}, {"SYSFAMILY", "product_family"},
	{"MBVENDOR", "board_vendor"}, {"MBPRODUCT", "board_name"}, {"MBVERSION", "board_version"},
	{"MBSERIAL", "board_serial"}, {"MBASSET", "board_asset_tag"},
	{"BIOSVENDOR", "bios_vendor"}, {"BIOSVERSION", "bios_version"}, {"SYSFF", "chassis_type"},
}

// sysappend returns the arguments that IPAPPEND or SYSAPPEND asks for, less
// those that the node has no value for.
func (n Node) sysappend(bits uint32) string {
	var args []string
	if bits&1 != 0 && n.Address.Addr().Is4() {
		server, err := netip.ParseAddr(n.Server)
		if err != nil {
			server = netip.Addr{} // a name, which ip= cannot take
		}
		mask := net.IP(net.CIDRMask(n.Address.Bits(), 32))
		args = append(args, fmt.Sprintf("ip=%s:%s:%s:%s", n.Address.Addr(), orZeros(server), orZeros(n.Gateway), mask))
	}
	if bits&2 != 0 && len(n.MAC) > 0 {
		args = append(args, "BOOTIF=01-"+hyphens(n.MAC))
	}
	if bits&4 != 0 && n.UUID != [16]byte{} {
		args = append(args, "SYSUUID="+n.uuid())
	}
	for i, field := range dmi {
		if bits&(0x10<<i) == 0 || n.Sys == nil {
			continue
		}
		if b, err := fs.ReadFile(n.Sys, "class/dmi/id/"+field.file); err == nil {
			args = append(args, field.name+"="+oneWord(string(b)))
		}
	}
	return join(args...)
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
