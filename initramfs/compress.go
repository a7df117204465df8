package initramfs

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os/exec"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
)

// format is a compression that the kernel unpacks, one stream after another.
type format struct {
	option   string // the kernel config option that enables the decoder
	compress func(ctx context.Context, plain []byte, x86 bool) ([]byte, error)
	// store wraps plain, which is under 256 bytes, in a stream without compressing it.
	store func(plain []byte) []byte
}

func findFormat(name string) (format, error) {
	switch strings.ToLower(cmp.Or(name, "zstd")) {
	case "zstd", "zst":
		return format{"CONFIG_RD_ZSTD", compressZstd, storeZstd}, nil
	case "gzip", "gz":
		return format{"CONFIG_RD_GZIP", compressGzip, storeGzip}, nil
	case "xz":
		return format{"CONFIG_RD_XZ", compressXZ, storeXZ}, nil
	}
	return format{}, fmt.Errorf("unknown compression %q: use zstd, xz or gzip", name)
}

func compressZstd(_ context.Context, plain []byte, _ bool) ([]byte, error) {
	return encodeZstd(plain)
}

func encodeZstd(plain []byte) ([]byte, error) {
	w, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	return w.EncodeAll(plain, nil), w.Close()
}

func compressGzip(_ context.Context, plain []byte, _ bool) ([]byte, error) {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(plain)
	err = errors.Join(err, w.Close())
	return out.Bytes(), err
}

// compressXZ runs the xz program, since Go's encoder has neither its match
// finder nor its filters. The x86 filter helps linked programs and harms
// modules, whose call targets are still zero. The kernel checks only CRC32.
func compressXZ(ctx context.Context, plain []byte, x86 bool) ([]byte, error) {
	args := []string{"--check=crc32", "--threads=1", "--lzma2=preset=9e,dict=16MiB,lc=1,lp=3,pb=3"}
	if x86 {
		args = []string{"--check=crc32", "--threads=1", "--x86", "--lzma2=preset=9e,dict=16MiB,lc=2,lp=2,pb=2"}
	}
	var stderr strings.Builder
	xz := exec.CommandContext(ctx, "xz", args...)
	xz.Env = []string{} // XZ_OPT would change the bytes
	xz.Stdin, xz.Stderr = bytes.NewReader(plain), &stderr
	out, err := xz.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, errors.New("xz compression needs the xz program (Debian: xz-utils)")
	}
	if err != nil {
		return nil, fmt.Errorf("xz: %w: %s", err, strings.TrimSpace(stderr.String()))
	}
	return out, nil
}

var le = binary.LittleEndian

func checksum(data []byte) []byte { return le.AppendUint32(nil, crc32.ChecksumIEEE(data)) }

// storeZstd makes a single-segment frame with one raw block (RFC 8878).
func storeZstd(plain []byte) []byte {
	const singleSegment, lastRawBlock = 0x20, 1
	block := le.AppendUint32(nil, uint32(len(plain))<<3|lastRawBlock)[:3]
	return slices.Concat([]byte{0x28, 0xb5, 0x2f, 0xfd, singleSegment, byte(len(plain))}, block, plain)
}

// storeGzip makes a member with one stored block (RFC 1951 and 1952).
func storeGzip(plain []byte) []byte {
	size := byte(len(plain))
	header, block := []byte{0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff}, []byte{1, size, 0, ^size, 0xff}
	return slices.Concat(header, block, plain, checksum(plain), []byte{size, 0, 0, 0})
}

// storeXZ makes a stream of one block with one uncompressed LZMA2 chunk.
func storeXZ(plain []byte) []byte {
	pad := func(b []byte) []byte { return append(b, make([]byte, -len(b)&3)...) }
	summed := func(b []byte) []byte { return slices.Concat(b, checksum(b)) }

	flags := []byte{0, 1}                           // checked by CRC32
	header := summed(pad([]byte{2, 0, 0x21, 1, 0})) // one filter: LZMA2, 4 KiB
	block := slices.Concat(header, []byte{1, 0, byte(len(plain) - 1)}, plain, []byte{0})
	index := binary.AppendUvarint([]byte{0, 1}, uint64(len(block)+crc32.Size))
	index = summed(pad(binary.AppendUvarint(index, uint64(len(plain)))))
	footer := append(le.AppendUint32(nil, uint32(len(index)/4-1)), flags...)
	return slices.Concat([]byte("\xfd7zXZ\x00"), summed(flags), pad(block), checksum(plain), index,
		checksum(footer), footer, []byte("YZ"))
}
