package disk

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
)

// made returns an image of 34 MiB after the commands, which call it IMAGE, and what blkid finds in it.
func made(t *testing.T, commands ...string) (image, map[string]string) {
	t.Helper()
	dir := t.TempDir()
	var output string
	for _, command := range append(append([]string{"truncate -s 34M IMAGE"}, commands...), "blkid -p -o export IMAGE") {
		words := strings.Split(command, " ")
		var err error
		output, err = fixture.Exec(dir, words[0], words[1:]...)
		fixture.Check(t, err)
	}
	found := map[string]string{}
	for line := range strings.SplitSeq(output, "\n") {
		name, value, _ := strings.Cut(line, "=")
		found[name] = value
	}
	data, err := os.ReadFile(filepath.Join(dir, "IMAGE"))
	fixture.Check(t, err)
	return data, found
}

func TestFormatsAsBlkidSpellsThem(t *testing.T) {
	for _, command := range []string{
		"mke2fs -q -t ext2 IMAGE", "mke2fs -q -t ext3 -L old IMAGE", "mke2fs -q -t ext4 -L sixteen-letters! IMAGE",
		"mformat -i IMAGE -T 4096 ::", "mformat -i IMAGE -v ESP -T 69632 ::", "mformat -i IMAGE -F -v BIG -c 1 -T 69632 ::",
		"mkswap -q -L swap IMAGE",
	} {
		im, want := made(t, command)
		got := probe(im.reader())
		if got.Type != want["TYPE"] || got.UUID != want["UUID"] || got.Label != want["LABEL"] || (got.Unusable == nil) == (got.Type == "swap") {
			t.Errorf("%s: got %+v, and blkid has %v", command, got, want)
		}
	}
}

func TestDirty(t *testing.T) {
	ext4, _ := made(t, "mke2fs -q -t ext4 IMAGE")
	recovering, _ := made(t, "mke2fs -q -t ext4 IMAGE", "debugfs -w -R feature\tneeds_recovery IMAGE")
	fat16, _ := made(t, "mformat -i IMAGE -T 69632 ::")
	fat32, _ := made(t, "mformat -i IMAGE -F -c 1 -T 69632 ::")
	for name, im := range map[string]image{
		"a journal to replay": recovering,
		"no clean unmount":    ext4.with(1024+58, "\x00"),
		"errors":              ext4.with(1024+58, "\x03"),
		"orphans":             ext4.with(1024+232, "\x0c"),
		"FAT16":               fat16.with(37, "\x01"),
		"FAT32":               fat32.with(65, "\x01"),
	} {
		if got := probe(im.reader()).Unusable; !errors.Is(got, ErrDirty) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestContainers(t *testing.T) {
	const size = 1<<20 + 512*5
	xfs := make(image, size).with(0, "XFSB").with(108, "boot")
	v1 := xfs.with(1<<20-8192, mdMagic+"\x01").with(1<<20-8192+144, "\xf0\x07")
	for name, c := range map[string]struct {
		image
		want string
	}{
		"plain":                 {xfs, "xfs boot <nil>"},
		"md 0.90":               {xfs.with(1<<20-1<<16, mdMagic), "linux_raid_member boot it is a member of a RAID"},
		"md 1.0":                {v1, "linux_raid_member boot it is a member of a RAID"},
		"another volume's 1.0":  {v1.with(1<<20-8192+144, "\x10"), "xfs boot <nil>"},
		"md 1.2 over an old fs": {xfs.with(4096, mdMagic), "linux_raid_member  it is a member of a RAID"},
		"Intel":                 {xfs.with(size-1024, "Intel Raid ISM Cfg Sig. 1.1.00"), "linux_raid_member boot it is a member of a RAID"},
		"DDF":                   {xfs.with(size-512, "\xde\x11\xde\x11"), "linux_raid_member boot it is a member of a RAID"},
		"LVM":                   {xfs.with(512, "LABELONE").with(536, "LVM2 001"), "LVM2_member  it belongs to LVM"},
		"LUKS":                  {xfs.with(0, "LUKS\xba\xbe"), "crypto_LUKS  it is encrypted with LUKS"},
		"one sector":            {make(image, 512), "  it holds no ext4, XFS or FAT"},
	} {
		f := probe(c.reader())
		if got := fmt.Sprintf("%s %s %v", f.Type, f.Label, f.Unusable); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestADiskInAMirrorHasNoUsableVolume(t *testing.T) {
	d, err := Read("sda", mbrDisk().with(512*8, "XFSB").with(512*(sectors-2), "Intel Raid ISM Cfg Sig.").reader(), 512)
	if err != nil || d.Volumes[0].Type != "xfs" || !errors.Is(d.Volumes[0].Unusable, errRAID) {
		t.Errorf("got %+v, %v", d, err)
	}
}

func FuzzProbe(f *testing.F) {
	f.Add([]byte("XFSB"), []byte(mdMagic), uint32(1<<17))
	f.Add([]byte(make(image, 1100).with(1080, "\x53\xef")), []byte{}, uint32(1100))
	f.Fuzz(func(t *testing.T, head, tail []byte, size uint32) {
		im := make(image, size%(1<<18)).with(0, string(head))
		got := probe(im.with(max(0, len(im)-len(tail)), string(tail)).reader())
		if got.Unusable == nil && !strings.Contains(" ext2 ext3 ext4 xfs vfat ", " "+got.Type+" ") {
			t.Errorf("%+v would be mounted", got)
		}
	})
}
