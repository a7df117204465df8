package image

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"io/fs"
	"regexp"
)

// Marker is the first file of every image. The builder leaves that one member
// uncompressed, so finding it takes no decoder. It holds the image's build id.
const Marker = ".ibboot-loader-image"

// reach covers a compressed stream's header and the marker's member.
const reach = 256

// BuildID returns the id of an image whose parts have these digests. So it
// changes with the program, the modules, the settings and any added file.
func BuildID(digests [][sha256.Size]byte) string {
	var all []byte
	for _, digest := range digests {
		all = append(all, digest[:]...)
	}
	sum := sha256.Sum256(all)
	return hex.EncodeToString(sum[:6])
}

var buildID = regexp.MustCompile(`^[0-9a-f]{12}\n`)

func parseBuild(content []byte) string { return string(bytes.TrimSpace(buildID.Find(content))) }

// Build returns the build id of the image that is unpacked at root, or "".
func Build(root fs.FS) string {
	content, err := fs.ReadFile(root, Marker)
	if err != nil { // ibboot runs outside an image
		return ""
	}
	return parseBuild(content)
}

// Identify reports whether initrd begins with an ibboot image, and returns its
// build id. A server may hand one to ibboot, just as it did to the firmware.
func Identify(initrd io.ReaderAt) (build string, isImage bool) {
	head := make([]byte, reach)
	if _, err := initrd.ReadAt(head, 0); err != nil {
		return "", false
	}
	_, rest, isImage := bytes.Cut(head, []byte(Marker+"\x00"))
	return parseBuild(bytes.TrimLeft(rest, "\x00")), isImage
}
