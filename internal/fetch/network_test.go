package fetch

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/fetch/timing"
)

// The hosts of a simulated network.
const (
	headHost, rackHost, otherHost = "192.0.2.1", "192.0.2.2", "192.0.2.3"
	head, rack, other             = "http://" + headHost, "http://" + rackHost, "http://" + otherHost
)

// A network is servers in memory. With it a test runs on the shipped timeouts,
// in no time.
type network struct {
	*node
	hosts   map[string]*host
	fetched int64 // what a Downloader is taken to have fetched already
	lookup  func(host string) []netip.Addr
}

// simulate runs test on a fake clock.
func simulate(t *testing.T, test func(*testing.T, *network)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		n := &network{node: newNode(t), hosts: map[string]*host{}}
		limits := timing.Standard
		limits.Unsplit, limits.Connections = threshold, 4
		n.Timing, n.Network, n.limit, n.BootServers = &limits, n, time.Hour, []string{headHost}
		test(t, n)
	})
}

func (n *network) Lookup(host string) []netip.Addr { return n.lookup(host) }

func (n *network) Connect(_ context.Context, server netip.AddrPort) (net.Conn, error) {
	h := n.hosts[server.Addr().String()]
	switch {
	case h == nil:
		return nil, os.NewSyscallError("connect", unix.ECONNREFUSED)
	case time.Now().Before(h.awayUntil):
		return nil, os.NewSyscallError("connect", unix.EHOSTUNREACH)
	}
	near, far := net.Pipe()
	select {
	case h.incoming <- far:
		return near, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

// mirror sets the node's mirrors, in the order in which it will rank them.
func (n *network) mirror(bases ...string) {
	n.Mirrors = make([]*url.URL, len(bases))
	for rank, i := range shuffled(n.Seed, len(bases)) {
		n.Mirrors[i] = parse(n.t, bases[rank])
	}
}

// takes checks how long do takes.
func (n *network) takes(least, most time.Duration, do func()) {
	n.t.Helper()
	start := time.Now()
	if do(); time.Since(start) < least || time.Since(start) > most {
		n.t.Errorf("it took %v, want %v to %v:\n%s", time.Since(start), least, most, n.log())
	}
}

// A host is a web server, and its own net.Listener.
type host struct {
	t         *testing.T
	requests  record[*http.Request]
	awayUntil time.Time
	incoming  chan net.Conn
	closed    chan struct{}
	closing   sync.Once
}

func (n *network) serve(address string, handle handler) *host {
	h := &host{t: n.t, incoming: make(chan net.Conn), closed: make(chan struct{})}
	n.hosts[address] = h
	server := &http.Server{
		Handler:  http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(h.requests.add(r), w, r) }),
		ErrorLog: log.New(io.Discard, "", 0),
	}
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(h) }()
	n.t.Cleanup(func() {
		if err := errors.Join(server.Close(), <-ended); !errors.Is(err, http.ErrServerClosed) {
			n.t.Error(err)
		}
		time.Sleep(time.Hour) // for handlers that are still asleep
	})
	return h
}

func (h *host) Accept() (net.Conn, error) {
	select {
	case conn := <-h.incoming:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *host) Close() error {
	h.closing.Do(func() { close(h.closed) })
	return nil
}

func (*host) Addr() net.Addr { return &net.TCPAddr{} }

// wasAsked checks how many requests the host has had.
func (h *host) wasAsked(want int) {
	h.t.Helper()
	if got := len(h.requests.all()); got != want {
		h.t.Errorf("the server was asked %d times, want %d", got, want)
	}
}

// silent accepts a request and never answers it.
func silent(_ int, _ http.ResponseWriter, r *http.Request) {
	<-r.Context().Done()
	panic(http.ErrAbortHandler)
}

// delayed lets h answer after a time.
func delayed(h handler, d time.Duration) handler {
	return func(n int, w http.ResponseWriter, r *http.Request) {
		time.Sleep(d)
		h(n, w, r)
	}
}

// A slowWriter sends a tenth of its rate every tenth of a second.
type slowWriter struct {
	http.ResponseWriter
	rate int
}

func (w slowWriter) Write(b []byte) (sent int, err error) {
	for n := 0; sent < len(b) && err == nil; sent += n {
		n, err = w.ResponseWriter.Write(b[sent:min(sent+w.rate/10, len(b))])
		w.Flush()
		time.Sleep(time.Duration(n) * time.Second / time.Duration(w.rate))
	}
	return sent, err
}

func (w slowWriter) Flush() { w.ResponseWriter.(http.Flusher).Flush() }

// slowed sends h's answers at a rate in bytes a second.
func slowed(h handler, rate int) handler {
	return func(n int, w http.ResponseWriter, r *http.Request) { h(n, slowWriter{w, rate}, r) }
}

// with adds pairs of a name and a value to the headers of h's answers.
func with(h handler, header ...string) handler {
	return func(n int, w http.ResponseWriter, r *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		h(n, w, r)
	}
}
