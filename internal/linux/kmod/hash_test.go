package kmod

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/kmod/kmodtest"
)

func TestLoadHash(t *testing.T) {
	for _, c := range []struct {
		refusal       error
		loads, faults bool
	}{{nil, true, false}, {unix.ENODEV, false, false}, {unix.ENOEXEC, false, true}} {
		n := newNode(t, files{"sha256-ssse3.ko": kmodtest.Module()})
		n.refuses = map[string]error{"sha256_ssse3": c.refusal}
		if err := n.LoadHash(t.Context()); (err != nil) != c.faults || (len(n.loaded) == 1) != c.loads {
			t.Errorf("when the kernel answers %v: loaded %q, error %v", c.refusal, n.loaded, err)
		}
	}
}
