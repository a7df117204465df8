// Package initrd reads an initrd as Linux unpacks it: cpio archives one after
// another, each compressed or not, with zeros between them. It stops where Linux
// would, which is often sooner than gzip or cpio do.
package initrd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/text"
	"github.com/ibboot/ibboot/internal/unpack"
)

// A Member is a regular file or a symbolic link.
type Member struct {
	Name    string
	Size    int64
	Content io.Reader // holds until visit returns
	IsLink  bool

	inode string // the same for all names of a file that has several, and otherwise empty
}

// ErrNoArchive means that a file does not begin as an initrd does.
var ErrNoArchive = errors.New("it is neither a cpio archive nor a compressed one")

// An UnreadError reports data that Linux may well unpack, and Walk cannot.
type UnreadError struct{ Format string }

func (e *UnreadError) Error() string { return "ibboot does not unpack " + e.Format }

// ErrCutOff means that a file ends too soon.
var ErrCutOff = errors.New("it is cut off")

// Walk calls visit for each member. Any error but ErrNoArchive, an *UnreadError,
// the context's and visit's own says how the file is damaged.
func Walk(ctx context.Context, file *io.SectionReader, visit func(Member) error) error {
	return (&Walker{Visit: visit, Left: math.MaxInt64}).Walk(ctx, file)
}

// ErrLimit means that a Walker has unpacked as much as it may.
var ErrLimit = errors.New("the limit on unpacking is reached")

// A Walker is Walk with a limit, which notes how an archive ends.
type Walker struct {
	Visit func(Member) error
	// Left is how many more bytes may be unpacked.
	Left int64
	// Open means that the latest member was no trailer. Linux needs none, but every
	// tool writes one, so the archive has lost its end.
	Open bool
}

// A limitedReader charges what it reads to a Walker.
type limitedReader struct {
	io.Reader
	walker *Walker
}

func (r limitedReader) Read(p []byte) (int, error) {
	if r.walker.Left < 0 {
		return 0, ErrLimit
	}
	n, err := r.Reader.Read(p)
	r.walker.Left -= int64(n)
	return n, err
}

// Walk is as the function of that name. It may also return ErrLimit.
func (w *Walker) Walk(ctx context.Context, file *io.SectionReader) error {
	file, err := withoutBootconfig(file)
	if err != nil {
		return err
	}
	if isBlank(ctx, file) {
		return ErrNoArchive
	}
	in := newCursor(ctx, file)
	for start := int64(0); ; {
		in.reset(io.NewSectionReader(file, start, file.Size()-start), start)
		found, err := w.readMembers(in)
		switch {
		case err != nil:
			return fmt.Errorf("the cpio archive at byte %d: %w", start, err)
		case in.atEnd():
			return in.err
		case found && in.offset%4 != 0:
			return fmt.Errorf("the data at byte %d follows a cpio archive, but is not at a multiple of four", in.offset)
		}
		first := start == 0 && !found
		start = in.offset
		f, known := unpack.ByMagic(in.peek(2))
		switch {
		case string(in.peek(2)) == "\x04\x22":
			return fmt.Errorf("the lz4 data at byte %d: it was made without lz4 -l, whose format is the only one that Linux reads", start)
		case !known && string(in.peek(5)) == "07070":
			return fmt.Errorf("the cpio archive at byte %d is not at a multiple of four", start)
		case !known && first:
			return ErrNoArchive
		case !known:
			return fmt.Errorf("the data at byte %d is no archive", start)
		case f.Stream == nil:
			return &UnreadError{f.Name}
		}
		size, err := w.readStream(ctx, f, io.NewSectionReader(file, start, file.Size()-start))
		switch {
		case errs.Has[*UnreadError](err), errors.Is(err, ErrLimit), first && errors.Is(err, ErrNoArchive):
			return err
		case errors.Is(err, io.ErrUnexpectedEOF):
			return fmt.Errorf("the %s data at byte %d: %s", f.Name, start, ErrCutOff.Error())
		case errors.Is(err, ErrNoArchive): // of a later stream, so the file is an archive all the same
			return fmt.Errorf("the %s data at byte %d: %s", f.Name, start, err.Error())
		case err != nil:
			return fmt.Errorf("the %s data at byte %d: %w", f.Name, start, err)
		}
		start += size
	}
}

