package trust

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/smallstep/pkcs7"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/text"
)

// maxCMS holds a long chain, and bounds what nesting can cost the BER reader.
const maxCMS = 64 << 10

// VerifyCMS checks a detached CMS signature as iPXE's imgverify does: each
// signer, or each of the given name, must have signed f with a code-signing
// certificate under the site's CA. It fails with an *Error, or a *DateError.
func (p *Policy) VerifyCMS(f, signature *payload.File, signer string, now time.Time) error {
	if p.Roots() == nil {
		return &Error{Reason: "no signature can be verified, because no CA is built into this image"}
	}
	if signature.Size() > maxCMS {
		return &Error{Reason: fmt.Sprintf("the signature is %s, over the limit of %s", text.Size(signature.Size()), text.Size(maxCMS))}
	}
	der, err := io.ReadAll(signature.Reader())
	if err != nil {
		return err
	}
	message, err := parseCMS(der)
	if err != nil {
		return &Error{Reason: "the signature is not in CMS form, as openssl cms -sign -binary -outform DER makes it"}
	}
	verified := false
	signers := message.Signers
	for i := range signers {
		message.Signers = signers[i : i+1]
		cert := message.GetOnlySigner()
		if cert == nil {
			return &Error{Reason: "the signature does not include its signer's certificate"}
		}
		if signer != "" && !strings.EqualFold(cert.Subject.CommonName, signer) && cert.VerifyHostname(signer) != nil {
			continue
		}
		if err := p.verifySigner(f, message, cert, now); err != nil {
			return err
		}
		verified = true
	}
	switch {
	case verified:
		return nil
	case signer != "":
		return &Error{Reason: fmt.Sprintf("it has no signature by %q", signer)}
	}
	return &Error{Reason: "the signature has no signer"}
}

func parseCMS(der []byte) (message *pkcs7.PKCS7, err error) {
	if block, _ := pem.Decode(der); block != nil {
		der = block.Bytes
	}
	// The library's BER reader indexes by lengths that the sender chose.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("malformed: %v", cause)
		}
	}()
	return pkcs7.Parse(der)
}

func (p *Policy) verifySigner(f *payload.File, message *pkcs7.PKCS7, cert *x509.Certificate, now time.Time) error {
	name := text.Escape(cert.Subject.CommonName)
	refuse := func(format string, args ...any) error {
		return &Error{Reason: text.Escape(fmt.Sprintf(format, args...))}
	}
	// Verify takes a certificate that lists no usage as fit for any. iPXE does not.
	if !slices.Contains(cert.ExtKeyUsage, x509.ExtKeyUsageCodeSigning) || cert.KeyUsage&x509.KeyUsageDigitalSignature == 0 {
		return refuse("the certificate of %s lacks the usages digitalSignature and codeSigning", name)
	}
	intermediates := x509.NewCertPool()
	for _, c := range message.Certificates {
		intermediates.AddCert(c)
	}
	_, err := cert.Verify(x509.VerifyOptions{
		Roots: p.roots, Intermediates: intermediates, CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageCodeSigning},
	})
	if date := AsDateError(err, now); date != nil {
		return date
	}
	if err != nil {
		return refuse("the site's CA does not vouch for %s: %v", name, err)
	}
	return f.View(func(content []byte) error {
		message.Content = content
		if err := message.Verify(); err != nil {
			return refuse("it does not match its signature by %s", name)
		}
		return nil
	})
}
