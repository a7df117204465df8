package cmdline

import "strings"

// UnpacksIntoTmpfs reports whether Linux, given this command line, unpacks its
// initrd into a tmpfs, which has a limit, rather than a ramfs.
func UnpacksIntoTmpfs(line string) bool {
	var root, types string
	for _, arg := range Kernel(line) {
		switch name, value := arg.Cut(); name {
		case "root":
			root = value
		case "rootfstype":
			types = value
		}
	}
	return root == "" && types == "" || strings.Contains(types, "tmpfs")
}
