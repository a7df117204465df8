package trust

import (
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"github.com/ibboot/ibboot/internal/report"
)

// A DateError is a certificate that is not valid by the clock. On a node that
// has just started, the clock is the likelier culprit.
type DateError struct {
	Subject                  string
	Now, NotBefore, NotAfter time.Time
}

func (e *DateError) Error() string {
	day := func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }
	return fmt.Sprintf("the certificate %.100q is valid from %s to %s, and the clock reads %s", e.Subject, day(e.NotBefore), day(e.NotAfter), day(e.Now))
}

// Advice implements report.Advisor.
func (e *DateError) Advice() (string, []string) {
	return report.FetchFailed, []string{"if the clock is wrong, name a time server in DHCP (option 42); otherwise renew the certificate"}
}

// AsDateError returns what a certificate check at now said about dates, or nil
// if it did not fail on them.
func AsDateError(err error, now time.Time) *DateError {
	invalid, ok := errors.AsType[x509.CertificateInvalidError](err)
	if !ok || invalid.Reason != x509.Expired {
		return nil
	}
	return &DateError{invalid.Cert.Subject.CommonName, now, invalid.Cert.NotBefore, invalid.Cert.NotAfter}
}
