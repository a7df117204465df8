package handoff

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/lab/fixture"
)

func TestToolsAreKnownByTheirFiles(t *testing.T) {
	archive := func(names ...string) (all string) {
		for _, name := range names {
			all += fixture.Archive(t, fixture.Files{name: "x"})
		}
		return all
	}
	var packed strings.Builder
	w := gzip.NewWriter(&packed)
	_, err := io.WriteString(w, archive("etc/initrd-release", "usr/libexec/nm-initrd-generator"))
	fixture.Check(t, errors.Join(err, w.Close()))
	for name, c := range map[string]struct {
		initrd                          string
		klibc, networkd, networkManager Answer
	}{
		"initramfs-tools": {archive("kernel/x86/microcode/a", "conf/initramfs.conf", "usr/bin/sh"), Yes, No, No},
		"NetworkManager":  {archive("etc/initrd-release", "usr/bin/sh", "usr/libexec/nm-initrd-generator", "scripts/own"), No, No, Yes},
		"networkd":        {archive("early_cpio", "etc/systemd/system/multi-user.target.wants/systemd-networkd.service"), No, Yes, No},
		"compressed":      {packed.String(), No, No, Yes},
		"a bare init":     {archive("init"), No, No, No},
		"bzip2":           {"BZh91AY&SY", Unknown, Unknown, Unknown},
		"a large file":    {fixture.Archive(t, fixture.Files{"a": strings.Repeat("x", 33<<20)}), Unknown, No, No},
	} {
		file, err := payload.FromBytes(name, []byte(c.initrd))
		fixture.Check(t, err)
		in := func(tool *Tool) Answer { return tool.In(t.Context(), []payload.Initrd{{File: file}}) }
		if got, want := fmt.Sprint(in(klibc), in(networkd), in(networkManager)), fmt.Sprint(c.klibc, c.networkd, c.networkManager); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
		fixture.Check(t, file.Close())
	}
}
