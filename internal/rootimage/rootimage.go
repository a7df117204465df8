// Package rootimage finds the root image that a kernel's command line tells its
// initrd to download.
package rootimage

import (
	"net/url"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/cmdline"
)

// An Image is a file that the initrd downloads, and keeps in memory.
type Image struct {
	// Argument is how the argument that names it begins, such as "root=live:".
	Argument string
	// URL is nil if the command line does not give one, for the reason in WhyNoURL.
	URL      *url.URL
	WhyNoURL string
}

// arguments are those that name a root image. Unless the row says why not, a URL follows.
var arguments = []Image{
	{Argument: "root=live:"},              // dracut, as OpenCHAMI and Grendel use it
	{Argument: "root=squash:"},            // MAAS
	{Argument: "imgurl="},                 // xCAT
	{Argument: "coreos.live.rootfs_url="}, // CoreOS
	{Argument: "fetch="},                  // Debian's live-boot
	{Argument: "root=wwinit", WhyNoURL: "Warewulf would take a request for it as the node's own"},
	{Argument: "root=luna", WhyNoURL: "Luna tells the node where it is only after the jump"},
}

// Find returns the images that a command line names. As in an initrd, the last
// argument of each name counts.
func Find(line string) (images []Image) {
	last := map[string]string{}
	for _, arg := range cmdline.Split(line) {
		name, _ := arg.Cut()
		last[name] = arg.Text
	}
	for _, image := range arguments {
		name, _, _ := strings.Cut(image.Argument, "=")
		value, named := strings.CutPrefix(last[name], image.Argument)
		if !named || image.WhyNoURL == "" && !strings.Contains(value, "://") { // a disk, or a file in the initrd
			continue
		}
		if image.WhyNoURL == "" {
			if u, err := url.Parse(value); err == nil && u.Host != "" && slices.Contains([]string{"http", "https", "tftp"}, u.Scheme) {
				image.URL = u
			} else {
				image.WhyNoURL = "it has no HTTP or TFTP URL"
			}
		}
		images = append(images, image)
	}
	return images
}
