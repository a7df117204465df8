package initramfs

import (
	"bytes"
	"fmt"
	"math"
	"path"

	"github.com/u-root/u-root/pkg/cpio"

	"github.com/ibboot/ibboot/internal/image"
)

// archive is a file tree in the order of writing. It has no dates or owners.
type archive struct {
	parts []*part
	kinds map[string]uint64 // each path's file type
}

type part struct {
	Part
	records []cpio.Record
	linked  bool // the part is mostly linked programs, which the x86 filter helps
}

// begin starts the part that takes what is added from now on.
func (a *archive) begin(name string) *part {
	p := &part{Part: Part{Name: name}}
	a.parts = append(a.parts, p)
	return p
}

// add appends a record, after any of its directories that are not there yet.
func (a *archive) add(r cpio.Record) error {
	kind := r.Mode & cpio.S_IFMT
	if a.kinds == nil {
		a.kinds = map[string]uint64{".": cpio.S_IFDIR, image.Marker: cpio.S_IFREG}
	}
	if earlier, taken := a.kinds[r.Name]; taken {
		if earlier == cpio.S_IFDIR && kind == cpio.S_IFDIR {
			return nil
		}
		return fmt.Errorf("the image already has /%s", r.Name)
	}
	if err := a.mkdir(path.Dir(r.Name)); err != nil {
		return err
	}
	a.kinds[r.Name] = kind
	p := a.parts[len(a.parts)-1]
	p.records = append(p.records, r)
	if kind == cpio.S_IFREG {
		p.Files = append(p.Files, Member{"/" + r.Name, int64(r.FileSize)})
		p.Size += int64(r.FileSize)
	}
	return nil
}

// maxFileSize is the most that a cpio header can say.
const maxFileSize = math.MaxUint32

func (a *archive) file(name string, content []byte, mode uint64) error {
	return a.add(cpio.StaticRecord(content, cpio.Info{Name: name, Mode: cpio.S_IFREG | mode}))
}

func (a *archive) mkdir(name string) error { return a.add(cpio.Directory(name, 0o755)) }

func (a *archive) link(name, target string) error { return a.add(cpio.Symlink(name, target)) }

// encode returns the part as cpio members. Only the last part ends the archive.
func (p *part) encode(last bool) ([]byte, error) {
	var out bytes.Buffer
	out.Grow(int(p.Size) + 256*len(p.records))
	w := cpio.Newc.Writer(&out)
	err := cpio.WriteRecords(w, p.records)
	if err == nil && last {
		err = cpio.WriteTrailer(w)
	}
	return out.Bytes(), err
}

func markerMember(build string) ([]byte, error) {
	p := part{records: []cpio.Record{cpio.StaticFile(image.Marker, build+"\n", 0o444)}}
	return p.encode(false)
}
