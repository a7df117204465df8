package fetch

import (
	"bytes"
	"encoding/pem"
	"errors"
	"io"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
	"time"

	"aead.dev/minisign"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/image"
)

func policy(t *testing.T, c image.Config) *trust.Policy {
	p, err := trust.New(c)
	must(t, err)
	return p
}

func serveTLS(t *testing.T, h handler) (*server, image.Config) {
	s := newServer(t, h)
	s.StartTLS()
	return s, image.Config{CA: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}))}
}

func newSigner(t *testing.T) (sign func([]byte) []byte, c image.Config) {
	public, private, err := minisign.GenerateKey(nil)
	must(t, err)
	return func(content []byte) []byte {
		r := minisign.NewReader(bytes.NewReader(content))
		_, err := io.Copy(io.Discard, r)
		must(t, err)
		return r.Sign(private)
	}, image.Config{Keys: []string{public.String()}}
}

func (n *node) distrusts(address, why string, r ...Request) {
	n.t.Helper()
	// A search for configs goes on past a missing file, but not a bad one.
	if n.fails(address, why, r...); !errs.Has[*trust.Error](n.err) || errors.Is(n.err, ErrNotFound) {
		n.t.Errorf("%v is of the wrong kind", n.err)
	}
}

func TestHTTPS(t *testing.T) {
	content, n := noise(t, 3*threshold, 1), newNode(t)
	s, c := serveTLS(t, inTurn(breaking(static(content), 1000), static(content)))
	n.fails(s.URL, "the site's CA is not built in")
	n.Trust, n.Now = policy(t, c), func() time.Time { return time.Unix(-1, 0) }
	if n.fails(s.URL, "the clock reads 1969-12-31"); !errs.Has[*trust.DateError](n.err) {
		t.Errorf("%v is not a DateError", n.err)
	}
	n.Now = nil
	n.fails(strings.Replace(s.URL, "127.0.0.1", "localhost", 1), "not localhost")
	n.fails(strings.Replace(serve(t, status(200)).URL, "http", "https", 1), "does not speak TLS")
	n.gets(s.URL+digest(content), content)
}

func TestOneFlippedBitIsRefused(t *testing.T) {
	sign, c := newSigner(t)
	random := rand.New(rand.NewPCG(1, 2))
	for _, size := range []int{1, 65536, 519317, 3 * threshold} {
		content, n := noise(t, size, 1), newNode(t)
		n.Trust = policy(t, c)
		signature := sign(content)
		n.gets(serve(t, files(map[string][]byte{"/f": content, "/f.minisig": signature})).URL+"/f?node=1"+digest(content), content)
		for _, bit := range []int{0, random.IntN(8 * size), 8*size - 1} {
			flipped := bytes.Clone(content)
			flipped[bit/8] ^= 1 << (bit % 8)
			s := serve(t, files(map[string][]byte{"/f": flipped, "/f.minisig": signature}))
			n.distrusts(s.URL+"/f", "does not match its signature")
			n.distrusts(s.URL+"/f"+digest(flipped), "does not match its signature")
		}
	}
}

func TestSignaturesThatAreMissingOrLate(t *testing.T) {
	sign, c := newSigner(t)
	stranger, _ := newSigner(t)
	small, large, n := []byte("#!ipxe\n"), noise(t, 3*threshold, 1), newNode(t)
	n.Trust = policy(t, c)
	s := serve(t, files(map[string][]byte{"/small": small, "/large": large, "/other": small, "/other.minisig": stranger(small)}))
	n.distrusts(s.URL+"/large", "no signature at "+s.URL+"/large.minisig")
	if got := len(s.requests.all()); got != 2 {
		t.Errorf("an unsigned file was downloaded, in %d requests", got)
	}
	n.distrusts(s.URL+"/small", "no signature at", Request{Config: true})
	n.distrusts(s.URL+"/other", "this image trusts only")
	n.distrusts(serve(t, static(small)).URL+"/any", "not a minisign signature")
	n.gets(serve(t, inTurn(static(small), status(503), files(map[string][]byte{"/f": small, "/f.minisig": sign(small)}))).URL+"/f", small)
}

