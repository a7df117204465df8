package handoff

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/ibboot/ibboot/internal/payload"
)

// A File is a file to add to the initrd.
type File struct {
	Path string
	Mode uint32
	// Mkdir is as in payload.Initrd. A file with none lands only in an
	// initramfs that has its folder.
	Mkdir int
	Text  string
}

const (
	// ProgramPath is where the booted initramfs finds the program given to
	// Initrds, which stands in for klibc's ipconfig when called by this name.
	ProgramPath = "/ibboot/ipconfig"
	// IdentityPath is the file that tells that program what to send. Its one
	// line holds the interface, the client id and, unless the identity is
	// RFC 4390's, the MAC.
	IdentityPath = "/ibboot/identity"
)

// files returns the additions for dracut and initramfs-tools alike, since
// telling which is in use would mean unpacking the initrd. Everything in them
// is a number or has passed a pattern. Patient lengthens dracut's wait for carrier.
func (l Link) files(patient bool) []File {
	script, settings := linkScript, networkManager
	if patient {
		script, settings = strings.Replace(script, "@wait", waitScript, 1), settings+waitSettings
	}
	mode, child := "", ""
	if l.Connected {
		mode = "connected"
	}
	if l.Child != 0 {
		child = fmt.Sprintf("0x%04x", l.Child|fullMember)
	}
	if len(l.ClientID) == 0 {
		l.ClientID = append([]byte{hardwareInfiniBand}, l.guid()...) // the clients' own default
	}
	id := hexWith(l.ClientID, ":")
	identity := l.name() + " " + id
	if !l.RFC4390 {
		identity += " " + l.MAC.String()
	}
	fill := strings.NewReplacer("@guid", hexWith(l.guid(), ":"), "@parent", l.Parent, "@name", l.name(),
		"@child", child, "@mode", mode, "@mtu", fmt.Sprint(max(l.MTU, 0)), "@id", id,
		"@modules", strings.Join(l.modules(), " "), "@program", ProgramPath, "@wait", "").Replace
	return []File{
		{Path: "/etc/udev/rules.d/60-ibboot.rules", Mkdir: -1, Text: fill(udevRules)},
		{Path: "/etc/NetworkManager/conf.d/60-ibboot.conf", Mkdir: -1, Text: fill(settings)},
		{Path: "/conf/conf.d/zz-ibboot", Text: fill(initramfsTools)},
		{Path: "/ibboot/link", Mode: 0o755, Mkdir: -1, Text: fill(script)},
		{Path: IdentityPath, Text: identity + "\n"},
	}
}

// The rest of the address, before the GUID, can change from one kernel to the next.
const udevRules = `# From ibboot: the port that this node booted from.
SUBSYSTEM=="net", ACTION=="add", ATTR{address}=="*:@guid", PROGRAM="/ibboot/link claim %k", NAME:="@parent", RUN+="/ibboot/link prepare"
SUBSYSTEM=="net", ACTION=="add", ATTR{address}=="*:@guid", KERNEL=="@name", NAME:="@name"
`

const linkScript = `#!/bin/sh
# From ibboot: udev runs this for the port that this node booted from.
PATH=/usr/sbin:/usr/bin:/sbin:/bin
net=/sys/class/net parent=@parent name=@name child=@child mode=@mode mtu=@mtu id=@id

if [ "$1" = claim ]; then
	# A child has its parent's address too.
	read -r index <$net/$2/ifindex && read -r link <$net/$2/iflink && [ $index = $link ] || exit 1
	# This kernel may have found the ports in another order.
	[ "$2" != $parent ] && [ -e $net/$parent ] && ip link set $parent name ${parent}x
	exit 0
fi
if [ -f /etc/dhclient.conf ]; then
	echo "interface \"$name\" { send dhcp-client-identifier $id; }" >>/etc/dhclient.conf
fi
@wait# The kernel announces an interface before it has made all of its files.
for try in 1 2 3 4 5; do [ -e $net/$parent/create_child ] || sleep 1; done
if [ -n "$child" ]; then
	# A child receives through its parent's queues.
	read -r flags <$net/$parent/flags
	echo $((flags | 1)) >$net/$parent/flags
	# NetworkManager makes its own child, and would not touch this one.
	[ ! -x /usr/sbin/NetworkManager ] || exit 0
	[ -e $net/$name ] || echo $child >$net/$parent/create_child
fi
[ -z "$mode" ] || echo $mode >$net/$name/mode
[ $mtu = 0 ] || echo $mtu >$net/$name/mtu
`

// The init of initramfs-tools reads this before it looks at BOOTIF, and keeps
// DEVICE when no interface matches. It finds /sbin before klibc's /bin.
const initramfsTools = `# From ibboot: the port that this node booted from.
DEVICE=@name
for ibboot_module in @modules; do
	modprobe -q $ibboot_module || echo "ibboot: this initramfs cannot load $ibboot_module"
done
# klibc's ipconfig refuses InfiniBand, even for a static address.
[ ! -x @program ] || [ -e /sbin/ipconfig ] || ln -s @program /sbin/ipconfig
`

const networkManager = `# From ibboot: the identity under which this node got its lease.
[connection-ibboot]
match-device=interface-name:@name
ipv4.dhcp-client-id=@id
`

// After kexec the link retrains and needs the subnet manager again, which can
// take longer than dracut's ten seconds. As a kernel argument, a longer wait
// would also apply to every port that has no cable.
const (
	waitScript = `[ ! -d /etc/cmdline.d ] || echo rd.net.timeout.carrier=120 >/etc/cmdline.d/ibboot.conf
`
	waitSettings = `
[device-ibboot]
match-device=interface-name:@parent,interface-name:@name
carrier-wait-timeout=120000
`
)

// Initrds returns r's files as parts to put after the last initrd, and with them
// the program at the given path, unless that is empty. The caller closes each
// part's File, even after an error.
func (r Result) Initrds(ctx context.Context, program string) (parts []payload.Initrd, err error) {
	for _, f := range r.Files {
		file, err := payload.FromBytes(f.Path, []byte(f.Text))
		if err != nil {
			return parts, err
		}
		parts = append(parts, payload.Initrd{File: file, Path: f.Path, Mode: f.Mode, Mkdir: f.Mkdir})
	}
	if len(parts) == 0 || program == "" {
		return parts, nil
	}
	source, err := os.Open(program)
	if err != nil {
		return parts, err
	}
	defer func() { err = errors.Join(err, source.Close()) }()
	file, err := payload.FromReader(ctx, program, source)
	if err != nil {
		return parts, err
	}
	return append(parts, payload.Initrd{File: file, Path: ProgramPath, Mode: 0o755}), nil
}
