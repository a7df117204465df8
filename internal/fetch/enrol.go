package fetch

import (
	"net"
	"path"
	"slices"
)

// nodeRoutes are the directories in which Warewulf takes the rest of the path
// for a node's address. It gives an address that it does not know, such as
// MAC.minisig, to the next node that waits to be discovered.
var nodeRoutes = []string{
	"provision", "ipxe", "grub", "efiboot", "kernel", "kmods", "container", "image", "initramfs",
	"system", "runtime", "overlay-system", "overlay-runtime",
}

// keyedOnPath reports whether the file's name is a node's address to its server,
// so that asking for the name with a suffix could enrol a node. Files on a web
// server have such names too. They are told by an ETag, which Warewulf never
// sends, or by a date on a script, which it generates.
func (l *location) keyedOnPath() bool {
	if _, isHTTP := l.source.(*httpSource); !isHTTP {
		return false
	}
	if _, err := net.ParseMAC(path.Base(l.url.Path)); err != nil {
		return false
	}
	route, query := path.Base(path.Dir(l.url.Path)), l.url.Query()
	if l.version.etag != "" || l.version.modified != "" && route == "ipxe" {
		return false
	}
	return slices.Contains(nodeRoutes, route) || query.Has("stage") || query.Has("assetkey")
}
