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
type File = payload.TextFile

const (
	// ipconfigPath is where the booted initramfs finds the program given to
	// Initrds, which stands in for klibc's ipconfig when called by this name.
	ipconfigPath = "/ibboot/ipconfig"
	// IdentityPath is the file that tells that program what to send. Its one
	// line holds the interface, the client id and, unless the identity is
	// RFC 4390's, the MAC.
	IdentityPath = "/ibboot/identity"
	// MTUPath holds the MTU that the program must set, or 0 for the lease's.
	MTUPath = "/ibboot/mtu"

	rulesPath    = "/etc/udev/rules.d/60-ibboot.rules"
	settingsPath = "/etc/NetworkManager/conf.d/60-ibboot.conf"
	linkPath     = "/ibboot/link"
	// A node image that is its own initrd has no dracut to obey rd.driver.pre.
	modulesPath        = "/etc/modules-load.d/ibboot.conf"
	initramfsToolsPath = "/conf/conf.d/zz-ibboot"
)

// files returns the additions that name the port, for every kind of initramfs at
// once. Unless the initramfs is to configure the port, they only name and prepare it.
func (e *editor) files(p port, configure bool) []File {
	if !e.system.HasInitrd() {
		return nil
	}
	script, settings := linkScript, clientIDSetting
	if p.MTU > 0 {
		settings += mtuSetting
	}
	if !e.has("rd.net.timeout.carrier") {
		script, settings = strings.Replace(script, "@wait", waitScript, 1), settings+waitSettings
	}
	fill := p.replacer()
	files := []File{
		{Path: rulesPath, Mkdir: -1, Text: fill(udevRules)},
		{Path: settingsPath, Mkdir: -1, Text: fill(settings)},
		{Path: linkPath, Mode: 0o755, Mkdir: -1, Text: fill(script)},
		p.moduleList(),
	}
	if configure && e.system.Has(klibc) != No {
		identity := fill("@name @id @mac\n")
		if p.RFC4390 {
			identity = fill("@name @id\n")
		}
		files = append(files,
			File{Path: initramfsToolsPath, Text: fill(initramfsToolsDrivers + initramfsToolsDevice)},
			File{Path: IdentityPath, Text: identity},
			File{Path: MTUPath, Text: fill("@mtu\n")})
	}
	name := p.name()
	if p.wwid && len(p.aliases) == 0 && !e.has("root") {
		files = append(files, File{Path: "/warewulf/init.d/10-ibboot", Text: fill(warewulfScript)})
		name = "the device that Warewulf has registered"
	}
	e.note("added files to the initrd that make port 0x%016x into %s", p.GUID, name)
	return files
}

func (p port) moduleList() File {
	return File{Path: modulesPath, Mkdir: -1, Text: strings.Join(p.modules(), "\n") + "\n"}
}

// replacer returns a function that fills in the files' @words. Each value is a
// number, or has passed a pattern.
func (p port) replacer() func(string) string {
	mode, child, adopt := "", "", ""
	if p.Connected {
		mode = "connected"
	}
	if p.Child != 0 {
		child = fmt.Sprintf("0x%04x", p.Child|fullMember)
		// NetworkManager otherwise ignores a child that it did not make itself.
		adopt = `, ENV{NM_UNMANAGED}="0"`
	}
	if len(p.ClientID) == 0 {
		p.ClientID = append([]byte{hardwareInfiniBand}, p.guid()...) // the clients' own default
	}
	return strings.NewReplacer("@guid", hexWith(p.guid(), ":"), "@mac", p.MAC.String(),
		"@parent", p.Parent, "@suffix", p.suffix(), "@name", p.name(), "@child", child, "@mode", mode,
		"@mtu", fmt.Sprint(max(p.MTU, 0)), "@id", hexWith(p.ClientID, ":"),
		"@modules", strings.Join(p.modules(), " "), "@program", ipconfigPath, "@wait", "", "@adopt", adopt,
		"@rules", rulesPath, "@settings", settingsPath, "@link", linkPath).Replace
}

