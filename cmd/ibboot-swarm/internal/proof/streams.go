package proof

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/ibboot/ibboot/internal/fetch/swarm"
)

// A parser returns the stretches of a stream that its checksums stand for, and
// where it ends. It returns none unless a whole stream with checksums is at start.
type parser func(in *input, start int64) (data []swarm.Range, end int64)

// magicSize is the length of the longest magic number.
const magicSize = 6

func parserFor(b []byte) parser {
	switch {
	case b[0] == 0x1f && bytes.HasPrefix(b, []byte("\x1f\x8b\x08")):
		return gzipMember
	case b[0] == 0x28 && bytes.HasPrefix(b, []byte("\x28\xb5\x2f\xfd")):
		return zstdFrame
	case b[0] == 0xfd && bytes.HasPrefix(b, []byte("\xfd7zXZ\x00")):
		return xzStream
	}
	return nil
}

// gzipMember unpacks a member (RFC 1952), since nothing else shows where it ends.
func gzipMember(in *input, start int64) ([]swarm.Range, int64) {
	const trailerSize = 8
	source := &countingReader{r: io.NewSectionReader(in, start, in.size-start)}
	buffered := bufio.NewReaderSize(source, bufferSize)
	position := func() int64 { return start + source.n - int64(buffered.Buffered()) }
	z, err := gzip.NewReader(buffered)
	if err != nil {
		return nil, 0
	}
	z.Multistream(false)
	headerEnd := position()
	if _, err := io.Copy(io.Discard, z); err != nil {
		return nil, 0
	}
	return []swarm.Range{{Start: headerEnd, End: position() - trailerSize}}, position()
}

type countingReader struct {
	r io.Reader
	n int64
}

func (c *countingReader) Read(b []byte) (int, error) {
	n, err := c.r.Read(b)
	c.n += int64(n)
	return n, err
}

// zstdFrame follows a frame's block headers to its end (RFC 8878). It then unpacks
// the frame, since a magic number alone also occurs in programs.
func zstdFrame(in *input, start int64) ([]swarm.Range, int64) {
	const (
		blockHeaderSize, checksumSize = 3, 4
		repeatedByte, reserved        = 1, 3      // types of block
		maxWindow                     = 128 << 20 // that of zstd's highest level
	)
	var header zstd.Header
	if header.Decode(in.bytes(start, int(min(zstd.HeaderMaxSize, in.size-start)))) != nil || !header.HasCheckSum {
		return nil, 0
	}
	blocks := swarm.Range{Start: start + int64(header.HeaderSize), End: start + int64(header.HeaderSize)}
	for last := false; !last; {
		b := in.bytes(blocks.End, blockHeaderSize)
		if b == nil || b[0]>>1&3 == reserved {
			return nil, 0
		}
		size := int64(b[0]>>3) | int64(b[1])<<5 | int64(b[2])<<13
		if b[0]>>1&3 == repeatedByte {
			size = 1
		}
		blocks.End, last = blocks.End+blockHeaderSize+size, b[0]&1 != 0
	}
	end := blocks.End + checksumSize
	z, err := zstd.NewReader(bufio.NewReaderSize(io.NewSectionReader(in, start, end-start), bufferSize),
		zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return nil, 0
	}
	defer z.Close()
	if _, err := io.Copy(io.Discard, z); err != nil || end > in.size {
		return nil, 0
	}
	return []swarm.Range{blocks}, end
}

// xzStream follows a stream's blocks to its footer. Unpacking it would take
// minutes, and no other data passes for this much framing.
func xzStream(in *input, start int64) (data []swarm.Range, end int64) {
	const headerSize, footerSize, crcSize = 12, 12, 4
	header := in.bytes(start, headerSize)
	if header == nil || !endsInCRC(header[magicSize:]) {
		return nil, 0
	}
	checkSize := map[byte]int64{0x01: 4, 0x04: 8, 0x0a: 32}[header[7]] // CRC-32, CRC-64 and SHA-256
	if checkSize == 0 {
		return nil, 0
	}
	aligned := func(offset int64) int64 { return offset + (start-offset)&3 }
	at, indexSize := start+headerSize, int64(1)
	for {
		words := in.bytes(at, 1)
		if words == nil {
			return nil, 0
		}
		if words[0] == 0 { // the index begins
			break
		}
		blockHeader := in.bytes(at, 4*(int(words[0])+1))
		if blockHeader == nil || !endsInCRC(blockHeader) {
			return nil, 0
		}
		chunks, plainSize, ok := lzma2Chunks(in, at+int64(len(blockHeader)))
		if !ok {
			return nil, 0
		}
		indexSize += varintSize(chunks.End-at+checkSize) + varintSize(plainSize)
		data, at = append(data, chunks), aligned(chunks.End)+checkSize
	}
	indexSize += varintSize(int64(len(data)))
	end = aligned(at+indexSize) + crcSize + footerSize
	if !bytes.Equal(in.bytes(end-4, 4), []byte{header[6], header[7], 'Y', 'Z'}) {
		return nil, 0
	}
	return data, end
}

func endsInCRC(b []byte) bool {
	n := len(b) - crc32.Size
	return crc32.ChecksumIEEE(b[:n]) == binary.LittleEndian.Uint32(b[n:])
}

func varintSize(n int64) int64 { return int64(len(binary.AppendUvarint(nil, uint64(n)))) }

// lzma2Chunks returns the extent of an xz block's data, and its size once unpacked.
func lzma2Chunks(in *input, start int64) (chunks swarm.Range, plainSize int64, ok bool) {
	const last, maxStored, packed, packedWithProperties = 0x00, 0x02, 0x80, 0xc0 // a chunk's first byte
	for at := start; ; {
		b := in.bytes(at, 5)
		if b == nil {
			return chunks, 0, false
		}
		size := int64(binary.BigEndian.Uint16(b[1:])) + 1
		switch {
		case b[0] == last:
			return swarm.Range{Start: start, End: at + 1}, plainSize, true
		case b[0] <= maxStored:
			at += 3 + size
		case b[0] < packed:
			return chunks, 0, false
		default:
			size += int64(b[0]&0x1f) << 16
			if at += 5 + int64(binary.BigEndian.Uint16(b[3:])) + 1; b[0] >= packedWithProperties {
				at++
			}
		}
		plainSize += size
	}
}