// isBlank reports whether a file starts with more zeros than any tool pads with.
// The rest may be gigabytes.
func isBlank(ctx context.Context, file *io.SectionReader) bool {
	return bytes.Count(newCursor(ctx, io.NewSectionReader(file, 0, bufferSize)).peek(bufferSize), []byte{0}) == bufferSize
}

// readStream reads one compressed stream, and returns its length. Linux wants
// whole members in each.
func (w *Walker) readStream(ctx context.Context, f unpack.Format, packed *io.SectionReader) (int64, error) {
	raw, plain, err := openStream(ctx, f, packed)
	if err != nil {
		return 0, err
	}
	in := newCursor(ctx, limitedReader{plain, w})
	switch found, err := w.readMembers(in); {
	case err != nil:
		return 0, err
	case in.atEnd():
		return raw.offset, in.err
	case !found:
		return 0, ErrNoArchive
	}
	return 0, errors.New("the archive in it is followed by other data")
}

// openStream returns the content of the stream at the start of packed. Once that
// has been read, raw stands just after the stream.
func openStream(ctx context.Context, f unpack.Format, packed *io.SectionReader) (raw *cursor, plain io.Reader, err error) {
	if framings[f.Name] == nil {
		raw = newCursor(ctx, packed)
		plain, err = f.Stream(raw)
		return raw, plain, err
	}
	// The other decoders do not say where a stream ends, so they are given exactly one.
	raw = newSeekingCursor(ctx, packed)
	s := framings[f.Name](raw)
	if err := cmp.Or(raw.err, s.obstacle); err != nil {
		return nil, nil, err
	}
	if s.window > unpack.LargestWindow || payload.CheckMemory("the window", int64(s.window)) != nil {
		return nil, nil, &UnreadError{fmt.Sprintf("%s with a window of %s", f.Name, text.Size(int64(s.window)))}
	}
	return raw, f.Reader(io.NewSectionReader(packed, 0, raw.offset)), nil
}

// readMembers reads members and zeros, up to the end or to something else.
func (w *Walker) readMembers(in *cursor) (found bool, err error) {
	for in.skipZeroRuns(1); in.offset%4 == 0 && strings.HasPrefix(string(in.peek(2)), "07"); in.skipZeroRuns(1) {
		if err := w.readMember(in); err != nil {
			return found, err
		}
		found = true
	}
	return found, nil
}

// headerSize is that of a member's header in cpio's newc format.
const headerSize = 110

func (w *Walker) readMember(in *cursor) error {
	const (
		longestName                = 4096
		inodeAt, linksAt, deviceAt = 6, 38, 62
		modeAt, sizeAt, nameSizeAt = 14, 54, 94
		kinds, regular, link       = 0o170000, 0o100000, 0o120000
	)
	header := string(in.take(headerSize))
	switch {
	case in.err != nil:
		return in.err
	case header[:6] == "070707":
		return errors.New("it is in cpio's old format, and Linux reads only newc")
	case header[:6] != "070701" && header[:6] != "070702":
		return errors.New("a member's header is not valid")
	}
	var fields [4]int64
	for i, at := range []int{modeAt, sizeAt, nameSizeAt, linksAt} {
		n, err := strconv.ParseUint(header[at:at+8], 16, 32)
		if err != nil {
			return errors.New("a member's header is not valid")
		}
		fields[i] = int64(n)
	}
	kind, size, nameSize := fields[0]&kinds, fields[1], fields[2]

	name, _, _ := strings.Cut(string(in.take(int(min(nameSize, longestName)))), "\x00")
	w.Open = name != "TRAILER!!!"
	in.skip(max(nameSize-longestName, 0))
	if size > 0 { // the last member needs no padding
		in.skip(-in.offset & 3)
	}
	content := &io.LimitedReader{R: in, N: size}
	if in.err == nil && nameSize <= longestName && (kind == regular || kind == link) {
		m := Member{Name: name, Size: size, Content: content, IsLink: kind == link}
		if fields[3] > 1 {
			m.inode = header[inodeAt:modeAt] + header[deviceAt:deviceAt+16]
		}
		if err := w.Visit(m); err != nil {
			return err
		}
	}
	in.skip(content.N)
	if errors.Is(in.err, ErrCutOff) {
		return fmt.Errorf("%w in %.80q", in.err, name)
	}
	return in.err
}
