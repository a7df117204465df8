package payload

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func slice(t *testing.T, f *File, offset, size int64) *File {
	t.Helper()
	s, err := f.Slice("part", offset, size)
	must(t, err)
	return s
}

func TestASlicedFileSurvivesWhateverMovesItsSlices(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		data := noise(t, 1+random.IntN(30000))
		whole := file(t, data)
		var ranges [][2]int64
		for start := random.Int64N(2) * 100; start < whole.Size(); {
			end := min(start+1+random.Int64N(9000), whole.Size())
			ranges = append(ranges, [2]int64{start, end})
			start = end + random.Int64N(2)*random.Int64N(5000)
		}
		for round := 0; round < 6 && len(ranges) > 0; round++ {
			var parts []Initrd
			for _, i := range random.Perm(len(ranges))[:1+random.IntN(len(ranges))] {
				start, end := ranges[i][0], ranges[i][1]
				parts = append(parts, Initrd{File: slice(t, whole, start, end-start)})
				if !bytes.Equal(content(t, parts[len(parts)-1].File), data[start:end]) {
					t.Fatalf("seed %d: the slice at %d has other bytes", seed, start)
				}
			}
			switch first := content(t, parts[0].File); random.IntN(4) {
			case 0:
				joined := join(t, parts...)
				if !bytes.HasPrefix(content(t, joined), first) {
					t.Fatalf("seed %d: the joined file has other bytes", seed)
				}
				must(t, joined.Close())
			case 1:
				own, err := parts[0].File.OSFile()
				must(t, err)
				if got, err := io.ReadAll(io.NewSectionReader(own, 0, 1<<20)); err != nil || !bytes.Equal(got, first) {
					t.Fatalf("seed %d: the descriptor has other bytes (%v)", seed, err)
				}
			case 2:
				must(t, Entry{Kernel: parts[0].File, Initrds: parts}.View(func(kernel, initrd []byte) error {
					if !bytes.Equal(kernel, first) || !bytes.HasPrefix(initrd, first) {
						t.Errorf("seed %d: the entry's view has other bytes", seed)
					}
					return nil
				}))
			case 3:
				must(t, whole.View(func(b []byte) error {
					if !bytes.Equal(b, data) {
						t.Errorf("seed %d: the view has other bytes", seed)
					}
					return nil
				}))
			}
			must(t, Entry{Kernel: parts[0].File, Initrds: parts}.Close())
			if !bytes.Equal(content(t, whole), data) {
				t.Fatalf("seed %d: the whole file has changed", seed)
			}
		}
	}
}

func TestSlicesAreNotHeldTwice(t *testing.T) {
	const size, kernelSize = 24 << 20, 4<<20 + 123
	whole := file(t, noise(t, size))
	original := whole.store
	kernel, initrd := slice(t, whole, 1000, kernelSize), slice(t, whole, 1000+kernelSize, size-kernelSize-2000)
	onMachine(t, 0) // a second copy would be refused
	joined := join(t, Initrd{File: initrd})
	_, err := kernel.OSFile()
	must(t, err)
	held := int64(0)
	for _, s := range []*store{original, kernel.store, joined.store} {
		var stat unix.Stat_t
		must(t, unix.Fstat(int(s.file.Fd()), &stat))
		held += stat.Blocks * 512
	}
	if held > size+2*HugePage {
		t.Errorf("%d bytes take %d", size, held)
	}

	must(t, errors.Join(joined.Close(), whole.Close()))
	if _, err := kernel.ReadAt(make([]byte, 1), 0); !errors.Is(err, os.ErrClosed) || original.file.Fd() != ^uintptr(0) {
		t.Errorf("closing the file has not closed its slices: %v", err)
	}
}

func TestBadSlicesAreRefused(t *testing.T) {
	whole := file(t, noise(t, 100))
	part := slice(t, whole, 40, 20)
	for _, r := range [][2]int64{{-1, 5}, {0, 0}, {90, 11}, {30, 11}, {59, 5}, {45, 5}, {40, 19}, {0, 100}} {
		if _, err := whole.Slice("part", r[0], r[1]); err == nil {
			t.Errorf("%d bytes at %d are accepted", r[1], r[0])
		}
	}
	if _, err := part.Slice("part", 0, 1); err == nil {
		t.Error("a slice is sliced")
	}
	if _, err := Join([]Initrd{{File: whole}}); !errors.Is(err, errSliced) {
		t.Errorf("joining a sliced file gives %v", err)
	}
}
