package cmdline

import (
	"regexp"
	"strings"
)

// UnpacksIntoTmpfs reports whether Linux, given this command line, unpacks its
// initrd into a tmpfs, which may take half of the memory. A ramfs has no limit, and
// recent kernels let initramfs_options set another.
func UnpacksIntoTmpfs(line string) bool {
	var root, types string
	for _, arg := range Kernel(line) {
		switch name, value := arg.Cut(); name {
		case "root":
			root = value
		case "rootfstype":
			types = value
		case "initramfs_options":
			if strings.Contains(value, "size=") || strings.Contains(value, "nr_blocks=") {
				return false
			}
		}
	}
	return root == "" && types == "" || strings.Contains(types, "tmpfs")
}

// diskRoot matches the ways in which Linux and dracut name a block device.
var diskRoot = regexp.MustCompile(`^(block:|live:)?(/dev/|(PART|CD)?(UUID|LABEL)=|ZFS=|zfs:|gpt-auto|fstab$|dissect|\d+:\d+$|(0x)?[0-9a-f]{3,4}$)`)

// HasRootOnDisk reports whether the last root= names a local device.
func HasRootOnDisk(line string) (onDisk bool) {
	for _, arg := range Kernel(line) {
		if name, value := arg.Cut(); name == "root" {
			onDisk = diskRoot.MatchString(value) && value != "/dev/nfs" && !strings.HasPrefix(value, "/dev/ram")
		}
	}
	return onDisk
}
