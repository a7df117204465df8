package running

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
)

const (
	initramfs = "rootfs / rootfs rw,size=1g 0 0\nproc /proc proc rw 0 0\nnone /sys/firmware/efi/efivars efivarfs rw 0 0\ntmpfs /tmp tmpfs rw 0 0\n"
	disk      = "/dev/sda1 /mnt ext4 rw,relatime 0 0\n"
)

// A scene is a machine on which process 40 asks. Its parent is 30, whose parent is 1.
type scene struct {
	mounts, init, namespace string
	others                  []string // lines of /proc/PID/stat
	systemd                 bool
}

func (s scene) machine(t *testing.T) machine {
	m := machine{t.TempDir(), 40}
	files := map[string]string{"ibboot": "", "other": "", "proc/self/mounts": s.mounts, "proc/self/ns/mnt": ""}
	for _, stat := range append([]string{"1 (init) S 0 1 1", "2 (kthreadd) S 0 0 0", "30 (sh) S 1 30 30", "40 (ibboot) R 30 40 30"}, s.others...) {
		files["proc/"+strings.Fields(stat)[0]+"/stat"] = stat + " 0 -1\n"
	}
	if s.systemd {
		files["run/systemd/system/a.service"] = ""
	}
	for name, content := range files {
		fixture.Check(t, os.MkdirAll(filepath.Dir(m.path(name)), 0o755))
		fixture.Check(t, os.WriteFile(m.path(name), []byte(content), 0o644))
	}
	fixture.Check(t, os.Symlink(m.path("ibboot"), m.path("proc/self/exe")))
	fixture.Check(t, os.Symlink(m.path(s.init), m.path("proc/1/exe")))
	if s.namespace != "" {
		fixture.Check(t, os.Symlink(s.namespace, m.path("proc/self/ns/pid")))
	}
	return m
}

func TestSigns(t *testing.T) {
	const sshd = "77 (a) b (sshd) S 1 77 77"
	for name, c := range map[string]struct {
		scene
		want string
	}{
		"the rescue shell, with a disk and a job": {scene{mounts: initramfs + disk, init: "ibboot", namespace: "pid:[4026531836]", others: []string{sshd}}, ""},
		"ibboot as the init of a disk":            {scene{mounts: "/dev/sda1 / ext4 rw 0 0\n", init: "ibboot"}, ""},
		"a script in an initramfs":                {scene{mounts: initramfs, init: "other", others: []string{"41 (tee) S 30 40 30", "9 (gone) Z 1 9 9"}}, ""},
		"the same, with a disk to read":           {scene{mounts: initramfs + "/dev/sda1 /mnt ext4 ro,errors=rw 0 0\n", init: "other"}, ""},

		"a disk":                  {scene{mounts: initramfs + disk, init: "other"}, `"/mnt" (ext4) is mounted read-write`},
		"a network file system":   {scene{mounts: initramfs + "10.0.0.1@o2ib:/fs /scratch lustre rw 0 0\n", init: "other"}, `"/scratch" (lustre)`},
		"systemd in an initramfs": {scene{mounts: initramfs, init: "other", systemd: true}, "systemd"},
		"another service manager": {scene{mounts: initramfs, init: "other", others: []string{sshd}}, `"a) b (sshd" (process 77)`},
		"a root in tmpfs":         {scene{mounts: initramfs + "tmpfs / tmpfs rw 0 0\n", init: "other"}, "not the initramfs"},
		"a read-only root":        {scene{mounts: "head:/node / nfs4 ro 0 0\n", init: "other"}, "not the initramfs"},
		"a chroot":                {scene{mounts: "proc /proc proc rw 0 0\n", init: "other"}, "not the initramfs"},
		"a container's init":      {scene{mounts: "overlay / overlay rw 0 0\n", init: "ibboot", namespace: "pid:[4026532999]"}, "(overlay)"},
	} {
		if got, err := c.machine(t).sign(); err != nil || (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestWhatCannotBeReadIsNoPermission(t *testing.T) {
	for _, missing := range []string{"proc", "proc/self/mounts", "proc/30"} {
		m := scene{mounts: initramfs, init: "other"}.machine(t)
		fixture.Check(t, os.RemoveAll(m.path(missing)))
		if sign, err := m.sign(); err == nil {
			t.Errorf("without %s: got %q, and no error", missing, sign)
		}
	}
}

func FuzzParseStat(f *testing.F) {
	f.Add("a) S 1 (b\n", 7)
	f.Fuzz(func(t *testing.T, name string, session int) {
		want := process{pid: 5, parent: 1, session: session, name: name, state: "S"}
		if got, err := parseStat(fmt.Sprintf("5 (%s) S 1 5 %d 0\n", name, session)); got != want || err != nil {
			t.Errorf("got %+v, %v", got, err)
		}
		if p, err := parseStat(name); err == nil && !strings.Contains(name, p.name) {
			t.Errorf("%q gives %+v", name, p)
		}
	})
}
