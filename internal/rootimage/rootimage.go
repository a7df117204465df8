// Package rootimage knows the root images that a kernel's command line tells its
// initrd to download, and how to give one to that initrd in the download's place.
package rootimage

import (
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/cmdline"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/provisioner"
)

// An Image is a file that the initrd downloads, and keeps in memory.
type Image struct {
	// Argument is how the argument that names it begins, such as "root=live:".
	Argument string
	// URLs are where it may be: the first that its server does not refuse. With
	// none, WhyNoURL gives the reason.
	URLs     []*url.URL
	WhyNoURL string

	deliver func(u *url.URL) delivery // nil if ibboot cannot pass it on
}

// A row is one way to name a root image.
type row struct {
	argument string
	// locate returns the image's URLs. Nil means that the argument's value is one.
	locate  func(args map[string]string, entry payload.Entry) ([]*url.URL, string)
	deliver func(u *url.URL) delivery
}

var table = []row{
	{argument: "root=live:", deliver: toLiveRoot}, // dracut, as OpenCHAMI and Grendel use it
	{argument: "root=wwinit", locate: locateWarewulf, deliver: toWarewulf},
	{argument: "imgurl=", deliver: toXCAT},
	{argument: "coreos.live.rootfs_url=", deliver: toCoreOS},
	{argument: "root=squash:"}, // MAAS
	{argument: "fetch="},       // Debian's live-boot
	{argument: "root=luna", locate: func(map[string]string, payload.Entry) ([]*url.URL, string) {
		return nil, "Luna tells the node where it is only after the jump"
	}},
}

// Find returns the images that an entry's command line names. As in an initrd,
// the last argument of each name counts.
func Find(entry payload.Entry) (images []Image) {
	args := map[string]string{}
	for _, arg := range cmdline.Split(entry.Cmdline) {
		name, value := arg.Cut()
		args[name] = value
	}
	for _, r := range table {
		name, prefix, _ := strings.Cut(r.argument, "=")
		value, named := strings.CutPrefix(args[name], prefix)
		image := Image{Argument: r.argument, deliver: r.deliver}
		switch {
		case !named:
			continue
		case r.locate != nil:
			image.URLs, image.WhyNoURL = r.locate(args, entry)
		case !strings.Contains(value, "://"): // a disk, or a file in the initrd
			continue
		default:
			image.URLs, image.WhyNoURL = parse(value)
		}
		images = append(images, image)
	}
	return images
}

func parse(rawURLs ...string) (urls []*url.URL, whyNot string) {
	for _, raw := range rawURLs {
		u, err := url.Parse(raw)
		if err != nil || u.Host == "" || !slices.Contains([]string{"http", "https", "tftp"}, u.Scheme) {
			return nil, "it has no HTTP or TFTP URL"
		}
		urls = append(urls, u)
	}
	return urls, ""
}

func locateWarewulf(args map[string]string, entry payload.Entry) ([]*url.URL, string) {
	var own *url.URL
	for _, f := range entry.Files() {
		if f != nil && f.URL != nil && provisioner.IsNodeURL(f.URL) {
			own = f.URL
		}
	}
	return parse(provisioner.WarewulfImageURLs(args["wwinit.server"], args["wwinit.uri"], args["wwid"], own)...)
}

// CanPassOn reports whether the initrd can be made to take the image from ibboot.
func (i Image) CanPassOn() bool {
	return i.deliver != nil && len(i.URLs) > 0 && i.deliver(i.URLs[0]).files != nil
}

// A delivery is how one kind of initrd comes to use an image that is already there.
type delivery struct {
	// file is where the initrd wants the image whole. Without it, the image stays
	// in parts, which the stand-in for curl prints.
	file  string
	files []payload.TextFile
}

// Linux reads a live root's kind from its name.
func toLiveRoot(u *url.URL) delivery {
	file := folder + "/root.img"
	if strings.EqualFold(path.Ext(u.Path), ".iso") {
		file = folder + "/root.iso"
	}
	return delivery{file, hook("cmdline", joinParts(file)+useLiveRoot(file))}
}

var xcatName = regexp.MustCompile(`^rootimg[\w.-]*$`)

// xCAT downloads nothing if the file is in /, and still checks its digest.
func toXCAT(u *url.URL) delivery {
	name := path.Base(u.Path)
	if !xcatName.MatchString(name) || u.RawQuery != "" || u.Fragment != "" { // xCAT would make those part of the name
		return delivery{}
	}
	return delivery{"/" + name, hook("cmdline", joinParts("/"+name))}
}

// Warewulf pipes each of its stages from curl. Only the image's is answered here,
// since the overlays hold the node's secrets.
func toWarewulf(*url.URL) delivery {
	const isImage = `case $arg in stage=image | *"&stage=container&"*) give ;; esac
	case ${arg%/*} in *://*/image) give ;; esac`
	return delivery{files: append(hook("pre-mount", "PATH="+folder+"/bin:$PATH\n"), curl(isImage))}
}

// CoreOS would take the image as one more initrd, but would then skip its hash.
// Through curl, the image meets that check.
func toCoreOS(*url.URL) delivery {
	const isImage = `case $arg in --head) exit 0 ;; *://*) give ;; esac`
	return delivery{files: []payload.TextFile{curl(isImage), {
		Path: "/etc/systemd/system/coreos-livepxe-rootfs.service.d/" + mark + ".conf", Mkdir: 1,
		Text: "[Service]\nEnvironment=PATH=" + folder + "/bin:/usr/sbin:/usr/bin\n",
	}}}
}
