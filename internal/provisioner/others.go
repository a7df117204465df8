package provisioner

import (
	"net/url"
	"path"
	"strings"
)

// UserClasses returns the DHCP user classes that xCAT, Grendel, Tinkerbell and
// Pixiecore give their scripts to.
func UserClasses() []string { return []string{"xNBA", "grendel", "Tinkerbell", "pixiecore"} }

// IsXCATLink reports whether u is the link to GRUB that xCAT makes for one node.
// xCAT deletes it for "nodeset boot", and the firmware then goes on to the disk.
func IsXCATLink(u *url.URL) bool {
	folder, name := path.Split(path.Clean(u.Path))
	return u.Scheme == "tftp" && folder == "/boot/grub2/" && strings.HasPrefix(name, "grub2-")
}

// KernelMeansDisk reports whether a GRUB config that names this kernel wants the
// local disk. Ironic names syslinux's chain loader, which GRUB cannot start.
func KernelMeansDisk(name string) bool { return path.Base(name) == "chain.c32" }
