package initrd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/lab/fixture"
)

// The commands are those with which the distributions compress an initrd.
var compressors = []string{"cat", "gzip", "zstd", "zstd --no-check -9", "xz --check=crc32", "xz --check=none -T2 --block-size=3000", "lz4 -l"}

func compress(t testing.TB, command, plain string) string {
	words := strings.Fields(command)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Stdin = strings.NewReader(plain)
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v", command, err)
	}
	return string(out)
}

func walk(ctx context.Context, content string) (members []string, err error) {
	err = Walk(ctx, io.NewSectionReader(strings.NewReader(content), 0, int64(len(content))), func(m Member) error {
		start, err := io.ReadAll(io.LimitReader(m.Content, 3))
		members = append(members, fmt.Sprintf("%s %d %x", m.Name, m.Size, start))
		return err
	})
	return members, err
}

func TestAnySequenceOfArchives(t *testing.T) {
	var parts, want []string
	for i, command := range compressors {
		// The noise does not compress, and the run takes zstd's and xz's other blocks.
		files := fixture.Files{fmt.Sprint("dir/", i): fixture.Noise(70000+i) + strings.Repeat("x", 300000)}
		parts = append(parts, compress(t, command, fixture.Archive(t, files)))
		want = append(want, fmt.Sprintf("dir/%d %d %x", i, 370000+i, fixture.Noise(70000 + i)[:3]))
	}
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		var content string
		var expected []string
		for range 4 {
			i := random.IntN(len(parts))
			if compressors[i] == "cat" {
				content += strings.Repeat("\x00", -len(content)&3)
			}
			content += parts[i] + strings.Repeat("\x00", 4*random.IntN(2))
			if compressors[i] == "lz4 -l" {
				content += "\x00\x00\x00\x00"
			}
			expected = append(expected, want[i])
		}
		if got, err := walk(t.Context(), content); err != nil || !slices.Equal(got, expected) {
			t.Errorf("seed %d gives %q, %v; want %q", seed, got, err, expected)
		}
	}
}

func isDamage(err error) bool {
	return err != nil && !errors.Is(err, ErrNoArchive) && !errs.Has[*UnreadError](err)
}

func TestEveryCutIsNoticed(t *testing.T) {
	archive := fixture.Archive(t, fixture.Files{"a": fixture.Noise(5000)})
	for _, command := range compressors {
		whole := compress(t, command, archive)
		end := len(whole)
		if command == "cat" {
			end = 5000 // nothing shows that later members are missing
		}
		for size := 9; size < end; size += max(1, min(size, end-size)/4) {
			if _, err := walk(t.Context(), whole[:size]); !isDamage(err) || !strings.Contains(err.Error(), "cut off") {
				t.Errorf("%s, cut to %d of %d bytes, gives %v", command, size, len(whole), err)
			}
		}
	}
}

func TestWhatLinuxRefuses(t *testing.T) {
	archive := fixture.Archive(t, fixture.Files{"a": fixture.Noise(5000)})
	flip := func(command string) string {
		packed := compress(t, command, archive)
		return fixture.Flip(packed[:3000]) + packed[3000:]
	}
	gzipped := compress(t, "gzip", archive)
	misplaced := gzipped + strings.Repeat("\x00", -len(gzipped)&3+1)
	for want, content := range map[string]string{
		"gzip data at byte 0: gzip: invalid checksum": flip("gzip"),
		"zstd data at byte 0: CRC":                    flip("zstd"),
		"xz data at byte 0: ":                         flip("xz --check=crc32"),
		"without xz --check=crc32":                    compress(t, "xz", archive),
		"without lz4 -l":                              compress(t, "lz4", archive),
		"no four zeros between":                       compress(t, "lz4 -l", archive) + archive,
		"is not at a multiple of four":                misplaced + archive,
		"follows a cpio archive":                      archive + "\x00" + gzipped,
		"is no archive":                               gzipped + "OK\n",
		"followed by other data":                      compress(t, "gzip", archive+"junk"),
		`cut off in "a"`:                              compress(t, "gzip", archive[:1000]) + compress(t, "gzip", archive[1000:]),
		"old format":                                  "070707" + archive[6:],
		"header is not valid":                         archive[:54] + "x" + archive[55:],
	} {
		if _, err := walk(t.Context(), content); !isDamage(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWhatIsNotReadIsNotCalledDamaged(t *testing.T) {
	archive := fixture.Archive(t, fixture.Files{"a": "b"})
	for _, command := range []string{"bzip2", "lzop", "xz --format=lzma", "xz --check=crc32 --x86 --lzma2", "zstd --long=30"} {
		if got, err := walk(t.Context(), archive+compress(t, command, archive)); !errs.Has[*UnreadError](err) || len(got) != 1 {
			t.Errorf("%s gives %q, %v", command, got, err)
		}
	}
}

type countingReader struct {
	io.ReaderAt
	total int
}

func (c *countingReader) ReadAt(p []byte, off int64) (int, error) {
	c.total += len(p)
	return c.ReaderAt.ReadAt(p, off)
}

func TestAFileThatIsNoArchiveIsNotReadThrough(t *testing.T) {
	noise := "x" + fixture.Noise(4<<20)
	for _, content := range []string{noise, compress(t, "gzip", noise), strings.Repeat("\x00", 4<<20)} {
		file := &countingReader{ReaderAt: strings.NewReader(content)}
		err := Walk(t.Context(), io.NewSectionReader(file, 0, int64(len(content))), nil)
		if !errors.Is(err, ErrNoArchive) || file.total > 4*bufferSize {
			t.Errorf("got %v after %d bytes", err, file.total)
		}
	}
}

func TestAWalkEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := walk(ctx, fixture.Archive(t, fixture.Files{"a": "b"})); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func FuzzWalk(f *testing.F) {
	archive := fixture.Archive(f, fixture.Files{"a/b": "content"})
	for _, command := range compressors {
		f.Add(compress(f, command, archive))
	}
	f.Fuzz(func(t *testing.T, content string) {
		members, err := walk(t.Context(), content)
		if err != nil || len(members) == 0 {
			return
		}
		// As payload.Join would add an archive.
		more, err := walk(t.Context(), content+strings.Repeat("\x00", -len(content)&3+4)+archive)
		if err != nil || len(more) != len(members)+1 {
			t.Errorf("a sound initrd hides the next: %q, %v", more, err)
		}
	})
}
