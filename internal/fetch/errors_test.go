package fetch

import (
	"net/netip"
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
	check(n, "http://not..a.name/", unknownHostAdvice) // refused without a query
}
