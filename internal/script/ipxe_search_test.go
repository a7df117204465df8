package script

import (
	"errors"
	"fmt"
	"net/url"
	"testing"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
)

func TestEachIPXELooksForAutoexecInItsOwnPlaces(t *testing.T) {
	const beside, root = "://head/d/autoexec.ipxe", "://head/autoexec.ipxe"
	for _, c := range []struct{ texts, byTFTP, byHTTP string }{
		{"2.0.0 (g12798)\x00file:autoexec.ipxe", "tftp" + beside + " tftp" + root, "http" + beside + " http" + root},
		{"1.21.1+git20250501.dad20602+dfsg-1\x00file:autoexec.ipxe", "tftp" + root, "http" + beside},
		{"1.0.0+\x00file:autoexec.ipxe", "tftp" + root, "http" + beside},
		{"1.21.1+ (gde8a0)\x00autoexec.ipxe", "tftp" + beside, ""},
		{"1.21.1+git-20220113.fbbdc3926-0ubuntu2\x00autoexec.ipxe", "", ""},
		{"1.0.0+git-20190125.36a4c85-5.1", "", ""},
	} {
		binary, err := payload.FromBytes("iPXE", sample.EFI(sample.AMD64, ".data", c.texts+"\x00"))
		if err != nil {
			t.Fatal(err)
		}
		for scheme, want := range map[string]string{"tftp": c.byTFTP, "http": c.byHTTP} {
			binary.URL = &url.URL{Scheme: scheme, Host: "head", Path: "/d/snponly.efi"}
			if got := fmt.Sprint(autoexecURLs(binary)); got != "["+want+"]" {
				err = errors.Join(err, fmt.Errorf("%q by %s looks in %s, want [%s]", c.texts, scheme, got, want))
			}
		}
		if err := errors.Join(err, binary.Close()); err != nil {
			t.Error(err)
		}
	}
}
