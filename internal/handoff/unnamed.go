package handoff

import "strings"

// portFiles returns the additions that give a system its port under whatever name
// it chooses: the drivers, the partition, the mode and the MTU.
func (e *editor) portFiles(p port) []File {
	fill := p.replacer()
	files := []File{
		p.moduleList(),
		{Path: "/etc/cmdline.d/ibboot-drivers.conf", Text: "rd.driver.pre=" + strings.Join(p.modules(), ",") + "\n"},
		{Path: initramfsToolsPath, Text: fill(initramfsToolsDrivers)},
	}
	if p.Child == 0 && p.MTU == 0 && !p.Connected {
		e.note("added files to the initrd that load the drivers of port 0x%016x", p.GUID)
		return files
	}
	e.note("added files to the initrd that load the drivers of port 0x%016x, and set it up as it is now", p.GUID)
	return append(files,
		File{Path: rulesPath, Mkdir: -1, Text: fill(unnamedRule)},
		File{Path: linkPath, Mode: 0o755, Mkdir: -1, Text: fill(unnamedScript)})
}

// The script takes the name from INTERFACE. udev may fill $name in before it renames the interface.
const unnamedRule = `# From ibboot: the port that this node booted from.
SUBSYSTEM=="net", ACTION=="add", ATTR{address}=="*:@guid", RUN+="@link"@adopt
`

const unnamedScript = `#!/bin/sh
# From ibboot: udev runs this for the port that this node booted from, and for its children.
PATH=/usr/sbin:/usr/bin:/sbin:/bin
net=/sys/class/net/$INTERFACE child=@child mode=@mode mtu=@mtu

# The kernel announces an interface before it has made all of its files.
for try in 1 2 3 4 5; do [ -e $net/pkey ] || sleep 1; done
read -r index <$net/ifindex && read -r link <$net/iflink && read -r pkey <$net/pkey || exit
if [ $index != $link ]; then
	[ "$pkey" = "$child" ] || exit 0
elif [ -n "$child" ]; then
	# A child receives through its parent's queues.
	read -r flags <$net/flags
	echo $((flags | 1)) >$net/flags
	for try in 1 2 3 4 5; do [ -e $net/create_child ] || sleep 1; done
	echo $child >$net/create_child
	exit
fi
[ -z "$mode" ] || echo $mode >$net/mode
[ $mtu = 0 ] || echo $mtu >$net/mtu
`
