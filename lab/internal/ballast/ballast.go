// Package ballast makes initrds of any size, as they are read.
package ballast

import (
	"crypto/md5"
	"encoding/hex"
	"fmt"
	"io"
	"iter"
	"strings"
	"sync"

	"github.com/ibboot/ibboot/lab/fixture"
)

// Initrd returns a cpio archive, followed by one with size bytes under /ballast.
func Initrd(first string, size int64) *io.SectionReader {
	var archive concatenation
	archive.addText(first)
	archive.addHeader("ballast", 0o40755, 0)
	for name, content := range files(size) {
		archive.addHeader("ballast/"+name, 0o100644, content.Size())
		archive.add(content)
	}
	archive.addHeader("TRAILER!!!", 0, 0)
	return io.NewSectionReader(&archive, 0, archive.size)
}

// Hashes returns what a second kernel must report for a ballast of that size.
func Hashes(t fixture.T, size int64) map[string]string {
	sums := map[string]string{}
	for name, content := range files(size) {
		h := md5.New()
		_, err := io.Copy(h, content)
		fixture.Check(t, err)
		sums[name] = hex.EncodeToString(h.Sum(nil))
	}
	return sums
}

// files splits a ballast up, since a file in a cpio archive must be under 4 GiB.
func files(size int64) iter.Seq2[string, *io.SectionReader] {
	const each = 1 << 30
	return func(yield func(string, *io.SectionReader) bool) {
		for at := int64(0); at < size; at += each {
			if !yield(fmt.Sprint(at/each), io.NewSectionReader(endlessNoise{}, at, min(size-at, each))) {
				return
			}
		}
	}
}

// endlessNoise repeats after an odd number of bytes, so that no two pages within
// 64 GiB are the same.
type endlessNoise struct{}

var noisePeriod = sync.OnceValue(func() string { return fixture.Noise(16<<20 + 1) })

func (endlessNoise) ReadAt(p []byte, offset int64) (n int, err error) {
	for period := noisePeriod(); n < len(p); {
		n += copy(p[n:], period[(offset+int64(n))%int64(len(period)):])
	}
	return n, nil
}

// A concatenation is a cpio archive that is read from its parts.
type concatenation struct {
	parts []*io.SectionReader
	size  int64
}

func (c *concatenation) add(part *io.SectionReader) {
	c.parts, c.size = append(c.parts, part), c.size+part.Size()
}

// addText also pads the archive to a multiple of four bytes.
func (c *concatenation) addText(text string) {
	text += strings.Repeat("\x00", -(int(c.size)+len(text))&3)
	c.add(io.NewSectionReader(strings.NewReader(text), 0, int64(len(text))))
}

func (c *concatenation) addHeader(name string, mode int, size int64) {
	c.addText("")
	c.addText(fmt.Sprintf("070701%08x%08x%016x%08x%08x%08x%032x%08x%08x%s\x00", 0, mode, 0, 1, 0, size, 0, len(name)+1, 0, name))
}

func (c *concatenation) ReadAt(p []byte, offset int64) (n int, err error) {
	for _, part := range c.parts {
		if want := min(int64(len(p)-n), part.Size()-offset); want > 0 {
			if _, err := part.ReadAt(p[n:][:want], offset); err != nil {
				return n, err
			}
			n += int(want)
		}
		offset = max(offset-part.Size(), 0)
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}
