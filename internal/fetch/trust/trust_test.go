package trust

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/payload"
)

const content = "#!ipxe\nkernel vmlinuz\nboot\n"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A desk is a folder where an administrator runs the real minisign and openssl.
type desk struct {
	testing.TB
	dir string
}

func newDesk(t testing.TB) desk {
	d := desk{t, t.TempDir()}
	must(t, os.WriteFile(filepath.Join(d.dir, "file"), []byte(content), 0o600))
	return d
}

func (d desk) run(command string) {
	d.Helper()
	cmd := exec.Command("sh", "-ec", command)
	cmd.Dir = d.dir
	if out, err := cmd.CombinedOutput(); err != nil {
		d.Fatalf("%s: %v\n%s", command, err, out)
	}
}

func (d desk) read(name string) []byte {
	d.Helper()
	b, err := os.ReadFile(filepath.Join(d.dir, name))
	must(d, err)
	return b
}

// key makes NAME.key and NAME.pub, and returns the public key as it is stored.
func (d desk) key(name string) string {
	d.run(fmt.Sprintf("minisign -GW -s %s.key -p %[1]s.pub", name))
	key, err := ParseKey(d.read(name + ".pub"))
	must(d, err)
	return key
}

const (
	forCA      = "-addext basicConstraints=critical,CA:TRUE -addext keyUsage=keyCertSign"
	forSigning = "-addext keyUsage=digitalSignature -addext extendedKeyUsage=codeSigning"
)

// certificate makes NAME.key and NAME.crt, signed by issuer if there is one.
func (d desk) certificate(name, issuer, options string) {
	if issuer != "" {
		options += fmt.Sprintf(" -CA %s.crt -CAkey %[1]s.key", issuer)
	}
	if !strings.Contains(options, "-newkey") {
		options += " -newkey ec -pkeyopt ec_paramgen_curve:P-256"
	}
	d.run(fmt.Sprintf("openssl req -config /dev/null -x509 -nodes -days 2 -subj /CN=%s -keyout %[1]s.key -out %[1]s.crt %s", name, options))
}

func (d desk) signCMS(signer, options string) []byte {
	d.run(fmt.Sprintf("openssl cms -sign -binary -in file -signer %s.crt -inkey %[1]s.key -outform DER -out file.sig %s", signer, options))
	return d.read("file.sig")
}

func policy(t testing.TB, c image.Config) *Policy {
	p, err := New(c)
	must(t, err)
	return p
}

func withFile(b []byte, use func(*payload.File) error) error {
	f, err := payload.FromBytes("test", b)
	if err != nil {
		return err
	}
	return errors.Join(use(f), f.Close())
}

func checkMinisign(p *Policy, file string, signature []byte) error {
	s, err := p.Signature(signature)
	if err != nil {
		return err
	}
	h, err := NewHash()
	if err != nil {
		return err
	}
	h.Write([]byte(file))
	return withFile([]byte(file), func(f *payload.File) error { return s.Verify(f, h.Sum(nil)) })
}

func checkCMS(p *Policy, file string, signature []byte, signer string, now time.Time) error {
	return withFile([]byte(file), func(f *payload.File) error {
		return withFile(signature, func(s *payload.File) error { return p.VerifyCMS(f, s, signer, now) })
	})
}

func refused(t testing.TB, err error, why string) {
	t.Helper()
	if !errs.Has[*Error](err) || !strings.Contains(err.Error(), why) {
		t.Errorf("got %v, want a refusal that says %q", err, why)
	}
}

func flip(b []byte, bit int) []byte {
	b = bytes.Clone(b)
	b[bit/8] ^= 1 << (bit % 8)
	return b
}

