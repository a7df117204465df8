package initrd

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/klauspost/compress/zstd"

	"github.com/ibboot/ibboot/internal/unpack"
)

// A stream is what the framing of compressed data shows, with no unpacking.
type stream struct {
	unpacked int64  // an estimate
	window   uint64 // that a decoder needs
	obstacle error  // why Linux or Walk cannot unpack it
}

// framings move a cursor from the start of a stream to its end. They leave any
// error in the cursor. The formats that are not here show no end until they are unpacked.
var framings = map[string]func(*cursor) stream{"zstd": skipZstd, "xz": skipXZ, "lz4": skipLZ4, "lzo": skipLZO}

var errFraming = errors.New("its framing is not valid")

// skipZstd follows a frame's block headers (RFC 8878).
func skipZstd(raw *cursor) (s stream) {
	const repeated, compressed, reserved, largestBlock = 1, 2, 3, 128 << 10
	var frame zstd.Header
	raw.fail(frame.Decode(raw.peek(zstd.HeaderMaxSize)))
	if s.window = frame.WindowSize; frame.SingleSegment {
		s.window = frame.FrameContentSize
	}
	raw.skip(int64(frame.HeaderSize))
	for last := false; !last && raw.err == nil; {
		raw.skipZeroRuns(3) // empty blocks, or the unwritten rest of a file
		header := binary.LittleEndian.Uint32(append(raw.take(3), 0))
		kind, size, plain := header>>1&3, int64(header>>3), int64(header>>3)
		switch {
		case kind == reserved || size > largestBlock:
			raw.fail(errFraming)
		case kind == repeated:
			size = 1
		case kind == compressed:
			plain = largestBlock
		}
		raw.skip(size)
		s.unpacked, last = s.unpacked+plain, header&1 != 0
	}
	if frame.HasCheckSum {
		raw.skip(4)
	}
	if frame.HasFCS {
		s.unpacked = int64(min(frame.FrameContentSize, uint64(s.unpacked)))
	}
	return s
}

// skipXZ follows a stream's blocks and its index.
func skipXZ(raw *cursor) (s stream) {
	const headerSize, footerSize, crcSize, checkCRC32 = 12, 12, 4, 1
	start, header := raw.offset, raw.take(headerSize)
	if string(header[:6]) != "\xfd7zXZ\x00" {
		raw.fail(errFraming)
	}
	var checkSize int64
	if check := header[7] & 0xf; check > 0 {
		checkSize = crcSize << ((check - 1) / 3)
	}
	for raw.err == nil {
		words := raw.take(1)[0]
		if words == 0 { // the index begins
			break
		}
		s.skipXZBlock(raw, raw.offset+4*int64(words)+3)
		raw.skip((start-raw.offset)&3 + checkSize)
	}
	for records := raw.varint(); records > 0 && raw.err == nil; records-- {
		raw.varint()
		raw.varint()
	}
	raw.skip((start-raw.offset)&3 + crcSize + footerSize)
	if header[7] > checkCRC32 {
		s.obstacle = errors.New("it was made without xz --check=crc32, and Linux knows no other checksum")
	}
	return s
}

func (s *stream) skipXZBlock(raw *cursor, headerEnd int64) {
	const moreFilters, hasPackedSize, hasPlainSize = 0x03, 0x40, 0x80
	flags := raw.take(1)[0]
	for _, flag := range []byte{hasPackedSize, hasPlainSize} {
		if flags&flag != 0 {
			raw.varint()
		}
	}
	if flags&moreFilters != 0 {
		s.obstacle = &UnreadError{"xz with a filter for machine code"}
	} else {
		code := raw.take(3)[2] & 0x3f // after the filter's id and its length
		s.window = max(s.window, uint64(2|code&1)<<(code/2+11))
	}
	raw.skip(max(headerEnd-raw.offset, 0))

	// An LZMA2 chunk starts with a byte that says which fields follow.
	const lastStored, compressed, hasProperties = 2, 0x80, 0xc0
	length := func() int64 { return int64(binary.BigEndian.Uint16(raw.take(2))) + 1 }
	for control := raw.take(1)[0]; control != 0 && raw.err == nil; control = raw.take(1)[0] {
		plain := length()
		size := plain
		if control >= compressed {
			plain, size = plain+int64(control&0x1f)<<16, length()
		} else if control > lastStored {
			raw.fail(errFraming)
		}
		if control >= hasProperties {
			size++
		}
		raw.skip(size)
		s.unpacked += plain
	}
}

// skipLZ4 reads on, as Linux does, until the file ends or a chunk's length is zero.
func skipLZ4(raw *cursor) (s stream) {
	if binary.LittleEndian.Uint32(raw.take(4)) != unpack.LZ4Magic {
		raw.fail(ErrNoArchive)
	}
	// Four last bytes are no chunk: the kernel's own build puts the content's size there.
	for next := raw.peek(5); len(next) == 5; next = raw.peek(5) {
		_, isOtherStream := unpack.ByMagic(next)
		switch size := int64(binary.LittleEndian.Uint32(next)); {
		case size == 0:
			return s
		case size == unpack.LZ4Magic:
			raw.skip(4)
		case size > unpack.LZ4Longest, isOtherStream && size > raw.left():
			raw.fail(errors.New("it is followed by other data, with no four zeros between"))
		default:
			raw.skip(4 + size)
			s.unpacked += unpack.LZ4Chunk
		}
	}
	return s
}

// skipLZO follows lzop's header and blocks, in the one form that Linux reads.
func skipLZO(raw *cursor) (s stream) {
	const (
		magic                       = "\x89LZO\x00\r\n\x1a\n"
		modern, flagsAt, nameSizeAt = 0x0940, 17, 33
		// Linux expects one checksum for each block, and no further header fields.
		adler, crc, layoutFlags = 0x001, 0x100, 0xb43
	)
	header := raw.take(nameSizeAt + 1)
	flags := binary.BigEndian.Uint32(header[flagsAt:]) & layoutFlags
	if string(header[:len(magic)]) != magic || binary.BigEndian.Uint16(header[len(magic):]) < modern || flags != adler && flags != crc {
		raw.fail(errFraming)
	}
	raw.skip(int64(header[nameSizeAt]) + 4)
	number := func() int64 { return int64(binary.BigEndian.Uint32(raw.take(4))) }
	for plain := number(); plain != 0 && raw.err == nil; plain = number() {
		size := number()
		if size > plain || plain > math.MaxInt32 {
			raw.fail(errFraming)
		}
		raw.skip(4 + size)
		s.unpacked += plain
	}
	return s
}
