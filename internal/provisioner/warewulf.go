// Package provisioner holds what ibboot knows about particular provisioning
// systems. Everything else follows general rules.
package provisioner

import (
	"cmp"
	"net"
	"net/url"
	"path"
	"slices"
	"strings"
)

// warewulfRoutes are the directories in which Warewulf takes the rest of the
// path for a node's address.
var warewulfRoutes = []string{
	"provision", "ipxe", "grub", "efiboot", "kernel", "kmods", "container", "image", "initramfs",
	"system", "runtime", "overlay-system", "overlay-runtime",
}

// IsNodeURL reports whether u has the form in which Warewulf gives a node its
// files. Such a URL may be asked for any number of times, although it holds a key.
func IsNodeURL(u *url.URL) bool {
	if _, err := net.ParseMAC(path.Base(u.Path)); err != nil || !strings.HasPrefix(u.Scheme, "http") {
		return false
	}
	query := u.Query()
	return slices.Contains(warewulfRoutes, route(u)) || query.Has("stage") || query.Has("assetkey")
}

// SuffixMayEnrol reports whether asking for u with a suffix could enrol a node.
// Warewulf gives an address that it does not know, such as MAC.minisig, to the
// next node that waits to be discovered. Files on a web server have such names
// too. The answer for u tells them: by an ETag, which Warewulf never sends, or
// by a date on a script, which it generates.
func SuffixMayEnrol(u *url.URL, hasETag, hasDate bool) bool {
	return IsNodeURL(u) && !hasETag && (!hasDate || route(u) != "ipxe")
}

func route(u *url.URL) string { return path.Base(path.Dir(u.Path)) }

// AnswersOnlyIn reports whether a boot loader's folder is that of Warewulf's web
// server, which would take /grub/grub.cfg for the name of a new node.
func AnswersOnlyIn(folder *url.URL) bool {
	return strings.HasPrefix(folder.Scheme, "http") && folder.Path == "/efiboot/"
}

// HasOneGRUBConfig reports whether a boot loader's folder is Warewulf's, whose
// grub.cfg is meant for every build of GRUB, wherever that would look.
func HasOneGRUBConfig(folder *url.URL) bool { return path.Base(folder.Path) == "warewulf" }

// WarewulfImageURLs returns where the first of two stages would ask for the node's
// image, from its arguments wwinit.server, wwinit.uri and wwid. The releases differ,
// and each refuses the other's. Own is a URL that Warewulf has given this node, or
// nil. It supplies the node's asset key.
func WarewulfImageURLs(server, uri, wwid string, own *url.URL) []string {
	query := url.Values{"compress": {"gz"}}
	for _, name := range []string{"assetkey", "uuid"} {
		if own != nil && own.Query().Has(name) {
			query.Set(name, own.Query().Get(name))
		}
	}
	if server != "" && !strings.Contains(server, "/provision/") {
		return []string{server + "/image/" + url.PathEscape(wwid) + "?" + query.Encode()}
	}
	uri = cmp.Or(server, uri) + "?" + query.Encode()
	return []string{uri + "&stage=image", uri + "&stage=container"} // since 4.6, and before
}
