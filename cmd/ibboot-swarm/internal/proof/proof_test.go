package proof

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/ibboot/ibboot/internal/fetch/swarm"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func noise(size int, seed byte) []byte {
	b, random := make([]byte, size), rand.New(rand.NewChaCha8([32]byte{seed}))
	for i := range b {
		b[i] = byte(random.Uint32())
	}
	return b
}

// by has one of the real compressors pack content.
func by(t testing.TB, command string, content []byte) []byte {
	args := strings.Fields(command)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin = bytes.NewReader(content)
	out, err := cmd.Output()
	must(t, err)
	return out
}

// proofOf returns the bytes of a file's proof, or nil, and checks the limits.
func proofOf(t testing.TB, file []byte) (ranges []swarm.Range, content []byte) {
	t.Helper()
	ranges, err := Find(bytes.NewReader(file), int64(len(file)))
	if errors.Is(err, swarm.ErrNoProof) {
		return nil, nil
	}
	must(t, err)
	for i, r := range ranges {
		if i > 0 && r.Start <= ranges[i-1].End || r.End <= r.Start && len(file) > 0 {
			t.Fatalf("the ranges are %v", ranges)
		}
	}
	if content = pick(file, ranges); len(ranges) > swarm.MaxProofRanges || len(content) > len(file)/8 {
		t.Fatalf("the proof of %d bytes is %v", len(file), ranges)
	}
	return ranges, content
}

func pick(file []byte, ranges []swarm.Range) (content []byte) {
	for _, r := range ranges {
		content = append(content, file[r.Start:r.End]...)
	}
	return content
}

func TestWhichFilesHaveAProof(t *testing.T) {
	const size = 256 << 10
	content := append(noise(size, 1), bytes.Repeat([]byte("some text, and zeros\x00\x00\x00"), size/8)...)
	content = append(content, make([]byte, size)...)
	gz, zst, packedXZ := by(t, "gzip", content), by(t, "zstd", content), by(t, "xz -0 -T1 --check=crc32", content)
	damaged := func(file []byte) []byte {
		file = slices.Clone(file)
		file[size/2]++
		return file
	}
	falseStarts := []byte("\x1f\x8b\x08 \x28\xb5\x2f\xfd\x04 \xfd7zXZ\x00 ")
	for name, c := range map[string]struct {
		file   []byte
		ranges int
	}{
		"gzip":                         {gz, 2},
		"zstd":                         {zst, 2},
		"xz":                           {packedXZ, 2},
		"xz with CRC-64 and a filter":  {by(t, "xz -T1 --x86 --lzma2=preset=0", content), 2},
		"xz with SHA-256, in 4 blocks": {by(t, "xz -0 -T2 --check=sha256 --block-size=65536", content[:size]), 5},
		"behind early microcode":       {slices.Concat(noise(size/10, 2), zst), 2},
		"a kernel":                     {slices.Concat(noise(5001, 2), falseStarts, packedXZ, noise(9000, 3), falseStarts), 2},
		"one of each, with padding":    {slices.Concat(gz, make([]byte, 3), zst, packedXZ, make([]byte, 512)), 4},
		"15 members":                   {bytes.Repeat(gz, 15), 16},
		"many small members first":     {slices.Concat(bytes.Repeat(by(t, "gzip", noise(100, 2)), 50), gz), 16},

		"20 members":               {bytes.Repeat(gz, 20), 0},
		"xz in 32 blocks":          {by(t, "xz -0 --block-size=8192", content[:size]), 0},
		"uncompressed":             {content, 0},
		"too much uncompressed":    {slices.Concat(gz, noise(size/6, 2)), 0},
		"zstd without a checksum":  {by(t, "zstd --no-check", content), 0},
		"xz without a check":       {by(t, "xz -0 --check=none", content), 0},
		"damaged gzip":             {damaged(gz), 0},
		"damaged zstd":             {damaged(zst), 0},
		"cut gzip":                 {gz[:len(gz)-1], 0},
		"cut zstd":                 {zst[:len(zst)-1], 0},
		"cut xz, and zeros":        {slices.Concat(packedXZ[:size-100], make([]byte, size/16)), 0},
		"nothing but false starts": {bytes.Repeat([]byte("\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x00\x00\xff\xff\x00\x00"), 1<<20), 0},
	} {
		if ranges, _ := proofOf(t, c.file); len(ranges) != c.ranges {
			t.Errorf("%s: the proof is %v, want %d ranges", name, ranges, c.ranges)
		}
	}
}

// packers make streams whose size does not depend on which noise they hold.
var packers = []func(io.Writer) (io.WriteCloser, error){
	func(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriterLevel(w, gzip.NoCompression) },
	func(w io.Writer) (io.WriteCloser, error) {
		return zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<16))
	},
	func(w io.Writer) (io.WriteCloser, error) {
		return xz.WriterConfig{DictCap: 1 << 16, BlockSize: 1 << 13}.NewWriter(w)
	},
}

func pack(t testing.TB, packer int, content []byte) []byte {
	if packer == len(packers) {
		return content
	}
	var out bytes.Buffer
	w, err := packers[packer](&out)
	must(t, err)
	_, err = w.Write(content)
	must(t, errors.Join(err, w.Close()))
	return out.Bytes()
}

func TestAnyChangeOfContentShowsInTheProof(t *testing.T) {
	random, compared := rand.New(rand.NewPCG(1, 2)), 0
	for round := range 150 {
		var file, twin []byte
		parts := 1 + random.IntN(6)
		changed := random.IntN(parts)
		for i := range parts {
			packer, size := random.IntN(len(packers)+1), 1+random.IntN(40000)
			if packer == len(packers) {
				size = 1 + size/20
			}
			content := noise(size, byte(round+i))
			if file = append(file, pack(t, packer, content)...); i == changed {
				content[random.IntN(size)]++
			}
			twin = append(twin, pack(t, packer, content)...)
		}
		if ranges, content := proofOf(t, file); ranges != nil && len(twin) == len(file) {
			if compared++; bytes.Equal(content, pick(twin, ranges)) {
				t.Errorf("round %d: %v misses a change in part %d", round, ranges, changed)
			}
		}
	}
	if compared < 100 {
		t.Errorf("only %d files had a proof and a twin", compared)
	}
}

type failingFile struct {
	io.ReaderAt
	from int64
}

func (f failingFile) ReadAt(b []byte, offset int64) (int, error) {
	if offset+int64(len(b)) > f.from {
		return 0, iotest.ErrTimeout
	}
	return f.ReaderAt.ReadAt(b, offset)
}

func TestAFailedReadIsNotTakenForAFileWithNoProof(t *testing.T) {
	for packer := range packers {
		file := pack(t, packer, noise(100000, 1))
		for _, from := range []int64{0, 50000, int64(len(file) - 1)} {
			if _, err := Find(failingFile{bytes.NewReader(file), from}, int64(len(file))); !errors.Is(err, iotest.ErrTimeout) {
				t.Errorf("packer %d, a failure at %d: %v", packer, from, err)
			}
		}
		if _, err := Find(bytes.NewReader(file[:50000]), int64(len(file))); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("packer %d, a file that has shrunk: %v", packer, err)
		}
	}
}

func FuzzFind(f *testing.F) {
	for packer := range packers {
		f.Add(pack(f, packer, noise(1000, 1)))
	}
	f.Fuzz(func(t *testing.T, file []byte) { proofOf(t, file) })
}
