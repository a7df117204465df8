package pxelinux

import (
	"cmp"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/cmdline"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// entry spells out the files and the command line of a label that is a kernel.
func (l *session) entry(chosen label, kernel, args string) (e choice, err error) {
	if kernel == "" {
		return choice{}, chosen.errorf("the kernel's name is missing")
	}
	if e.kernel, err = l.locate(kernel); err != nil {
		return choice{}, chosen.errorf("%w", err)
	}
	for name := range strings.SplitSeq(initrds(chosen.initrd, args), ",") {
		if name = strings.Trim(name, blanks); name == "" {
			continue
		}
		if len(e.initrds)+1 == env.MaxFiles {
			return choice{}, chosen.errorf("the entry has more than %d images", env.MaxFiles)
		}
		u, err := l.locate(name)
		if err != nil {
			return choice{}, chosen.errorf("%w", err)
		}
		e.initrds = append(e.initrds, u)
	}
	words := []env.Word{env.Mark(join(cmdline.Normalize(args), l.id.sysappend(chosen.sysappend)), env.Own)}
	if e.cmdline, err = l.CommandLine(env.Join(append(words, l.dmiArgs(chosen.sysappend)...))); err != nil {
		return choice{}, chosen.errorf("%w", err)
	}
	e.cmdline = strings.TrimLeft(e.cmdline, " ")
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
func (n identity) sysappend(bits uint32) string {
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
	return join(args...)
}

// dmiArgs returns the arguments that SYSAPPEND asks for from SMBIOS, which is
// outside the config.
func (l *session) dmiArgs(bits uint32) (args []env.Word) {
	for i, field := range dmi {
		if bits&(0x10<<i) == 0 || l.Node.Sys == nil {
			continue
		}
		if b, err := fs.ReadFile(l.Node.Sys, "class/dmi/id/"+field.file); err == nil {
			name, value := env.Mark(field.name+"=", env.Own), env.Mark(oneWord(string(b)), env.Label)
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
