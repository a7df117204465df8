// Package marker lets ibboot recognise its own image, which a server may hand
// to it just as it did to the firmware before it.
package marker

import (
	"bytes"
	"io"
)

// Name is the first file of every image. The builder leaves that one member
// uncompressed, so finding it takes no decoder.
const Name = ".ibboot-loader-image"

// reach covers a compressed stream's header and one cpio header.
const reach = 256

// Found reports whether initrd begins with an ibboot image.
func Found(initrd io.ReaderAt) bool {
	head := make([]byte, reach)
	if _, err := initrd.ReadAt(head, 0); err != nil {
		return false
	}
	return bytes.Contains(head, []byte(Name+"\x00"))
}
