package fetch

import (
	"context"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/report"
)

func TestAdviceFitsTheCause(t *testing.T) {
	secure, ca := serveTLS(t, status(200))
	check := func(n *node, address, want string) {
		t.Helper()
		n.fails(address, "", once)
		if fault := report.Explain(n.err); fault.Code != report.FetchFailed || !strings.Contains(strings.Join(fault.Next, " "), want) {
			t.Errorf("%v gave the code %q and the advice %q, want %q", n.err, fault.Code, fault.Next, want)
		}
	}
	n := newNode(t)
	check(n, serve(t, status(401)).URL, "?assetkey=${asset}")
	check(n, serve(t, status(403)).URL, "access rules")
	check(n, serve(t, status(404)).URL, NotFoundAdvice)
	check(n, serve(t, status(407)).URL, "ibboot.proxy")
	check(n, serve(t, status(500)).URL, "the server is in reach")
	check(n, closedPort(t), "check that the server is running")
	check(n, "nfs://127.0.0.1/x", "serve the file by HTTP")
	check(n, secure.URL, "mkibboot -ca")
	n.Trust = policy(t, ca)
	check(n, strings.Replace(secure.URL, "127.0.0.1", "localhost", 1), "subjectAltName")
	n.DNS = []netip.Addr{netip.MustParseAddr("127.0.0.1")}
	check(n, "http://not..a.name/", "check the name's spelling") // refused without a query
}

func TestAServerThatIsSendingIsNotBlamedForAnInterruption(t *testing.T) {
	const half = 32 << 20 // more than the sockets hold, so some of it has been read
	for sent, want := range map[int]string{half: "still arriving", 0: "check that the server is running"} {
		ctx, cancel := context.WithCancel(t.Context())
		server := serve(t, func(_ int, w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", strconv.Itoa(2*half))
			if _, err := w.Write(make([]byte, sent)); err != nil {
				t.Error(err)
			}
			cancel()
			<-r.Context().Done()
		})
		_, err := newNode(t).Get(ctx, parse(t, server.URL), Request{})
		if next := report.Explain(err).Next; !strings.Contains(next[0], want) {
			t.Errorf("after %d bytes, %v gave the advice %q, want %q", sent, err, next, want)
		}
	}
}
