package web

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch/timing"
	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/retry"
)

// explainHandshake says why a TLS handshake with u's server failed.
func (c *Client) explainHandshake(u *url.URL, err error) error {
	switch date := trust.AsDateError(err, c.now()); {
	case date != nil:
		return retry.Permanent(date)
	case (errs.Has[x509.UnknownAuthorityError](err) || errs.Has[x509.SystemRootsError](err)) && c.Trust.Roots() == nil:
		return advise(retry.Permanentf("no known CA vouches for the server, and the site's CA is not built in: %w", err),
			"build the CA that signed the server's certificate into the image, with mkibboot -ca")
	case errs.Has[x509.UnknownAuthorityError](err):
		return advise(retry.Permanentf("the site's CA does not vouch for the server: %w", err),
			"have the server send its intermediate certificates too, or build the CA that signed its certificate into the image, with mkibboot -ca")
	case errs.Has[x509.HostnameError](err):
		return advise(retry.Permanent(err), "use a name in the URL that the certificate lists, or add this one to the certificate's subjectAltName")
	case errs.Has[*tls.CertificateVerificationError](err):
		return advise(retry.Permanent(err), "give the server a certificate that is valid for a TLS server, under the site's CA")
	case errs.Has[tls.RecordHeaderError](err):
		return advise(retry.Permanentf("the server does not speak TLS on port %s", portOf(u)), "correct the port in the URL, or use http: in place of https:")
	}
	return fmt.Errorf("TLS handshake: %w", cut(err))
}

// awaitEntropy waits, and says so, until the kernel can supply TLS with keys.
// Since Linux 5.4 a blocked read makes it gather entropy from timing jitter.
func (c *Client) awaitEntropy(ctx context.Context, getrandom func([]byte, int) (int, error)) error {
	if _, err := getrandom(make([]byte, 1), unix.GRND_NONBLOCK); !errors.Is(err, unix.EAGAIN) {
		return nil // ready, or a kernel whose fallback crypto/rand handles
	}
	ready := make(chan error, 1)
	go func() {
		err := error(unix.EINTR)
		for errors.Is(err, unix.EINTR) {
			_, err = getrandom(make([]byte, 1), 0)
		}
		ready <- err
	}()
	for {
		c.Logger().Printf("waiting for the kernel to gather entropy for HTTPS; a hardware random number generator would spare this")
		select {
		case err := <-ready:
			return err
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(timing.NextNotice):
		}
	}
}
