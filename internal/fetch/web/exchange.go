package web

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

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/text"
)

// An exchange follows one request through net/http. Most of net/http's errors
// are plain strings, so how far the request got tells what went wrong.
type exchange struct {
	silence silence

	started   bool                  // net/http accepted the request
	handshake atomic.Pointer[error] // why TLS failed
	socket    *socket               // nil until there is a connection
	reused    bool                  // the connection was a kept one
	answered  atomic.Bool           // a byte of the answer has arrived
}

type exchangeKey struct{}

// roundTrip sends a request. It fails, and so does a later read of the body, if
// the server is silent for too long.
func (c *Client) roundTrip(via *http.Transport, request *http.Request, limits Timeouts) (*Response, error) {
	if c.Proxy != nil && c.Proxy.Scheme != "http" {
		return nil, advise(retry.Permanentf("the proxy %s is not an http: URL", Redact(c.Proxy)), "correct ibboot.proxy")
	}
	if request.URL.Scheme == "https" {
		if err := c.awaitEntropy(request.Context(), unix.Getrandom); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	x := &exchange{}
	go func() { cancel(c.watchSilence(ctx, Redact(request.URL), &x.silence, limits)) }()
	answer, err := via.RoundTrip(request.WithContext(x.trace(ctx))) //nolint:bodyclose // Response.Close closes it
	x.silence.end()
	if err == nil {
		r := &Response{Response: answer, Server: x.socket.server, exchange: x, cancel: cancel}
		// A server that has timed the connection out, or has misread what came
		// before on it, says so in place of an answer.
		if x.reused && (r.StatusCode == http.StatusRequestTimeout || r.StatusCode == http.StatusBadRequest) {
			return nil, errors.Join(staleConn{r.Err()}, r.Close())
		}
		return r, nil
	}
	defer cancel(nil)
	if cause := context.Cause(ctx); errors.Is(cause, errUnacknowledged) {
		return nil, staleConn{cause}
	} else if cause != nil {
		return nil, cause
	}
	if failure := x.handshake.Load(); failure != nil && x.socket == nil {
		return nil, c.explainHandshake(request.URL, *failure)
	}
	return nil, x.explain(err)
}

func (x *exchange) trace(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(context.WithValue(ctx, exchangeKey{}, x), &httptrace.ClientTrace{
		GetConn: func(string) {
			x.started, x.socket, x.reused = true, nil, false
			x.silence.reset() // dial has timeouts of its own
		},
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
			x.silence.begin(wait{on: x.socket, reused: x.reused, forAnswer: true})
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
		return retry.Permanentf("the request has a character that HTTP does not allow: %.80s", message)
	case x.socket == nil && op != nil && op.Op == "proxyconnect":
		return fmt.Errorf("proxy: %w", op.Err)
	case x.socket == nil:
		return err
	case op != nil:
		return cut(err)
	case x.reused && strings.Contains(message, "malformed HTTP"): // the last answer left stray bytes
		return staleConn{errors.New("the answer is not HTTP")}
	case x.socket.ended.Load() || !x.answered.Load() || errors.Is(cut(err), ErrCut):
		return ErrCut
	case errs.Has[textproto.ProtocolError](err): // it quotes the header, which may hold a secret
		return retry.Permanentf("the answer is not HTTP: it has a malformed header")
	case strings.Contains(message, "Content-Length"):
		return retry.Permanentf("the server gives the length as %.40s", message[max(strings.IndexAny(message, `["`), 0):])
	}
	return retry.Permanentf("the answer is not HTTP: %.80s", text.HideWords(message)) // it may echo the request
}
