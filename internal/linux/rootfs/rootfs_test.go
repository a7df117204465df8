package rootfs_test

import (
	"errors"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ibboot/ibboot/internal/linux/kmod/kmodtest"
	"github.com/ibboot/ibboot/internal/linux/rootfs"
)

func TestLinksStayInTheRoot(t *testing.T) {
	dir := kmodtest.Files{"image/usr/lib/file": "image", "usr/lib/file": "host", "other": "host"}.Write(t, t.TempDir())
	kmodtest.Links{
		"alias": "image", "image/lib": "/usr/lib", "image/absolute": "/lib/file", "image/climbing": "../usr/lib/file",
		"image/host": filepath.Join(dir, "other"), "image/loop": "/loop",
	}.Write(t, dir)
	root, err := rootfs.Open(dir + "/usr/../alias/")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"lib/file", "absolute", "climbing"} {
		if content, err := root.ReadFile(root.Join(name)); string(content) != "image" {
			t.Errorf("%s holds %q, %v", name, content, err)
		}
	}
	if found := root.Find(root.Join("host"), root.Join("../other"), root.Join("loop")); found != "" {
		t.Errorf("found %s", found)
	}
	if _, err := root.ReadDir(root.Join("loop")); !errors.Is(err, syscall.ELOOP) {
		t.Errorf("a loop gave %v", err)
	}
	if _, err := rootfs.Open(dir + "/other"); err == nil || !strings.Contains(err.Error(), "unpack or mount") {
		t.Errorf("a file as the root gave %v", err)
	}
}
