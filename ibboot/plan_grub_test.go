package ibboot_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
)

func TestTheOptionNamesGRUBsDialect(t *testing.T) {
	server := serve(t, map[string]string{
		"/grub.efi": string(sample.GRUBWith("cmdpath", "", "", nil)), "/vmlinuz": kernel,
		"/grub.cfg": "timeout=0; default='9.4 compute'\nmenuentry Install { linux /vmlinuz job=wipe; }\nmenuentry '9.4 compute' { linux /vmlinuz job=compute; }\n",
	})
	for _, c := range []struct{ file, option, want string }{
		{"/grub.cfg", "", "set ibboot.grub"},
		{"/grub.cfg", "rhel9", "job=compute"},
		{"/grub.cfg", "upstream", "job=wipe"},
		{"/grub.efi", "auto", "job=wipe"},
		{"/grub.efi", "rhel8", "job=compute"},
		{"/grub.efi", "rocky", "is no dialect of GRUB"},
	} {
		result, console, err := plan(t, ibboot.Config{GRUB: c.option}, ibboot.Question{BootFile: server + c.file})
		got := fmt.Sprint(err)
		if fault, ok := errors.AsType[*ibboot.Fault](err); ok {
			got += fmt.Sprint(fault.Next)
		} else if err == nil {
			got = result.Cmdline
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%+v: %s\n%s", c, got, console)
		}
	}
}
