package kexec

import (
	"bytes"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/internal/report"
)

func packedKernels(t testing.TB, image []byte) [][]byte {
	return [][]byte{gzipped(t, image), sample.Zboot("gzip", gzipped(t, image)), sample.Zboot("zstd22", zstded(t, image))}
}

// loadOnARM returns what kexec would be given for a file, or nil if the file is
// refused, which must be in words.
func loadOnARM(t *testing.T, kernel []byte) (loaded []byte) {
	m := anyMachine(Auto, "arm64")
	m.fileLoad = func(kernel, _ *os.File, _ string) error {
		loaded = []byte(content(t, kernel))
		return nil
	}
	f, err := payload.FromBytes("test", kernel)
	must(t, err)
	err = m.load(t.Context(), payload.Entry{Kernel: f}, report.Lines(nil))
	must(t, f.Close())
	notKernel := errs.Has[*NotKernelError](err)
	tooLarge := errs.Has[*payload.TooLargeError](err)
	if (notKernel || tooLarge) == (loaded != nil) {
		t.Fatalf("loaded %d bytes, with the error %v", len(loaded), err)
	}
	return loaded
}

func TestDamagedPackingNeverLoadsOtherBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	image := sample.Image()
	for _, whole := range packedKernels(t, image) {
		for range 200 {
			damaged := slices.Clone(whole)
			at := len(whole) - 1 - random.IntN(min(len(whole), 100))
			if damaged[at] ^= 1 << random.IntN(8); random.IntN(4) == 0 {
				damaged = whole[:at]
			}
			if loaded := loadOnARM(t, damaged); loaded != nil && !bytes.Equal(loaded, image) {
				t.Fatalf("damage at byte %d of %d loaded another kernel", at, len(whole))
			}
		}
	}
}

func TestUnpackedKernelStaysOffTheHeap(t *testing.T) {
	const size = 32 * mib
	e := payload.Entry{Kernel: file(t, gzipped(t, append(sample.Image(), make([]byte, size)...)))}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	must(t, unlocked(Auto).CheckFor("arm64", e, report.Lines(nil)))
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size/8 {
		t.Errorf("unpacking %d bytes allocated %d", size, allocated)
	}
}

func FuzzLoad(f *testing.F) {
	for _, kernel := range append(packedKernels(f, sample.Image()), sample.Image(), sample.BzImage()) {
		f.Add(kernel)
	}
	f.Fuzz(func(t *testing.T, kernel []byte) {
		loaded := loadOnARM(t, kernel)
		if len(loaded) == 0 || len(loaded) == mib { // content reads no further
			return
		}
		if info := sniff.Inspect(bytes.NewReader(loaded), int64(len(loaded))); info.Kind != sniff.Kernel || info.Arch != "arm64" || info.Packing.Method != "" {
			t.Errorf("kexec was given %s", info)
		}
	})
}
