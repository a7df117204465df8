package initrd

import (
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/lab/fixture"
)

// framed are the commands whose output shows its end without being unpacked.
var framed = []string{
	"cat", "zstd", "zstd --no-check -9", "zstd --long=30", "lz4 -l", "lzop",
	"xz -0", "xz -0 --check=sha256", "xz --check=crc32 --x86 --lzma2=preset=0", "xz -0 --check=none -T2 --block-size=3000",
}

func reader(content string) *io.SectionReader {
	return io.NewSectionReader(strings.NewReader(content), 0, int64(len(content)))
}

func bootconfig(config string) string {
	return config + string(binary.LittleEndian.AppendUint32(nil, uint32(len(config)))) + "sum!#BOOTCONFIG\n"
}

func TestASurveyFindsEveryCutAndRefusesNothingWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	archive := fixture.Archive(t, fixture.Files{"a": fixture.Noise(200001) + strings.Repeat("x", 300000)})
	microcode := fixture.Archive(t, fixture.Files{"kernel/x86/microcode/a": "b"})
	for _, command := range framed {
		packed := compress(t, command, archive)
		for _, before := range []string{"", microcode, microcode + compress(t, "zstd", microcode) + "\x00\x00\x00\x00"} {
			if command == "cat" {
				before += strings.Repeat("\x00", -len(before)&3)
			}
			for _, after := range []string{"", "\x00", "size", "OK, thanks\n", bootconfig("a = b\n"), compress(t, "gzip", microcode), strings.Repeat("\x00", 5000)} {
				if size, err := Survey(t.Context(), reader(before+packed+after)); err != nil || size < 500000 {
					t.Errorf("%s, after %d bytes and before %.10q: got %d, %v", command, len(before), after, size, err)
				}
			}
			for range 50 {
				// An archive may end without its trailer, so those bytes are left alone.
				size := headerSize + random.IntN(min(len(packed), 500000)-headerSize)
				if _, err := Survey(t.Context(), reader(before+packed[:size])); !errors.Is(err, ErrCutOff) {
					t.Errorf("%s, cut to %d of %d bytes, gives %v", command, size, len(packed), err)
				}
			}
		}
	}
}

func TestASurveyLeavesAloneWhatItCannotFollow(t *testing.T) {
	archive := fixture.Archive(t, fixture.Files{"a": fixture.Noise(5001)})
	trailer := strings.Index(archive, "TRAILER!!!")
	for name, content := range map[string]string{
		"no trailer":          archive[:trailer-headerSize],
		"no last padding":     archive[:trailer-headerSize-3],
		"an unpadded trailer": archive[:trailer+len("TRAILER!!!\x00")],
		"half of gzip":        compress(t, "gzip", archive)[:2000],
		"bzip2":               compress(t, "bzip2", archive),
		"ext2":                strings.Repeat("\x00", 1024) + "\x07" + fixture.Noise(5000),
		"squashfs":            "hsqs" + fixture.Noise(5000),
		"a bootconfig":        bootconfig("070701 = " + strings.Repeat("0", 200)),
	} {
		if _, err := Survey(t.Context(), reader(content)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestASurveyReadsLittle(t *testing.T) {
	archive := fixture.Archive(t, fixture.Files{"a": fixture.Noise(4 << 20)})
	for _, command := range []string{"cat", "gzip -1", "zstd", "xz -0", "lz4 -l", "lzop"} {
		content := compress(t, command, archive)
		file := &countingReader{ReaderAt: strings.NewReader(content)}
		if _, err := Survey(t.Context(), io.NewSectionReader(file, 0, int64(len(content)))); err != nil || file.total > len(content)/20 {
			t.Errorf("%s: got %v after %d of %d bytes", command, err, file.total, len(content))
		}
	}
}

func TestOverflowIsSure(t *testing.T) {
	const size = 1 << 20
	archive := fixture.Archive(t, fixture.Files{"a": strings.Repeat("x", size)})
	other := fixture.Archive(t, fixture.Files{"b": strings.Repeat("x", size)})
	linked := func(archive string) string { return archive[:38] + "00000002" + archive[46:] }
	overflow := func(limit int64, contents ...string) int64 {
		var parts []payload.Initrd
		for _, content := range contents {
			file, err := payload.FromBytes("test", []byte(content))
			fixture.Check(t, err)
			defer func() { fixture.Check(t, file.Close()) }()
			parts = append(parts, payload.Initrd{File: file})
		}
		over, err := Overflow(t.Context(), parts, limit)
		fixture.Check(t, err)
		return over
	}
	for _, command := range compressors {
		packed := compress(t, command, archive)
		if fits, over := overflow(2*size, packed, other), overflow(2*size-1, packed, other); fits != 0 || over != 2*size {
			t.Errorf("%s: got %d and %d", command, fits, over)
		}
	}
	if replaced, links := overflow(size, archive, archive), overflow(size, linked(archive), linked(other)); replaced+links != 0 {
		t.Errorf("a file that is replaced gives %d, and one with two names %d", replaced, links)
	}
	if got := overflow(size/2, "hsqs"+fixture.Noise(size)); got != size+4 {
		t.Errorf("a ramdisk gives %d", got)
	}
}

func FuzzSurvey(f *testing.F) {
	archive := fixture.Archive(f, fixture.Files{"a/b": fixture.Noise(200)})
	for _, command := range framed {
		f.Add(compress(f, command, archive) + bootconfig("a"))
		f.Add(compress(f, command, archive))
	}
	f.Fuzz(func(t *testing.T, content string) {
		size, err := Survey(t.Context(), reader(content))
		if size < 0 || err != nil && !errors.Is(err, ErrCutOff) {
			t.Fatalf("got %d, %v", size, err)
		}
		if _, walkErr := walk(t.Context(), content); err != nil && walkErr == nil {
			t.Errorf("an initrd that unpacks is refused: %v", err)
		}
	})
}