// The rest of the address, before the GUID, can change from one kernel to the next.
const udevRules = `# From ibboot: the port that this node booted from.
SUBSYSTEM=="net", ACTION=="add", ATTR{address}=="*:@guid", PROGRAM="@link claim %k", NAME:="@parent", RUN+="@link prepare"
SUBSYSTEM=="net", ACTION=="add", ATTR{address}=="*:@guid", KERNEL=="@name", NAME:="@name"@adopt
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

# Only /run outlives the initramfs. Without these copies the real root would
# rename the interface, and renew the lease under another identity.
mkdir -p /run/udev/rules.d /run/NetworkManager/conf.d
for keep in $parent $name; do
	echo 'SUBSYSTEM=="net", ACTION=="add", ATTR{address}=="*:@guid", KERNEL=="'$keep'", NAME:="'$keep'"@adopt'
done >/run/udev/rules.d/61-ibboot-keep.rules
cat @settings >/run/NetworkManager/conf.d/60-ibboot.conf

if [ -f /etc/dhclient.conf ]; then
	[ $mtu = 0 ] || own_mtu="supersede interface-mtu $mtu; "
	echo "interface \"$name\" { send dhcp-client-identifier $id; $own_mtu}" >>/etc/dhclient.conf
fi
@wait# The kernel announces an interface before it has made all of its files.
for try in 1 2 3 4 5; do [ -e $net/$parent/create_child ] || sleep 1; done
if [ -n "$child" ]; then
	# A child receives through its parent's queues.
	read -r flags <$net/$parent/flags
	echo $((flags | 1)) >$net/$parent/flags
	# In dracut, NetworkManager makes the child, as ib.pkey= tells it to.
	[ -x /usr/sbin/NetworkManager ] && [ -e /lib/dracut-lib.sh ] && exit 0
	[ -e $net/$name ] || echo $child >$net/$parent/create_child
fi
[ -z "$mode" ] || echo $mode >$net/$name/mode
[ $mtu = 0 ] || echo $mtu >$net/$name/mtu
`

// Warewulf's single stage does not put the device's name on the command line.
// The name is in the naming rules of its system overlay, which never match IPoIB
// by a MAC. Warewulf runs this script before it starts udev.
const warewulfScript = `#!/bin/sh
# From ibboot: give the port that this node booted from its registered name.
name=$(
	{
		grep -h -i -e '@mac"' -e '@guid"' /etc/udev/rules.d/70-persistent-net.rules
		grep -h -i -A 2 -e '^MACAddress=@mac$' -e '^MACAddress=.*@guid$' /etc/systemd/network/10-ww4-netname*.link
	} 2>/dev/null | sed -n -E 's/^(.* NAME="|Name=)([[:alnum:]_.-]{1,15})"?$/\2/p' | head -n 1
)
if [ -z "$name" ]; then
	echo "ibboot: the overlays give port @guid no name, so it keeps the image's own"
	rm @rules @settings
	exit
fi
sed -i -E "s/([=\":])@parent\b/\1${name%@suffix}/g" @rules @settings @link
`

// The init of initramfs-tools reads this before it looks at BOOTIF, and keeps
// DEVICE when no interface matches. It finds /sbin before klibc's /bin.
const (
	initramfsToolsDrivers = `# From ibboot: the port that this node booted from.
for ibboot_module in @modules; do
	modprobe -q $ibboot_module || echo "ibboot: this initramfs cannot load $ibboot_module"
done
`
	initramfsToolsDevice = `DEVICE=@name
# klibc's ipconfig refuses InfiniBand, even for a static address.
[ ! -x @program ] || [ -e /sbin/ipconfig ] || ln -s @program /sbin/ipconfig
`
)

// These are defaults, so an MTU in ip= or in a site's own profile still wins.
const (
	clientIDSetting = `# From ibboot: how this node used the port that it booted from.
[connection-ibboot]
match-device=interface-name:@name
ipv4.dhcp-client-id=@id
`
	mtuSetting = "infiniband.mtu=@mtu\n"
)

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
// the program at the given path, unless that is empty or r has no use for it.
// The caller closes each part's File, even after an error.
func (r Result) Initrds(ctx context.Context, program string) (parts []payload.Initrd, err error) {
	if parts, err = payload.TextInitrds(r.Files); err != nil || r.ProgramPath == "" || program == "" {
		return parts, err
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
	return append(parts, payload.Initrd{File: file, Path: r.ProgramPath, Mode: 0o755}), nil
}