func TestMinisign(t *testing.T) {
	d := newDesk(t)
	p := policy(t, image.Config{Keys: []string{d.key("old"), d.key("site")}})
	for _, format := range []string{"", "-l", "-t ' spaced\tcomment é '"} {
		d.run("minisign -S -s site.key -m file " + format)
		signature := d.read("file.minisig")
		must(t, checkMinisign(p, content, signature))
		for bit := range 8 * len(content) {
			refused(t, checkMinisign(p, string(flip([]byte(content), bit)), signature), "does not match its signature")
		}
		refused(t, checkMinisign(p, content+"\n", signature), "does not match")
		refused(t, checkMinisign(p, content, bytes.Replace(signature, []byte("\ntrusted comment: "), []byte("\ntrusted comment: x"), 1)), "was altered")
	}
	d.run("openssl dgst -blake2b512 -binary -out hash file; minisign -Sl -s site.key -m hash")
	refused(t, checkMinisign(p, string(d.read("hash")), d.read("hash.minisig")), "64 bytes")
	d.key("stranger")
	d.run("minisign -S -s stranger.key -m file")
	refused(t, checkMinisign(p, content, d.read("file.minisig")), "this image trusts only")
	refused(t, checkMinisign(p, content, []byte("<html>")), "not a minisign signature")
}

