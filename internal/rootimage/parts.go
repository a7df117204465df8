package rootimage

import (
	"fmt"
	"math"
	"strings"

	"github.com/ibboot/ibboot/internal/payload"
)

const (
	// mark is in the path of at least one file that is added with an image.
	mark   = "ibboot-root"
	folder = "/" + mark

	// A file in an initrd must be under 4 GiB. A larger image goes in parts, and
	// the initrd needs room for one of them twice while it joins them.
	largestFile, partSize = math.MaxUint32, 1 << 30
)

// IsAdded reports whether a part of an initrd shows that Parts has added an image.
func IsAdded(part payload.Initrd) bool { return strings.Contains(part.Path, mark) }

// Parts returns what to add to the initrd, so that it takes file for the image.
// It holds file, or slices of it.
func (i Image) Parts(file *payload.File) ([]payload.Initrd, error) {
	return i.deliver(i.URLs[0]).parts(file, largestFile, partSize)
}

func (d delivery) parts(file *payload.File, largestFile, partSize int64) (parts []payload.Initrd, err error) {
	partPath := func() string { return fmt.Sprintf("%s/part.%04d", folder, len(parts)) }
	switch size := file.Size(); {
	case size > largestFile:
		for offset := int64(0); offset < size; offset += partSize {
			slice, err := file.Slice(fmt.Sprint("part ", len(parts)), offset, min(partSize, size-offset))
			if err != nil {
				return nil, err
			}
			parts = append(parts, payload.Initrd{File: slice, Path: partPath(), Mode: 0o600, Mkdir: -1})
		}
	case d.file == "":
		parts = append(parts, payload.Initrd{File: file, Path: partPath(), Mode: 0o600, Mkdir: -1})
	default:
		parts = append(parts, payload.Initrd{File: file, Path: d.file, Mode: 0o600, Mkdir: -1})
	}
	// The scripts come last, so that an image which Linux could not unpack has none.
	scripts, err := payload.TextInitrds(d.files)
	return append(parts, scripts...), err
}

const header = "#!/bin/sh\n# From ibboot, which has put the root image into this initrd.\n"

// hook returns a dracut hook that runs ahead of the initrd's own. dracut has moved
// its hooks, and left a link behind for a while. So the hook goes to both places,
// and makes no folder, which would replace that link.
func hook(phase, text string) (scripts []payload.TextFile) {
	for _, hooks := range []string{"/lib/dracut/hooks/", "/var/lib/dracut/hooks/"} {
		scripts = append(scripts, payload.TextFile{Path: hooks + phase + "/10-" + mark + ".sh", Text: header + text, Mode: 0o755})
	}
	return scripts
}

// joinParts makes one file of an image that came in parts. If there is no room for
// that, it leaves nothing, and the initrd downloads the image itself.
func joinParts(file string) string {
	return `for ibboot_part in ` + folder + `/part.*; do
	[ ! -f $ibboot_part ] || { cat $ibboot_part >>` + file + ` && rm $ibboot_part; } || rm -f ` + file + ` ` + folder + `/part.*
done
`
}

// useLiveRoot changes dracut's variable, so the kernel's arguments stay as written.
// dracut would have brought the network up for the download, and the system may count on that.
func useLiveRoot(file string) string {
	return `if [ -s ` + file + ` ]; then
	root=live:` + file + `
	mkdir -p /etc/cmdline.d
	echo rd.neednet=1 >/etc/cmdline.d/ibboot-net.conf
fi
`
}

// curl returns a stand-in for curl. It tests each argument with isImage, and
// prints the image for one that calls give. It does so once, and frees the memory
// as it goes. Everything else is the real curl's.
func curl(isImage string) payload.TextFile {
	return payload.TextFile{Path: folder + "/bin/curl", Mode: 0o755, Mkdir: -1, Text: header + `PATH=${PATH#*` + folder + `/bin:}
give() {
	for part in ` + folder + `/part.*; do
		cat $part && rm $part || exit
	done
	exit 0
}
[ ! -f ` + folder + `/part.0000 ] || for arg; do
	` + isImage + `
done
exec curl "$@"
`}
}
