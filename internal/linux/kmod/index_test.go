package kmod

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/linux/kmod/kmodtest"
)

type files = kmodtest.Files

var module = kmodtest.Module

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

func open(t *testing.T, f files) *Index {
	t.Helper()
	x, err := Open(f.Write(t, t.TempDir()))
	must(t, err)
	return x
}

func TestWalkOrder(t *testing.T) {
	for name, c := range map[string]struct {
		files         files
		start         string
		want, warning string
	}{
		"compressed": {kmodtest.Kernel(), "ib_ipoib", "ib_core ib_cm ib_ipoib", ""},
		"hyphens":    {kmodtest.Kernel(), "mlx5-ib", "pci_hyperv_intf mlx5_core ib_core mlx5_ib", ""},
		"built in": {files{"a.ko": module("depends=b"), "modules.builtin": "kernel/lib/b.ko\n"},
			"a", "b a", ""},
		"cycle": {files{"a.ko": module("depends=b"), "b.ko": module("depends=a")}, "a", "b a", ""},
		"soft, by name": {files{"a.ko": module("softdep=stray pre: b post: c", "softdep=pre: absent"), "b.ko": module(), "c.ko": module("depends=a"), "stray.ko": module()},
			"a", "b a c", ""},
		"soft, by alias": {files{"a.ko": module("softdep=pre: crc32c"), "crc32c_generic.ko": module("alias=crc32c"), "crc32c-intel.ko": module("alias=crc32c")},
			"a", "crc32c_generic crc32c_intel a", ""},
		"soft, by an unlikely module's pattern": {files{"a.ko": module("softdep=pre: platform:x1"), "b.ko": module("alias=platform:x*"), "c.ko": "damaged"},
			"a", "b a", ""},
		"soft, by depmod's list": {files{"a.ko": module("softdep=pre: sum"), "b.ko": module(), "modules.alias": "# aliases\nalias su? b\n"},
			"a", "b a", ""},
		"soft, built in": {files{"a.ko": module("softdep=pre: sum"), "modules.builtin": "kernel/b.ko\n", "modules.builtin.modinfo": "b.alias=sum\x00"},
			"a", "b a", ""},
		"soft, damaged": {files{"a.ko": module("softdep=pre: b"), "b.ko": "damaged"}, "a", "a", "b.ko: not a whole"},
	} {
		t.Run(name, func(t *testing.T) {
			var order []string
			var warned error
			w := Walker{
				Index: open(t, c.files),
				Visit: func(m *Module) error { order = append(order, m.Name); return nil },
				Warn:  func(err error) { warned = errors.Join(warned, err) },
			}
			must(t, errors.Join(w.Walk(c.start), w.Walk(c.start)))
			if got := strings.Join(order, " "); got != c.want {
				t.Errorf("visited %q, want %q", got, c.want)
			}
			if c.warning != "" {
				wantError(t, warned, c.warning)
			} else {
				must(t, warned)
			}
		})
	}
}

func TestWalkNamesTheChainToAMissingModule(t *testing.T) {
	w := Walker{Index: open(t, kmodtest.Kernel().Without("hyperv"))}
	err := w.Walk("mlx5_ib")
	wantError(t, err, "mlx5_ib needs mlx5_core needs pci_hyperv_intf: no such module")
	if !errors.Is(err, ErrNotFound) {
		t.Errorf("%v is not ErrNotFound", err)
	}
}

func TestDamagedCompression(t *testing.T) {
	for _, ending := range []string{".xz", ".zst", ".gz"} {
		file := filepath.Join(files{"a.ko" + ending: module()}.Write(t, t.TempDir()), "a.ko"+ending)
		must(t, os.Truncate(file, 40))
		_, err := ReadFile(file)
		wantError(t, err, "unpacking "+file)
	}
}

func TestFindFirmware(t *testing.T) {
	dir := files{"a": "", "updates/a": "", "6.1/b": "", "b": "", "sub/c.zst": "", "d.xz": "", "d": ""}.Write(t, t.TempDir())
	for name, want := range map[string]string{"a": "/updates/a", "b": "/6.1/b", "sub/c": "/sub/c.zst", "d": "/d", "e": "", "sub/../b": ""} {
		if got := strings.TrimPrefix(FindFirmware("", dir, "6.1", name), dir); got != want {
			t.Errorf("%s is at %q, want %q", name, got, want)
		}
	}
}

func TestParse(t *testing.T) {
	file := module("name=a-b", "firmware=x.fw", "depends=", "firmware=y=z.fw")
	var m Module
	must(t, m.parse([]byte(file)))
	if m.Name != "a_b" || m.Release != kmodtest.Release || len(m.Depends) != 0 || !slices.Equal(m.Firmware, []string{"x.fw", "y=z.fw"}) {
		t.Errorf("parsed %+v", m)
	}
	for size := range len(file) {
		if new(Module).parse([]byte(file[:size])) == nil {
			t.Errorf("accepted the first %d of %d bytes", size, len(file))
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(module("name=a", "depends=b,c", "softdep=pre: d post: e", "alias=pci:v*[")))
	f.Fuzz(func(t *testing.T, file []byte) {
		var m Module
		if m.parse(file) != nil {
			return
		}
		for _, alias := range m.aliases {
			if !m.answersTo(alias) {
				t.Errorf("the module does not answer to its own alias %q", alias)
			}
		}
		if slices.Contains(slices.Concat(m.Depends, m.pre, m.post), "") {
			t.Errorf("a dependency has no name: %+v", m)
		}
	})
}
