// Package trust decides whether a file comes from the site: by a minisign
// signature from a built-in key, or by a CMS signature under the site's CA.
package trust

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"aead.dev/minisign"

	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/text"
)

// A Policy holds the keys and the CA that an image trusts. The nil Policy is a stock image's.
type Policy struct {
	roots        *x509.CertPool
	keys         []minisign.PublicKey
	httpsScripts bool
}

// An Error says why a file is not trusted. It wraps nothing, so that a missing
// signature is never taken for a missing file.
type Error struct {
	Reason   string
	Unsigned bool // there is no signature, as against a wrong one
}

func (e *Error) Error() string { return e.Reason }

// Advice implements report.Advisor.
func (e *Error) Advice() (string, []string) {
	return report.BadSignature, []string{"sign the file with a key or under the CA that is built into this image, and serve the signature beside it (docs/security.md)"}
}

// New checks a site's settings and returns their Policy.
func New(c image.Config) (*Policy, error) {
	p := &Policy{httpsScripts: c.HTTPSScripts}
	if c.CA != "" {
		certs, err := parseCertificates([]byte(c.CA))
		if err != nil {
			return nil, fmt.Errorf("the site's CA: %w", err)
		}
		p.roots = x509.NewCertPool()
		for _, cert := range certs {
			p.roots.AddCert(cert)
		}
	} else if c.HTTPSScripts {
		return nil, errors.New("accepting scripts over HTTPS needs the site's CA")
	}
	for _, s := range c.Keys {
		key, err := parseKey([]byte(s))
		if err != nil {
			return nil, fmt.Errorf("the site's keys: %w", err)
		}
		p.keys = append(p.keys, key)
	}
	return p, nil
}

// Roots returns the site's CA, or nil if it has none.
func (p *Policy) Roots() *x509.CertPool {
	if p == nil {
		return nil
	}
	return p.roots
}

// Locked reports whether every file needs a minisign signature.
func (p *Policy) Locked() bool { return p != nil && len(p.keys) > 0 }

// HTTPSScripts reports whether a script may be unsigned if Roots vouch for its server.
func (p *Policy) HTTPSScripts() bool { return p != nil && p.httpsScripts }

// ParseCA reads certificates in PEM or DER, and returns them as image.Config
// keeps them. Anything else in the file, such as a private key, is left out.
func ParseCA(file []byte) (string, error) {
	certs, err := parseCertificates(file)
	var out strings.Builder
	for _, cert := range certs {
		out.Write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw}))
	}
	return out.String(), err
}

func parseCertificates(file []byte) ([]*x509.Certificate, error) {
	if certs, err := x509.ParseCertificates(file); err == nil && len(certs) > 0 {
		return certs, nil
	}
	var certs []*x509.Certificate
	rest := tidy(file)
	begun := strings.Count(string(rest), "-----BEGIN CERTIFICATE-----")
	for {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			break
		}
		if block.Type != "CERTIFICATE" {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d: %w", len(certs)+1, err)
		}
		certs = append(certs, cert)
	}
	switch {
	case len(certs) < begun:
		return nil, errors.New("a certificate is cut short or damaged")
	case len(certs) == 0:
		return nil, errors.New("no certificate found, in PEM or DER")
	}
	return certs, nil
}

// tidy undoes what editors and pasting add: marks, indents and blank lines.
func tidy(file []byte) []byte {
	var out []byte
	for line := range strings.Lines(strings.ReplaceAll(text.Clean(file), "\u00a0", " ")) {
		if line = strings.Trim(line, " \t\n\ufeff"); line != "" {
			out = append(append(out, line...), '\n')
		}
	}
	return out
}
