package image

import (
	"bytes"
	"io"
)

// Marker is the first file of every image. The builder leaves that one member
// uncompressed, so finding it takes no decoder.
const Marker = ".ibboot-loader-image"

// reach covers a compressed stream's header and one cpio header.
const reach = 256

// HasMarker reports whether initrd begins with an ibboot image. A server may hand
// one to ibboot, just as it did to the firmware.
func HasMarker(initrd io.ReaderAt) bool {
	head := make([]byte, reach)
	if _, err := initrd.ReadAt(head, 0); err != nil {
		return false
	}
	return bytes.Contains(head, []byte(Marker+"\x00"))
}
