package initramfs

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"
	"testing/fstest"

	"aead.dev/minisign"

	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/linux/kmod/kmodtest"
)

func TestSiteSettings(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	must(t, err)
	ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	secret := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
	key, _, err := minisign.GenerateKey(rand.Reader)
	must(t, err)
	keyFile := "untrusted comment: minisign public key\n" + key.String() + "\n"
	fromWindows := func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", " \r\n") }

	spec := setUp(t, kmodtest.Kernel(), files{
		"ca.pem": ca, "ca.der": string(der), "ca-windows.pem": fromWindows(ca), "ca-and-key.pem": secret + ca,
		"key.pub": keyFile, "key-bare.pub": key.String(), "key-windows.pub": fromWindows(keyFile),
	})
	spec.Defaults, spec.HTTPSScripts = []string{"pkey=0x8010", "append=a \"b\"\nc"}, true
	spec.Keys = []string{"key.pub", "key-bare.pub", "key-windows.pub"}
	for _, file := range []string{"ca.pem", "ca.der", "ca-windows.pem", "ca-and-key.pem"} {
		spec.CA = []string{file}
		config, err := image.Load(fstest.MapFS{image.Path: {Data: []byte(build(t, spec).content[image.Path])}})
		must(t, err)
		same(t, file, config.CA, ca)
		same(t, "keys", strings.Join(config.Keys, " "), key.String())
		same(t, "defaults", strings.Join(config.Defaults, "|"), strings.Join(spec.Defaults, "|"))
		same(t, "scripts by HTTPS", config.HTTPSScripts, true)
	}

	same(t, "the first part", build(t, spec).Parts[0].Files[0].Path, "/"+image.Path)

	swapped := spec
	swapped.CA = spec.Keys
	refused(t, swapped, "key.pub: no certificate")
	swapped.CA, swapped.Keys = spec.CA, []string{"ca.pem"}
	refused(t, swapped, "ca.pem: not a minisign public key")
	spec.Shell = "rescue"
	refused(t, spec, "cannot hold a rescue shell")
}
