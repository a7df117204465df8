package fetch

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/errs"
)

// An exchange follows one request through net/http. Most of net/http's errors
// are plain strings, so how far the request got tells what went wrong.
type exchange struct {
	startTimer func()

	started   bool                  // net/http accepted the request
	handshake atomic.Pointer[error] // why TLS failed
	socket    *socket               // nil until there is a connection
	reused    bool                  // the connection was a kept one
	answered  atomic.Bool           // a byte of the answer has arrived
}

type exchangeKey struct{}

// A socket remembers that a read has failed. net/http reports headers that were
// cut short as malformed, but they are worth a retry.
type socket struct {
	net.Conn
	ended atomic.Bool
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if err != nil {
		s.ended.Store(true)
	}
	return n, err
}

// roundTrip sends a request. It fails, and so does a later read of the body, if
// the server is silent for the timeout.
func (c *Client) roundTrip(via *http.Transport, request *http.Request, timeout time.Duration) (*response, error) {
	if c.Proxy != nil && c.Proxy.Scheme != "http" {
		return nil, permanentf("the proxy %s is not an http: URL", Redact(c.Proxy))
	}
	if request.URL.Scheme == "https" {
		if err := c.awaitEntropy(request.Context(), unix.Getrandom); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	stall := time.AfterFunc(timeout, func() { cancel(stallError(timeout)) })
	stall.Stop() // until there is a connection: dial has timeouts of its own
	defer stall.Stop()
	x := &exchange{startTimer: func() { stall.Reset(timeout) }}
	answer, err := via.RoundTrip(request.WithContext(x.trace(ctx))) //nolint:bodyclose // response.Close closes it
	if err == nil {
		return &response{Response: answer, timeout: timeout, stall: stall, cancel: cancel}, nil
	}
	defer cancel(nil)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if failure := x.handshake.Load(); failure != nil && x.socket == nil {
		return nil, c.explainHandshake(request.URL, *failure)
	}
	return nil, x.explain(err)
}

func (x *exchange) trace(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(context.WithValue(ctx, exchangeKey{}, x), &httptrace.ClientTrace{
		GetConn: func(string) { x.started, x.socket = true, nil },
		TLSHandshakeDone: func(_ tls.ConnectionState, err error) {
			if err != nil {
				x.handshake.Store(&err)
			}
		},
		GotConn: func(got httptrace.GotConnInfo) {
			if secure, ok := got.Conn.(*tls.Conn); ok {
				got.Conn = secure.NetConn()
			}
			x.socket, x.reused = got.Conn.(*socket), got.Reused
			x.startTimer()
		},
		GotFirstResponseByte: func() { x.answered.Store(true) },
	})
}

// explain puts an error of net/http in our words, and marks it if it is permanent.
func (x *exchange) explain(err error) error {
	message := strings.TrimPrefix(err.Error(), "net/http: ")
	message = strings.TrimPrefix(message, "HTTP/1.x transport connection broken: ")
	switch op, _ := errors.AsType[*net.OpError](err); {
	case !x.started:
		return permanentf("the request has a character that HTTP does not allow: %.80s", message)
	case x.socket == nil && op != nil && op.Op == "proxyconnect":
		return fmt.Errorf("proxy: %w", op.Err)
	case x.socket == nil:
		return err
	case op != nil:
		return cut(err)
	case x.socket.ended.Load() || !x.answered.Load() || errors.Is(cut(err), errCut):
		return errCut
	case x.reused: // the last answer may have left stray bytes
		return errors.New("the answer on a kept connection is not HTTP")
	case errs.Has[textproto.ProtocolError](err): // it quotes the header, which may hold a secret
		return permanentf("the answer is not HTTP: it has a malformed header")
	case strings.Contains(message, "Content-Length"):
		return permanentf("the server gives the length as %.40s", message[max(strings.IndexAny(message, `["`), 0):])
	}
	return permanentf("the answer is not HTTP: %.80s", message)
}