func TestCMS(t *testing.T) {
	d, now := newDesk(t), time.Now().Add(time.Hour)
	d.certificate("ca", "", forCA)
	d.certificate("between", "ca", forCA)
	d.certificate("rsa", "ca", forSigning+" -newkey rsa:1024")
	d.certificate("signer", "between", forSigning)
	d.certificate("web", "ca", "-addext keyUsage=digitalSignature")
	d.certificate("stranger", "", forSigning)
	p := policy(t, image.Config{CA: string(d.read("ca.crt"))})
	for signer, all := range map[string][]string{
		"rsa":    {"-noattr -certfile ca.crt", "", "-md sha512 -outform PEM"},
		"signer": {"-noattr -certfile between.crt", "-certfile between.crt"},
	} {
		for _, options := range all {
			signature := d.signCMS(signer, options)
			must(t, checkCMS(p, content, signature, "", now))
			must(t, checkCMS(p, content, signature, signer, now))
			refused(t, checkCMS(p, content, signature, "other", now), `no signature by "other"`)
			refused(t, checkCMS(p, "", signature, "", now), "does not match")
			for bit := 0; bit < 8*len(content); bit += 9 {
				refused(t, checkCMS(p, string(flip([]byte(content), bit)), signature, "", now), "does not match")
			}
		}
	}
	refused(t, checkCMS(p, "other", d.signCMS("rsa", "-nodetach"), "", now), "does not match")
	refused(t, checkCMS(p, content, d.signCMS("rsa", "-nocerts"), "", now), "does not include")
	refused(t, checkCMS(p, content, d.signCMS("signer", ""), "", now), "does not vouch")
	refused(t, checkCMS(p, content, d.signCMS("stranger", ""), "", now), "does not vouch")
	refused(t, checkCMS(p, content, d.signCMS("web", ""), "", now), "lacks the usages")
	refused(t, checkCMS(p, content, bytes.Repeat([]byte{0x30, 0x80}, maxCMS/2), "", now), "not in CMS form")
	refused(t, checkCMS(p, content, make([]byte, maxCMS+1), "", now), "over the limit")
	signature := d.signCMS("rsa", "-noattr")
	refused(t, checkCMS(nil, content, signature, "", now), "no CA is built into")
	if err := checkCMS(p, content, signature, "", time.Unix(0, 0)); !errs.Has[*DateError](err) {
		t.Errorf("in 1970, got %v", err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		if bit := random.IntN(8 * len(signature)); checkCMS(p, "other", flip(signature, bit), "", now) == nil {
			t.Errorf("with bit %d flipped, the signature fits another file", bit)
		}
	}
}

// asSaved returns a file as editors, mail and Windows pass it on.
func asSaved(file []byte) (forms [][]byte) {
	s := string(file)
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(s)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, form := range []string{
		strings.ReplaceAll(s, "\n", "\r\n"), strings.ReplaceAll(s, "\n", "\r"), strings.ReplaceAll(s, "\n", "\n\n"),
		strings.ReplaceAll(s, "\n", " \t\n"), "  " + strings.ReplaceAll(s, "\n", "\n\t"),
		"\ufeff" + s, "\n" + s, strings.TrimSpace(s), s + "\x1a", string(wide),
	} {
		forms = append(forms, []byte(form))
	}
	return forms
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	d := newDesk(t)
	key := d.key("site")
	for _, form := range append(asSaved(d.read("site.pub")), []byte(key), []byte("untrusted\u00a0comment:\n"+key)) {
		if got, err := ParseKey(form); got != key || err != nil {
			t.Errorf("%q gave %q: %v", form, got, err)
		}
	}
	d.run("minisign -S -s site.key -m file")
	for _, form := range asSaved(d.read("file.minisig")) {
		if err := checkMinisign(policy(t, image.Config{Keys: []string{key}}), content, form); err != nil {
			t.Errorf("%q: %v", form, err)
		}
	}
	d.certificate("ca", "", forCA)
	ca := d.read("ca.crt")
	block, _ := pem.Decode(ca)
	for _, form := range append(asSaved(ca), block.Bytes, append(d.read("ca.key"), ca...)) {
		if got, err := ParseCA(form); got != string(ca) || err != nil {
			t.Errorf("%q gave %q: %v", form, got, err)
		}
	}
}

func TestWrongFilesAreNamed(t *testing.T) {
	d := newDesk(t)
	d.key("site")
	d.certificate("ca", "", forCA)
	ca := d.read("ca.crt")
	for _, c := range []struct {
		parse func([]byte) (string, error)
		file  []byte
		why   string
	}{
		{ParseKey, d.read("site.key"), "secret key"},
		{ParseKey, ca, "not a minisign public key"},
		{ParseKey, nil, "not a minisign public key"},
		{ParseKey, bytes.Repeat(d.read("site.pub"), 2), "each key by itself"},
		{ParseCA, d.read("ca.key"), "no certificate found"},
		{ParseCA, bytes.Repeat(ca, 2)[:len(ca)+100], "cut short"},
	} {
		if _, err := c.parse(c.file); err == nil || !strings.Contains(err.Error(), c.why) {
			t.Errorf("got %v, want %q", err, c.why)
		}
	}
	for _, c := range []image.Config{{HTTPSScripts: true}, {Keys: []string{""}}, {CA: " "}} {
		if _, err := New(c); err == nil {
			t.Errorf("%+v was taken", c)
		}
	}
}

// What is read once reads the same again, as the loader does after the builder.
func FuzzKeyAndCA(f *testing.F) {
	d := newDesk(f)
	d.key("site")
	d.certificate("ca", "", forCA)
	f.Add(d.read("site.pub"))
	f.Add(d.read("ca.crt"))
	f.Fuzz(func(t *testing.T, file []byte) {
		for _, parse := range []func([]byte) (string, error){ParseKey, ParseCA} {
			if stored, err := parse(file); err == nil {
				if again, err := parse([]byte(stored)); again != stored {
					t.Errorf("%q became %q: %v", stored, again, err)
				}
			}
		}
	})
}

// No change to a signature makes it fit another file.
func FuzzSignatures(f *testing.F) {
	d := newDesk(f)
	d.certificate("ca", "", forCA)
	d.certificate("signer", "ca", forSigning)
	p := policy(f, image.Config{Keys: []string{d.key("site")}, CA: string(d.read("ca.crt"))})
	d.run("minisign -S -s site.key -m file")
	f.Add(d.read("file.minisig"))
	f.Add(d.signCMS("signer", ""))
	f.Fuzz(func(t *testing.T, signature []byte) {
		if checkMinisign(p, "other", signature) == nil || checkCMS(p, "other", signature, "", time.Now()) == nil {
			t.Error("it verified")
		}
	})
}
