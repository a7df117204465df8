package swarm

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
)

// archive returns a cpio archive of a host name between two files of noise, which
// have size bytes together. The size is a multiple of 8.
func archive(size int64, seed byte, hostname string) io.Reader {
	var parts []io.Reader
	add := func(name string, size int64, content io.Reader) {
		header := fmt.Sprintf("070701%08x%08x%032x%08x%032x%08x%08x%s\x00", 0, 0o100644, 1<<32, size, 0, len(name)+1, 0, name)
		parts = append(parts, strings.NewReader(header+strings.Repeat("\x00", -len(header)&3)), io.LimitReader(content, size))
	}
	noise := rand.NewChaCha8([32]byte{seed})
	add("a", size/2, noise)
	add("hostname", 4, strings.NewReader(hostname))
	add("b", size/2, noise)
	add("TRAILER!!!", 0, noise)
	return io.MultiReader(parts...)
}

// packed returns content as one gzip member, so that it has a proof. Its blocks
// are stored, and its size thus depends on nothing but the content's.
func packed(content io.Reader) io.Reader {
	r, w := io.Pipe()
	go func() {
		z, err := gzip.NewWriterLevel(w, gzip.NoCompression)
		if err == nil {
			_, err = io.Copy(z, content)
			err = errors.Join(err, z.Close())
		}
		w.CloseWithError(err)
	}()
	return r
}

// image returns an initrd of a little more than size bytes, in Warewulf's form.
func image(size int64, seed byte) io.Reader { return packed(archive(size, seed, "n001")) }
