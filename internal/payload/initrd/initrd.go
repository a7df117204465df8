// Package initrd reads an initrd as Linux unpacks it: cpio archives one after
// another, each compressed or not, with zeros between them. It stops where Linux
// would, which is often sooner than gzip or cpio do.
package initrd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/internal/errs"
)

// A Member is a regular file or a symbolic link.
type Member struct {
	Name    string
	Size    int64
	Content io.Reader // holds until visit returns
}

// ErrNoArchive means that a file does not begin as an initrd does.
var ErrNoArchive = errors.New("it is neither a cpio archive nor a compressed one")

// An UnreadError reports data that Linux may well unpack, and Walk cannot.
type UnreadError struct{ Format string }

func (e *UnreadError) Error() string { return "ibboot does not unpack " + e.Format }

var errCutOff = errors.New("it is cut off")

// Walk calls visit for each member. Any error but ErrNoArchive, an *UnreadError,
// the context's and visit's own says how the file is damaged.
func Walk(ctx context.Context, file *io.SectionReader, visit func(Member) error) error {
	in := newCursor(ctx, file)
	if bytes.Count(in.peek(bufferSize), []byte{0}) == bufferSize {
		return ErrNoArchive // no tool pads so much, and the rest may be gigabytes
	}
	for start := int64(0); ; {
		in.reset(io.NewSectionReader(file, start, file.Size()-start), start)
		found, err := readMembers(in, visit)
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
		f, known := formats[string(in.peek(2))]
		switch {
		case !known && string(in.peek(5)) == "07070":
			return fmt.Errorf("the cpio archive at byte %d is not at a multiple of four", start)
		case !known && first:
			return ErrNoArchive
		case !known:
			return fmt.Errorf("the data at byte %d is no archive", start)
		case f.open == nil:
			return &UnreadError{f.name}
		}
		size, err := readStream(ctx, f, io.NewSectionReader(file, start, file.Size()-start), visit)
		switch {
		case errs.Has[*UnreadError](err), first && errors.Is(err, ErrNoArchive):
			return err
		case err != nil:
			return fmt.Errorf("the %s data at byte %d: %s", f.name, start, describe(err))
		}
		start += size
	}
}

func describe(err error) string {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutOff.Error()
	}
	return err.Error()
}

// readStream reads one compressed stream, and returns its length. Linux wants
// whole members in each.
func readStream(ctx context.Context, f format, packed *io.SectionReader, visit func(Member) error) (int64, error) {
	raw := newCursor(ctx, packed)
	plain, err := f.open(raw, packed)
	if err != nil {
		return 0, err
	}
	in := newCursor(ctx, plain)
	switch found, err := readMembers(in, visit); {
	case err != nil:
		return 0, err
	case in.atEnd():
		return raw.offset, in.err
	case !found:
		return 0, ErrNoArchive
	}
	return 0, errors.New("the archive in it is followed by other data")
}

// readMembers reads members and zeros, up to the end or to something else.
func readMembers(in *cursor, visit func(Member) error) (found bool, err error) {
	for in.skipZeros(); in.offset%4 == 0 && strings.HasPrefix(string(in.peek(2)), "07"); in.skipZeros() {
		if err := readMember(in, visit); err != nil {
			return found, err
		}
		found = true
	}
	return found, nil
}

func readMember(in *cursor, visit func(Member) error) error {
	const (
		headerSize, longestName    = 110, 4096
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
	var fields [3]int64
	for i, at := range []int{modeAt, sizeAt, nameSizeAt} {
		n, err := strconv.ParseUint(header[at:at+8], 16, 32)
		if err != nil {
			return errors.New("a member's header is not valid")
		}
		fields[i] = int64(n)
	}
	kind, size, nameSize := fields[0]&kinds, fields[1], fields[2]

	name, _, _ := strings.Cut(string(in.take(int(min(nameSize, longestName)))), "\x00")
	in.skip(max(nameSize-longestName, 0))
	in.skip(-in.offset & 3)
	content := &io.LimitedReader{R: in, N: size}
	if in.err == nil && nameSize <= longestName && (kind == regular || kind == link) {
		if err := visit(Member{name, size, content}); err != nil {
			return err
		}
	}
	in.skip(content.N)
	if errors.Is(in.err, errCutOff) {
		return fmt.Errorf("%w in %.80q", in.err, name)
	}
	return in.err
}