func TestAMirrorWithBadBytesIsPassedOver(t *testing.T) {
	sign, c := newSigner(t)
	good, n := []byte("good"), newNode(t)
	mirror := serve(t, files(map[string][]byte{"/f": []byte("evil"), "/f.minisig": sign(good)}))
	n.Trust, n.BootServers, n.Mirrors = policy(t, c), []string{"127.0.0.1"}, []*url.URL{parse(t, mirror.URL)}
	n.gets(serve(t, files(map[string][]byte{"/f": good, "/f.minisig": sign(good)})).URL+"/f", good)
}

func TestScriptsOverHTTPS(t *testing.T) {
	script, n := []byte("#!ipxe\nboot\n"), newNode(t)
	folder := files(map[string][]byte{"/script": script, "/text": []byte("text"), "/kernel": []byte("MZ\x00")})
	plain := serve(t, folder)
	s, c := serveTLS(t, folder)
	_, keyed := newSigner(t)
	c.Keys = keyed.Keys
	n.Trust = policy(t, c)
	n.distrusts(s.URL+"/script", "no signature")

	c.HTTPSScripts = true
	n.Trust = policy(t, c)
	if !n.gets(s.URL+"/script", script).ScriptOnly || !n.gets(s.URL+"/text", []byte("text")).ScriptOnly {
		t.Error("unsigned text could be booted")
	}
	n.distrusts(s.URL+"/kernel", "no signature", Request{Config: true})
	n.distrusts(plain.URL+"/script", "no signature")
	toPlain, _ := serveTLS(t, inTurn(status(302, "Location", plain.URL+"/script"), status(404)))
	n.distrusts(toPlain.URL, "no signature")
	n.distrusts(serve(t, inTurn(status(302, "Location", s.URL+"/script"), status(404))).URL, "no signature")
}

// Half of a script must not come by plain HTTP and be finished by HTTPS.
func TestAResumedScriptIsNoMoreSecureThanItsFirstPart(t *testing.T) {
	script, n := []byte("#!ipxe\nboot\n"), newNode(t)
	plain := serve(t, breaking(static(script), 8))
	s, c := serveTLS(t, inTurn(status(302, "Location", plain.URL), files(map[string][]byte{"/script": script})))
	_, keyed := newSigner(t)
	c.Keys, c.HTTPSScripts = keyed.Keys, true
	n.Trust = policy(t, c)
	n.distrusts(s.URL+"/script", "no signature")
}

func TestAskingForASignatureEnrolsNoNode(t *testing.T) {
	sign, keyed := newSigner(t)
	script, n := []byte("#!ipxe\n"), newNode(t)
	n.Trust = policy(t, keyed)
	const mac = "00-02-c9-aa-00-11"
	dated := with(chunked(script), "Last-Modified", "Mon, 01 Jan 2001 00:00:00 GMT")
	for path, h := range map[string]handler{
		"/ipxe/" + mac + "?assetkey=&uuid=":                 chunked(script),
		"/ipxe/00:02:c9:03:00:aa:00:11":                     chunked(script),
		"/provision/00%3A02%3Ac9%3Aaa%3A00%3A11?stage=ipxe": chunked(script),
		"/ww/kernel/" + mac:                                 dated,
	} {
		s := serve(t, h)
		if n.distrusts(s.URL+path, "might enrol a new node"); len(s.requests.all()) != 1 {
			t.Errorf("%s took %d requests", path, len(s.requests.all()))
		}
	}
	for path, h := range map[string]handler{
		"/ipxe/" + mac: static(script), "/old/ipxe/" + mac: dated, "/ipxe/" + mac + ".ipxe": chunked(script),
		"/nodes/" + mac: chunked(script), "/pxelinux.cfg/01-" + mac: chunked(script),
	} {
		n.gets(serve(t, inTurn(h, files(map[string][]byte{path + ".minisig": sign(script)}))).URL+path, script)
	}
}
