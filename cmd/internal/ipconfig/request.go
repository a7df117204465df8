package ipconfig

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/linux/cmdline"
)

// A request is what the initramfs asks for.
type request struct {
	device, method string
	server, host   string
	static         *dhcp.Lease // nil for DHCP
	timeout        time.Duration
	mtu            int // zero for the lease's
}

var methods = []string{"dhcp", "dhcp6", "on", "any", "all", "both", "bootp"}

// parseArgs reads klibc's arguments. They end in a device, a method, or the
// whole of the kernel's ip= argument.
func parseArgs(args []string, bootDevice string) (request, error) {
	flags := flag.NewFlagSet("ipconfig", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	seconds := flags.Uint("t", 0, "")
	method := flags.String("c", "dhcp", "")
	spec := flags.String("d", "", "")
	flags.Bool("o", false, "")
	flags.String("i", "", "")
	if err := flags.Parse(args); err != nil {
		return request{}, err
	}
	if flags.NArg() > 1 {
		return request{}, errors.New("only one interface can be configured at a time")
	}
	r := request{device: bootDevice, method: *method, timeout: time.Duration(*seconds) * time.Second}
	whole := cmp.Or(*spec, flags.Arg(0))
	fields := cmdline.Fields(whole)
	switch {
	case slices.Contains(methods, whole):
		r.method = whole
		return r, nil
	case len(fields) == 1:
		r.device = cmp.Or(whole, bootDevice)
		return r, nil
	}
	fields = append(fields, make([]string, 5)...)
	r.server, r.host, r.method = fields[1], fields[4], cmp.Or(fields[6], "dhcp")
	if fields[5] != "" && fields[5] != "BOOTIF" {
		r.device = fields[5]
	}
	if slices.Contains(methods, fields[6]) || fields[0] == "" && fields[6] == "" {
		return r, nil
	}
	var err error
	r.method = "none"
	r.static, err = dhcp.ParseStatic(whole)
	return r, err
}

func (r request) hostName(l *dhcp.Lease) string { return cmp.Or(r.host, l.HostName) }

// describe returns the variables that klibc leaves for the initramfs's scripts,
// which read them as shell.
func describe(r request, l *dhcp.Lease) string {
	const optionRootPath = 17
	var out strings.Builder
	set := func(name string, value any) {
		quoted := strings.NewReplacer("'", `'\''`, "\x00", "", "\n", " ").Replace(fmt.Sprint(value))
		fmt.Fprintf(&out, "%s='%s'\n", name, quoted)
	}
	family, none := "IPV6", netip.IPv6Unspecified()
	var mask any = l.Addr.Bits()
	set("DEVICE", r.device)
	set("PROTO", r.method)
	if l.Addr.Addr().Is4() {
		family, none = "IPV4", netip.IPv4Unspecified()
		bits, broadcast := net.CIDRMask(l.Addr.Bits(), 32), l.Addr.Addr().As4()
		for i := range broadcast {
			broadcast[i] |= ^bits[i]
		}
		mask = net.IP(bits)
		set("IPV4BROADCAST", netip.AddrFrom4(broadcast))
	}
	dns := append(slices.Clone(l.DNS), none, none)
	set(family+"ADDR", l.Addr.Addr())
	set(family+"NETMASK", mask)
	set(family+"GATEWAY", cmp.Or(l.Gateway(), none))
	set(family+"DNS0", dns[0])
	set(family+"DNS1", dns[1])
	set("HOSTNAME", r.hostName(l))
	set("DNSDOMAIN", l.Domain)
	set("DOMAINSEARCH", strings.Join(l.Search, " "))
	set("ROOTSERVER", cmp.Or(r.server, l.NextServer, cmp.Or(l.Server, none).String()))
	set("ROOTPATH", string(l.Options[optionRootPath]))
	set("filename", l.File)
	set("DHCPLEASETIME", int64(l.Duration.Seconds()))
	return out.String()
}
