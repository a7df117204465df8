package initrd

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/unpack"
)

// Survey follows a file's framing, and unpacks nothing. It returns an estimate of
// the content's size, and ErrCutOff if the file ends inside an archive or a stream.
// It stops with no error at whatever it cannot follow, such as gzip or a file system.
func Survey(ctx context.Context, file *io.SectionReader) (unpacked int64, err error) {
	if file, err = withoutBootconfig(file); err != nil || isBlank(ctx, file) {
		return 0, err
	}
	in := newSeekingCursor(ctx, file)
	in.skipZeroRuns(1)
	mayBeAnything := in.left() < headerSize
	walker := Walker{Visit: func(m Member) error {
		unpacked += pages(m.Size)
		return nil
	}}
	for !in.atEnd() {
		start, name := in.offset, "cpio"
		_, err := walker.readMembers(in)
		if err == nil && !in.atEnd() {
			format, _ := unpack.ByMagic(in.peek(2))
			start, name = in.offset, format.Name
			if name == unpack.Gzip.Name {
				size, err := gzipSize(file, in.left())
				return unpacked + size, err
			}
			if framings[name] == nil {
				return unpacked + in.left(), nil
			}
			unpacked += framings[name](in).unpacked
			err = in.err
		}
		if errors.Is(err, ErrCutOff) && !mayBeAnything {
			return unpacked, fmt.Errorf("the %s data at byte %d: %w", name, start, err)
		} else if err != nil {
			break
		}
	}
	return unpacked, context.Cause(ctx)
}

// gzipSize guesses from the last four bytes of a file that ends in so many packed
// ones. They hold the low 32 bits of the last stream's size.
func gzipSize(file *io.SectionReader, packed int64) (int64, error) {
	const mayWrap = 512 << 20
	var low [4]byte
	if packed < int64(len(low)) {
		return packed, nil
	}
	_, err := file.ReadAt(low[:], file.Size()-4)
	size := int64(binary.LittleEndian.Uint32(low[:]))
	for packed > mayWrap && size < packed-packed/100 {
		size += 1 << 32
	}
	return max(size, packed), err
}

// pages returns the least that a member takes up in a tmpfs, where a short link takes nothing.
func pages(size int64) int64 {
	const page, shortLink = 4096, 128
	if size <= shortLink {
		return 0
	}
	return (size + page - 1) / page * page
}

// Overflow returns a size above limit if the parts are sure to unpack to that much,
// and otherwise zero. It unpacks them only if a survey suggests that they do.
func Overflow(ctx context.Context, parts []payload.Initrd, limit int64) (int64, error) {
	var estimate int64
	for _, part := range parts {
		size := pages(part.File.Size())
		if part.Path == "" {
			unpacked, err := Survey(ctx, part.File.Reader())
			if err != nil && !errors.Is(err, ErrCutOff) {
				return 0, err
			}
			size = max(size, unpacked)
		}
		estimate += size
	}
	if estimate <= limit {
		return 0, nil
	}

	var total int64
	sizes := map[string]int64{}
	count := func(m Member) error {
		// A later file replaces one of its name, and hard links share their content.
		key := m.inode
		if key == "" {
			key = path.Clean("/" + m.Name)
		}
		if total += pages(m.Size) - sizes[key]; total > limit {
			return errFull
		}
		if sizes[key] = pages(m.Size); sizes[key] == 0 {
			delete(sizes, key) // so the limit bounds this map too
		}
		return nil
	}
	for _, part := range parts {
		var err error
		before := total
		if part.Path != "" {
			err = count(Member{Name: part.Path, Size: part.File.Size()})
		} else {
			err = Walk(ctx, part.File.Reader(), count)
		}
		// What cannot be unpacked here is no smaller for Linux, which keeps a ramdisk as a file.
		if errs.Has[*UnreadError](err) || errors.Is(err, ErrNoArchive) {
			total = max(total, before+part.File.Size())
		}
		if total > limit {
			return total, nil
		}
	}
	return 0, context.Cause(ctx)
}

var errFull = errors.New("the limit is passed")
