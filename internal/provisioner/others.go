package provisioner

import (
	"net/url"
	"path"
	"regexp"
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

var grendelFile = regexp.MustCompile(`^/boot/[^/]{32,}/file/`)

// WithoutToken returns u less the token that Grendel draws for each boot of a node.
func WithoutToken(u *url.URL) *url.URL {
	bare := *u
	if token := grendelFile.FindString(u.Path); token != "" {
		bare.Path, bare.RawPath = "/boot/file/"+u.Path[len(token):], ""
	}
	return &bare
}

// NeedsTPMReset reports whether a kernel comes from Confluent. Its diskless nodes seal
// their key to PCR 15 and then extend that, so only a reset lets them unseal it again.
func NeedsTPMReset(kernel *url.URL) bool {
	return kernel != nil && strings.HasPrefix(kernel.Path, "/confluent-public/")
}

// KernelMeansDisk reports whether a GRUB config that names this kernel wants the
// local disk. Ironic names syslinux's chain loader, which GRUB cannot start.
func KernelMeansDisk(name string) bool { return path.Base(name) == "chain.c32" }
