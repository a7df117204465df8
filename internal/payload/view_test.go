package payload

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"testing"
)

func randomFile(t *testing.T, random *rand.ChaCha8, size int) (*File, []byte) {
	content := make([]byte, size)
	_, err := random.Read(content)
	must(t, err)
	f, err := FromBytes("part", content)
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	return f, content
}

// Parts that were joined before lie at odd places in a file that they share.
func TestViewHoldsEveryPartInOrder(t *testing.T) {
	noise := rand.NewChaCha8([32]byte{1})
	random := rand.New(noise)
	for round := range 40 {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			var e Entry
			var kernel []byte
			e.Kernel, kernel = randomFile(t, noise, random.IntN(2*worthMapping))
			contents := map[*File][]byte{}
			for range random.IntN(5) {
				f, content := randomFile(t, noise, random.IntN(9000)+random.IntN(2)*worthMapping)
				contents[f] = content
				e.Initrds = append(e.Initrds, Initrd{File: f, Path: []string{"", "etc/name"}[random.IntN(2)]})
			}
			if round%2 == 0 {
				joined, err := Join(e.Initrds)
				must(t, errors.Join(err, joined.Close()))
				random.Shuffle(len(e.Initrds), func(i, j int) { e.Initrds[i], e.Initrds[j] = e.Initrds[j], e.Initrds[i] })
			}
			places, _, err := place(e.Initrds)
			must(t, err)
			must(t, e.View(func(gotKernel, initrd []byte) error {
				if !bytes.Equal(gotKernel, kernel) {
					t.Error("the kernel differs")
				}
				end := 0
				for i, p := range places {
					want := bytes.Join([][]byte{p.head, contents[p.file], p.tail}, nil)
					gap := bytes.Index(initrd[end:], want)
					if gap < 0 || (end+gap)%4 != 0 || i == 0 && gap > 0 || i > 0 && gap < 4 || bytes.Count(initrd[end:end+gap], []byte{0}) != gap {
						t.Fatalf("part %d starts %d bytes after %d, or not after zeros alone", i, gap, end)
					}
					end += gap + len(want)
				}
				if end != len(initrd) {
					t.Errorf("the parts end at %d of %d", end, len(initrd))
				}
				return nil
			}))
		})
	}
}

func TestViewMapsLargePartsWhereTheyLie(t *testing.T) {
	noise := rand.NewChaCha8([32]byte{2})
	small, _ := randomFile(t, noise, 1001)
	first, _ := randomFile(t, noise, 3*worthMapping+1)
	second, _ := randomFile(t, noise, 3*worthMapping+2)
	e := Entry{Kernel: small, Initrds: []Initrd{{File: small}, {File: first}, {File: second, Path: "root.img"}}}
	must(t, e.View(func(_, initrd []byte) error {
		// A change to a file shows only in a mapping of it.
		for i, f := range []*File{first, second} {
			mark := fmt.Appendf(nil, "written later, to part %d", i)
			must(t, f.store.writeAt(mark, worthMapping))
			if !bytes.Contains(initrd, mark) {
				t.Errorf("large part %d was copied", i)
			}
		}
		return nil
	}))
}

func TestViewOfOneLargePartIsWhatJoinReturns(t *testing.T) {
	noise := rand.NewChaCha8([32]byte{3})
	large, _ := randomFile(t, noise, worthMapping+3)
	small, _ := randomFile(t, noise, 77)
	e := Entry{Kernel: small, Initrds: []Initrd{{File: large}, {File: small, Path: "/etc/a", Mkdir: -1}}}
	var viewed []byte
	must(t, e.View(func(_, initrd []byte) error {
		viewed = bytes.Clone(initrd)
		return nil
	}))
	joined, err := Join(e.Initrds)
	must(t, err)
	want, err := io.ReadAll(joined.Reader())
	must(t, errors.Join(err, joined.Close()))
	if !bytes.Equal(viewed, want) {
		t.Errorf("the view has %d bytes, and differs from Join's %d", len(viewed), len(want))
	}

	small.ScriptOnly = true
	if err := e.View(nil); !errors.Is(err, ErrScriptOnly) {
		t.Errorf("with a script-only file: %v", err)
	}
	must(t, small.Close())
	if err := e.View(nil); !errors.Is(err, os.ErrClosed) {
		t.Errorf("with a closed file: %v", err)
	}
}
