package depmod

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/linux/kmod/kmodtest"
	"github.com/ibboot/ibboot/internal/linux/rootfs"
	"github.com/ibboot/ibboot/lab/fixture"
)

type files = kmodtest.Files

var module = kmodtest.Module

const modulesDir = "lib/modules/" + kmodtest.Release

func chosenIn(t *testing.T, root string) string {
	t.Helper()
	x, err := OpenIn(rootfs.Root(root), kmodtest.Release)
	fixture.Check(t, err)
	m, err := x.Module("a")
	fixture.Check(t, err)
	return m.Path
}

func TestChoosesAsDepmodDoes(t *testing.T) {
	const rocky, ubuntu = "search updates extra built-in weak-updates\n", "search updates ubuntu built-in\n"
	for _, c := range []struct{ config, directories, want string }{
		{rocky, "kernel weak-updates/v", "kernel"},
		{rocky, "kernel weak-updates/v extra/v", "extra/v"},
		{rocky, "kernel updates extra/v", "updates"},
		{rocky + "override a * weak-updates/v\n", "kernel weak-updates/v updates", "weak-updates/v"},
		{rocky + "override a 6.1.* weak-updates/v\n", "kernel weak-updates/v", "weak-updates/v"},
		{rocky + "override a 5.14.* weak-updates/v\n", "kernel weak-updates/v", "kernel"},
		{rocky + "override a * weak-updates\n", "kernel weak-updates/v", "kernel"},
		{rocky + "override a * weak-updates/v\noverride a * extra/v\n", "kernel weak-updates/v extra/v", "extra/v"},
		{rocky + "override a * extra/v\noverride a * weak-updates/v\n", "kernel weak-updates/v extra/v", "weak-updates/v"},
		{ubuntu, "kernel updates/dkms", "updates/dkms"},
		{"search built-in\nsearch updates\n", "kernel updates/dkms", "kernel"},
	} {
		root := files{"etc/depmod.d/dist.conf": c.config}.Write(t, t.TempDir())
		for dir := range strings.FieldsSeq(c.directories) {
			files{dir + "/a.ko": module()}.Write(t, filepath.Join(root, modulesDir))
		}
		want := c.want + "/a.ko"
		if got := chosenIn(t, root); got != want {
			t.Errorf("%q: chose %s, want %s", c.config, got, want)
		}
		fixture.Check(t, exec.Command("/sbin/depmod", "-b", root, "-C", root+"/etc/depmod.d", kmodtest.Release).Run())
		list, err := os.ReadFile(filepath.Join(root, modulesDir, "modules.dep"))
		fixture.Check(t, err)
		if string(list) != want+":\n" {
			t.Errorf("%q: depmod chose %s, want %s", c.config, list, want)
		}
	}
}

func TestLinksAmongModules(t *testing.T) {
	root := files{modulesDir + "/kernel/a.ko": module(), "opt/vendor/a.ko.xz": module()}.Write(t, t.TempDir())
	dir := filepath.Join(root, modulesDir)
	kmodtest.Links{"updates/a.ko": "/gone/a.ko", "kernel/up": "..", "kernel/loop": "loop"}.Write(t, dir)
	if got := chosenIn(t, root); got != "kernel/a.ko" {
		t.Errorf("beside a link to nothing, chose %s", got)
	}
	kmodtest.Links{"extra": "/opt/vendor"}.Write(t, dir)
	if got := chosenIn(t, root); got != "extra/a.ko.xz" {
		t.Errorf("beside a link to a directory, chose %s", got)
	}

	// The system itself would fail to load it, so no other copy stands in.
	files{"modules.dep": "updates/a.ko:\n"}.Write(t, dir)
	x, err := Open(dir)
	fixture.Check(t, err)
	const want = "updates/a.ko is a link to nothing; if it is in a node image, name the image's root with mkibboot -root"
	if _, err = x.Module("a"); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v", err)
	}
}

func TestRivalFiles(t *testing.T) {
	for want, rivals := range map[string]files{
		"updates/dkms/a.ko.xz": {"kernel/a.ko": module(), "extra/a.ko": module(), "weak-updates/a.ko": module()},
		"extra/mlnx/a.ko":      {"kernel/a.ko": module(), "weak-updates/a.ko": module()},
		"kernel/a.ko":          {"updates/a.ko": module(), "modules.dep": "kernel/a.ko:\n"},
		"kernel/x/a.ko":        {"build/a.ko": module(), "modules.dep": "gone/a.ko: kernel/b.ko\n../a.ko:\n"},
	} {
		rivals[want] = module()
		x, err := Open(rivals.Write(t, t.TempDir()))
		fixture.Check(t, err)
		m, err := x.Module("a")
		fixture.Check(t, err)
		if m.Path != want {
			t.Errorf("chose %s, want %s", m.Path, want)
		}
	}
}

func FuzzOrder(f *testing.F) {
	f.Add("override", "m 6.* extra", "extra/m.ko", "kernel/m.ko")
	f.Add("search", "updates built-in", "updates/m.ko.xz", "m.ko")
	f.Fuzz(func(t *testing.T, command, args, a, b string) {
		o := newOrder([]kmod.Directive{{Command: command, Args: strings.Fields(args)}}, kmodtest.Release)
		if o.compare(a, b) != -o.compare(b, a) {
			t.Errorf("%q and %q have no order", a, b)
		}
	})
}
