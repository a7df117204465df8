package sniff

import (
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/internal/text"
	"github.com/ibboot/ibboot/lab/fixture"
)

func section(file string) *io.SectionReader {
	return io.NewSectionReader(strings.NewReader(file), 0, int64(len(file)))
}

// signatureOf also reports whether the signature covers the file.
func signatureOf(t *testing.T, file string) (Signature, bool, error) {
	s, err := ReadSignature(section(file))
	if err != nil {
		return s, false, err
	}
	covers, err := s.Covers(section(file))
	fixture.Check(t, err)
	if name := s.String(); text.Escape(name) != name {
		t.Errorf("the signer %q is not fit to print", name)
	}
	return s, covers, nil
}

func TestDebiansSignature(t *testing.T) {
	s, covers, err := signatureOf(t, fixture.ReadFile(t, fixture.Root(t, "build/vmlinuz")))
	if err != nil || !covers || s.Issuer != "Debian Secure Boot CA" || !strings.HasPrefix(s.Signer, "Debian Secure Boot Signer") {
		t.Errorf("got %v, covering %v, %v", s, covers, err)
	}
}

func TestDebiansKernelSignedAnew(t *testing.T) {
	s, covers, err := signatureOf(t, fixture.NewIssuer(t, "CA").Sign(t, "signer", fixture.ReadFile(t, fixture.Root(t, "build/vmlinuz"))))
	if err != nil || !covers || s.Issuer != "CA" {
		t.Errorf("got %v, covering %v, %v", s, covers, err)
	}
}

func TestIssuersAreToldApartByTheirKeys(t *testing.T) {
	site, namesake := fixture.NewIssuer(t, "Site CA"), fixture.NewIssuer(t, "Site CA")
	sign := func(issuer fixture.Issuer, signer string) Signature {
		s, covers, err := signatureOf(t, issuer.Sign(t, signer, string(sample.BzImage())))
		if want := `"` + signer + `" under "Site CA"`; err != nil || !covers || s.String() != want {
			t.Fatalf("got %v, covering %v, %v; want %s", s, covers, err, want)
		}
		return s
	}
	if first := sign(site, "2025"); !first.SameIssuer(sign(site, "2026")) || first.SameIssuer(sign(namesake, "2025")) {
		t.Error("the issuers are compared by the signer, or by name")
	}
}

func TestASignerThatDoesNotNameItsIssuersKey(t *testing.T) {
	site := fixture.NewIssuer(t, "Site CA")
	signed := site.Sign(t, "signer", string(sample.BzImage()))
	const authorityKeyID, unknown = "\x06\x03\x55\x1d\x23", "\x06\x03\x55\x1d\x7f"
	with, _, err := signatureOf(t, signed)
	fixture.Check(t, err)
	without, _, err := signatureOf(t, strings.ReplaceAll(signed, authorityKeyID, unknown))
	if err != nil || !strings.Contains(signed, authorityKeyID) || !with.SameIssuer(without) || !without.SameIssuer(with) {
		t.Errorf("%v is taken for another issuer's: %v", without, err)
	}
}

func TestNamesAreFitToPrint(t *testing.T) {
	s, _, err := signatureOf(t, fixture.NewIssuer(t, "CA\x1b[2J").Sign(t, "a\nb", string(sample.BzImage())))
	if want := `"a\nb" under "CA\x1b[2J"`; err != nil || s.String() != want {
		t.Errorf("got %q, %v; want %s", s, err, want)
	}
}

func TestNoSignatureAndAnUnreadableOne(t *testing.T) {
	for _, file := range [][]byte{nil, []byte("text"), sample.BzImage(), sample.Image()} {
		if _, _, err := signatureOf(t, string(file)); !errors.Is(err, ErrUnsigned) {
			t.Errorf("%.4q gives %v", file, err)
		}
	}
	if _, _, err := signatureOf(t, string(sample.Signed(sample.BzImage()))); err == nil || errors.Is(err, ErrUnsigned) {
		t.Errorf("a signature of zeros gives %v", err)
	}
}

func TestASignatureCoversNoOtherProgram(t *testing.T) {
	signed := fixture.NewIssuer(t, "CA").Sign(t, "signer", string(sample.BzImage()))
	const checksum, signatureEntry = 0x98, 0xe8
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		file, at := []byte(signed), random.IntN(len(signed))
		file[at] ^= 1 << random.IntN(8)
		hashed := at < sample.Size && at&^3 != checksum && at&^7 != signatureEntry
		if _, covers, err := signatureOf(t, string(file)); err == nil && covers && hashed {
			t.Fatalf("a change at %#x goes unnoticed", at)
		}
	}
}

func FuzzReadSignature(f *testing.F) {
	f.Add(fixture.NewIssuer(f, "CA").Sign(f, "signer", string(sample.BzImage())))
	f.Fuzz(func(t *testing.T, file string) {
		if s, _, err := signatureOf(t, file); err == nil && !s.SameIssuer(s) {
			t.Errorf("%v differs from itself", s)
		}
	})
}
