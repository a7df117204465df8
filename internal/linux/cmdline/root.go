package cmdline

import "strings"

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
