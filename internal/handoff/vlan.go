package handoff

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// This file hands over a VLAN on an Ethernet port. Left alone, the booted system
// would ask for its address on the untagged network.

// vlan returns the files that the VLAN needs beside its arguments.
func (e *editor) vlan(mode Mode, link Link) []File {
	if i := slices.IndexFunc(e.args, arg.buildsInterface); i >= 0 {
		e.note("left VLAN %d to the script's %s=", link.VLAN, e.args[i].name)
		e.addressForOwnVLAN(mode, link)
		return nil
	}
	p := e.findTrunk(link)
	here, elsewhere := e.devices(p)
	// Another device may be this port under its predictable name, which a rename would take away.
	if !p.bootif && mode != Static {
		elsewhere = elsewhere || e.has("BOOTIF") || !e.hasIPWithoutDevice() && slices.ContainsFunc(e.args, arg.choosesEthernet)
	}
	switch ip, _ := e.value("ip"); {
	case isOff(ip), !here && !p.bootif && mode != Static && !needsNetwork(e.line):
		return nil
	case elsewhere && !here:
		e.note("did not hand VLAN %d over, since the script chooses a device; if that is this port, add vlan=DEVICE.%[1]d:DEVICE", link.VLAN)
		return nil
	case !e.system.HasInitrd():
		e.note("did not hand VLAN %d over, since only an initrd could create it", link.VLAN)
		return nil
	}

	e.nameTrunk(p)
	e.add("vlan=" + p.name() + ":" + p.Parent)
	if p.bootif || e.has("BOOTIF") && mode == Static {
		e.add("rd.bootif=0") // or dracut would configure the parent, and wait for it
	}
	if e.setIP(mode, p, true) {
		e.passSettings(&p)
	}
	e.repairOtherDevices(p)
	if !here {
		e.add("bootdev=" + p.name())
	}
	e.note("added files to the initrd that make VLAN %d on %s into %s", p.VLAN, p.PortMAC, p.name())
	return e.vlanFiles(p)
}

// buildsInterface reports whether an argument puts an interface on top of others.
func (a arg) buildsInterface() bool {
	return slices.Contains([]string{"vlan", "bond", "team", "bridge"}, a.name)
}

// addressForOwnVLAN serves Static where the script has a vlan= for the link's tag.
func (e *editor) addressForOwnVLAN(mode Mode, link Link) {
	for _, value := range e.values("vlan") {
		name, _, _ := strings.Cut(value, ":")
		digits := name[len(strings.TrimRight(name, "0123456789")):]
		if tag, err := strconv.Atoi(digits); err != nil || tag != link.VLAN || !interfaceName.MatchString(name) || mode != Static || !link.Address.IsValid() {
			continue
		}
		if e.has("ip") {
			e.note(keptIP)
		} else {
			e.add("ip=" + e.withAddress(ipArg{device: name}, link).String())
		}
		return
	}
}

// findTrunk is findPort for a VLAN. The parent's name is the one in ifname=, or else the
// one that an ip= for the VLAN implies, or else a free bootN. The name that it has now
// is the kernel's, and may be another port's after the jump.
func (e *editor) findTrunk(link Link) port {
	bootif, _ := e.value("BOOTIF")
	p := port{Link: link, bootif: link.isNamedBy(bootif)}
	var candidates, taken []string
	p.aliases, candidates, taken = e.givenNames(link)
	for _, value := range e.values("ip") {
		if parent, ok := strings.CutSuffix(parseIP(value).device, link.suffix()); ok {
			candidates = append(candidates, parent)
		}
	}
	p.Parent = freeName(candidates, taken, "boot", interfaceName)
	p.parentIsSeparate = e.configures(p.name())
	return p
}

// nameTrunk has ifname= give the parent its name, by the address that it really has.
func (e *editor) nameTrunk(p port) {
	value := p.Parent + ":" + p.PortMAC.String()
	for _, a := range e.named("ifname") {
		if _, address, _ := strings.Cut(a.value, ":"); p.isNamedBy(address) && !strings.EqualFold(a.value, value) {
			e.replace(a, value, "it names the VLAN's parent")
		}
	}
	if len(p.aliases) == 0 {
		e.insert("ifname=" + value)
	}
}

func (e *editor) vlanFiles(p port) []File {
	// A VLAN starts with its parent's MTU, and cannot go above it.
	p.MTU = cmp.Or(p.MTU, p.LeaseMTU)
	for _, value := range e.values("ip") {
		if ip := parseIP(value); ip.device == p.name() && len(ip.rest) > 0 {
			if mtu, err := strconv.Atoi(ip.rest[0]); err == nil {
				p.MTU = mtu
			}
		}
	}
	p.MAC = p.PortMAC
	fill := func(text string) string {
		return p.replacer()(strings.ReplaceAll(text, "@tag", fmt.Sprint(p.VLAN)))
	}
	return []File{
		{Path: rulesPath, Mkdir: -1, Text: fill(vlanRule)},
		{Path: linkPath, Mode: 0o755, Mkdir: -1, Text: fill(vlanScript)},
	}
}

// The VLAN has its parent's address too, but no driver. systemd reads ifname= as being for
// both, fails to give the VLAN the parent's name, and then never configures it.
const vlanRule = `# From ibboot: the port that this node booted from.
SUBSYSTEM=="net", ACTION=="add", DRIVERS=="?*", ATTR{address}=="@mac", NAME:="@parent", RUN+="@link"
` + keepVLANName + "\n"

const keepVLANName = `SUBSYSTEM=="net", ACTION=="add", KERNEL=="@name", NAME:="@name"`

const vlanScript = `#!/bin/sh
# From ibboot: udev runs this for the port that this node booted from.
PATH=/usr/sbin:/usr/bin:/sbin:/bin
[ @mtu = 0 ] || echo @mtu >/sys/class/net/@parent/mtu

# Only /run outlives the initramfs, and the real root reads ifname= again.
mkdir -p /run/udev/rules.d
echo '` + keepVLANName + `' >/run/udev/rules.d/61-ibboot-keep.rules

# dracut makes the VLAN, as vlan= tells it to. Debian's initramfs-tools does not.
[ -e /conf/initramfs.conf ] || exit 0
modprobe -q 8021q
ip link set @parent up && ip link add link @parent name @name type vlan id @tag ||
	echo "ibboot: this initramfs cannot create @name; it needs the module 8021q, and busybox's ip" >/dev/kmsg
`
