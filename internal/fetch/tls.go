package fetch

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/trust"
)

// encrypt turns c into a TLS connection to u's server.
func (t *transfer) encrypt(ctx context.Context, c *conn, u *url.URL) error {
	if err := t.awaitEntropy(ctx, unix.Getrandom); err != nil {
		return err
	}
	if t.Proxy != nil {
		if err := t.tunnel(c, u); err != nil {
			return fmt.Errorf("proxy: %w", err)
		}
	}
	secure := tls.Client(&c.socket, &tls.Config{ServerName: u.Hostname(), RootCAs: t.Trust.Roots(), Time: t.now})
	err := secure.Handshake()
	switch date := trust.AsDateError(err, t.now()); {
	case err == nil:
		c.in, c.out, c.encrypted = bufio.NewReaderSize(secure, maxLine), secure, true
		return nil
	case date != nil:
		return final{date}
	case (errs.Has[x509.UnknownAuthorityError](err) || errs.Has[x509.SystemRootsError](err)) && t.Trust.Roots() == nil:
		return finalf("no known CA vouches for the server, and the site's CA is not built in: %w", err)
	case errs.Has[x509.UnknownAuthorityError](err):
		return finalf("the site's CA does not vouch for the server: %w", err)
	case errs.Has[*tls.CertificateVerificationError](err):
		return final{err}
	case errs.Has[tls.RecordHeaderError](err):
		return finalf("the server does not speak TLS on port %s", portOf(u))
	}
	return fmt.Errorf("TLS handshake: %w", cut(err))
}

// tunnel has the proxy connect c to u's server.
func (t *transfer) tunnel(c *conn, u *url.URL) error {
	server := escapeTarget(net.JoinHostPort(u.Hostname(), portOf(u)))
	request := fmt.Sprintf("CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\nUser-Agent: %s\r\n%s\r\n", server, userAgent, basicAuth("Proxy-Authorization", t.Proxy.User))
	if _, err := io.WriteString(c.out, request); err != nil {
		return err
	}
	h, err := readHead(c.in)
	if err == nil && h.status/100 != 2 {
		err = h.statusError()
	}
	return err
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
		c.logf("waiting for the kernel to gather entropy for HTTPS; a hardware random number generator would spare this")
		select {
		case err := <-ready:
			return err
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(30 * time.Second):
		}
	}
}
