package fetch

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch/assembly"
	"github.com/ibboot/ibboot/internal/fetch/timing"
	"github.com/ibboot/ibboot/internal/fetch/web"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/report"
)

const threshold = 512 << 10

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(t testing.TB, address string) *url.URL {
	t.Helper()
	u, err := url.Parse(address)
	must(t, err)
	return u
}

func noise(t testing.TB, size int, seed byte) []byte {
	b := make([]byte, size)
	_, err := rand.NewChaCha8([32]byte{seed}).Read(b)
	must(t, err)
	return b
}

func digest(b []byte) string { return fmt.Sprintf("#sha256=%x", sha256.Sum256(b)) }

// A record is a list that several goroutines add to.
type record[T any] struct {
	mu    sync.Mutex
	items []T
}

func (r *record[T]) add(item T) (index int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.items = append(r.items, item)
	return len(r.items) - 1
}

func (r *record[T]) all() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.items)
}

// A node is a Client with small figures, and what it has logged.
type node struct {
	*Client
	t     *testing.T
	err   error // of the last fetch that failed
	lines record[string]
	limit time.Duration // of each fetch
}

func newNode(t *testing.T) *node {
	n := &node{t: t, limit: time.Minute}
	limits := timing.Standard
	limits.Unsplit, limits.Connections, limits.Stall = threshold, 4, time.Minute
	limits.FirstRetry, limits.LongestRetry, limits.FirstReport = time.Millisecond, 5*time.Millisecond, time.Minute
	n.Client = &Client{Client: web.Client{Timing: &limits, Log: report.Lines(func(line string) { n.lines.add(line) })}}
	t.Cleanup(func() { must(t, n.Close()) })
	return n
}

func (n *node) log() string { return strings.Join(n.lines.all(), "\n") }

func (n *node) try(address string, r Request) (*payload.File, error) {
	ctx, cancel := context.WithTimeout(n.t.Context(), n.limit)
	defer cancel()
	f, err := n.Get(ctx, parse(n.t, address), r)
	n.t.Cleanup(func() { must(n.t, f.Close()) })
	return f, err
}

// gets checks that address yields want.
func (n *node) gets(address string, want []byte, r ...Request) *payload.File {
	n.t.Helper()
	f, err := n.try(address, append(r, Request{})[0])
	if err != nil {
		n.t.Fatalf("%v\n%s", err, n.log())
	}
	got, err := io.ReadAll(f.Reader())
	must(n.t, err)
	if !bytes.Equal(got, want) {
		n.t.Fatalf("got %d bytes that are not the %d served\n%s", len(got), len(want), n.log())
	}
	return f
}

// fails checks that address yields no file, and an error that says why.
func (n *node) fails(address, why string, r ...Request) {
	n.t.Helper()
	f, err := n.try(address, append(r, Request{})[0])
	if f != nil || !errs.Has[*Error](err) || !strings.Contains(err.Error(), why) {
		n.t.Fatalf("got the error %v, want one that says %q", err, why)
	}
	n.err = err
}

// A handler is told how many requests came before.
type handler func(n int, w http.ResponseWriter, r *http.Request)

type server struct {
	*httptest.Server
	requests record[*http.Request]
}

func newServer(t *testing.T, h handler) *server {
	s := &server{}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { h(s.requests.add(r), w, r) }))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return s
}

func serve(t *testing.T, h handler) *server {
	s := newServer(t, h)
	s.Start()
	return s
}

// static serves a file as a web server does, with ranges and an entity tag.
func static(content []byte) handler {
	tag := fmt.Sprintf(`"%x"`, sha256.Sum256(content))
	return func(_ int, w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", tag)
		http.ServeContent(w, r, "", longAgo, bytes.NewReader(content))
	}
}

// raw answers with exactly these bytes, and hangs up.
func raw(t *testing.T, answer string) handler {
	return func(_ int, w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err == nil {
			_, err = io.WriteString(conn, answer)
			err = errors.Join(err, conn.Close())
		}
		if err != nil {
			t.Logf("the client left early: %v", err)
		}
	}
}

func chunked(content []byte) handler {
	return func(_ int, w http.ResponseWriter, _ *http.Request) {
		for chunk := range slices.Chunk(content, 4001) {
			if _, err := w.Write(chunk); err != nil {
				return
			}
			w.(http.Flusher).Flush()
		}
	}
}

func TestEverySizeArrivesWhole(t *testing.T) {
	for _, size := range []int{0, 1, 65536, 512000, 519317, 655360, threshold - 1, threshold, threshold + 1, 5*threshold + 3} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			content, n := noise(t, size, 1), newNode(t)
			s := serve(t, static(content))
			n.gets(s.URL+digest(content), content)
			if requests := len(s.requests.all()); (requests > 1) != (size > threshold) {
				t.Errorf("it took %d requests", requests)
			}
			n.gets(s.URL, content)
			n.gets(serve(t, chunked(content)).URL+digest(content), content)
			n.gets(serve(t, raw(t, "HTTP/1.0 200 OK\r\n\r\n"+string(content))).URL+digest(content), content)

			path := filepath.Join(t.TempDir(), "file")
			must(t, os.WriteFile(path, content, 0o600))
			n.Files = true
			n.gets("file://"+path+digest(content), content)
		})
	}
}

func TestEveryConnectionGetsAsManyPieces(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		size := timing.Standard.Unsplit + 1 + random.Int64N(1<<random.IntN(34))
		n, connections := pieces(&timing.Standard, size, random.IntN(2) == 0), min(size/(8<<20), 16)
		if n < 2 || n%connections != 0 || size/n > 64<<20 {
			t.Fatalf("a file of %d bytes has %d pieces", size, n)
		}
	}
}

func TestConnectionsAreKeptAlive(t *testing.T) {
	n, s := newNode(t), serve(t, func(i int, w http.ResponseWriter, r *http.Request) {
		[]handler{static([]byte("a")), files(nil), chunked([]byte("b")), static([]byte("c"))}[i](i, w, r)
	})
	n.gets(s.URL, []byte("a"))
	if n.fails(s.URL, "404 Not Found"); !errors.Is(n.err, ErrNotFound) {
		t.Errorf("%v is not ErrNotFound", n.err)
	}
	n.gets(s.URL, []byte("b"))
	if r := s.requests.all(); r[0].RemoteAddr != r[2].RemoteAddr {
		t.Error("the third request came on a new connection")
	}
	s.CloseClientConnections()
	n.gets(s.URL, []byte("c"))
	if strings.Contains(n.log(), "trying again") {
		t.Errorf("a kept connection that had closed counted as a fault:\n%s", n.log())
	}
}

// files serves a folder.
func files(folder map[string][]byte) handler {
	return func(n int, w http.ResponseWriter, r *http.Request) {
		if content, ok := folder[r.URL.Path]; ok {
			static(content)(n, w, r)
		} else {
			http.NotFound(w, r)
		}
	}
}

func TestRefusals(t *testing.T) {
	n, content := newNode(t), noise(t, MaxConfig+1, 1)
	s := serve(t, static(content))
	for address, why := range map[string]string{
		s.URL + digest(nil):                  fmt.Sprintf("its SHA-256 is %x", sha256.Sum256(content)),
		s.URL + digest(content)[:70]:         "64 hex digits",
		s.URL + "#" + digest(content)[8:]:    "64 hex digits",
		s.URL + "#/x" + digest(content):      "64 hex digits",
		s.URL + "#md5=0123":                  "64 hex digits",
		s.URL + "#sha256:" + digest(nil)[8:]: "64 hex digits",
		"nfs://127.0.0.1/x":                  `the scheme "nfs"`,
		"http:///x":                          "names no host",
		"http://127.0.0.1:65536/":            "not from 1 to 65535",
		"file:///x":                          "only where the config is itself a local file",
		"tftp://127.0.0.1/":                  "a TFTP file name",
	} {
		n.fails(address, why)
	}
	n.gets(s.URL+strings.ToUpper(digest(content)), content)
	n.fails(s.URL, "that a script or config may have", Request{Config: true})
	n.fails(serve(t, chunked(content)).URL, "at least", Request{Config: true})
	n.fails(s.URL, "HTTP does not allow", Request{Header: []Param{{Name: "A", Value: "b\r\nHost: other"}}})
	n.fails(serve(t, raw(t, "SSH-2.0-OpenSSH\r\n")).URL, "not HTTP")
	n.fails(serve(t, raw(t, "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab")).URL, "gives the length as")
	n.fails(serve(t, raw(t, "HTTP/1.1 403 \x1b[2J\r\n\r\n")).URL, `403 \x1b[2J`)
	n.fails(serve(t, raw(t, "HTTP/1.1 200 OK\r\nContent-Length: 9000000000000000\r\n\r\n")).URL, "is free")
	n.CheckSize = func(size int64) error { return fmt.Errorf("%d is too much", size) }
	n.fails(s.URL, "1048577 is too much")
}

func TestPeekTakesOnlyTheStart(t *testing.T) {
	n := newNode(t)
	for _, size := range []int{0, 3, 3 * MaxConfig} {
		content := noise(t, size, 1)
		got, err := n.Peek(t.Context(), parse(t, serve(t, static(content)).URL), 512, Request{})
		if err != nil || !bytes.Equal(got, content[:min(size, 512)]) {
			t.Errorf("peeking at %d bytes gave %d: %v", size, len(got), err)
		}
	}
}

func TestTheDigestIsKeptOnTheFile(t *testing.T) {
	content, n := noise(t, 3*threshold, 1), newNode(t)
	want := sha256.Sum256(content)
	for _, h := range []handler{static(content), chunked(content), inTurn(breaking(static(content), 1000), static(content))} {
		f := n.gets(serve(t, h).URL, content, Request{SHA256: true})
		must(t, f.Close()) // so that the digest cannot come from reading the file
		if got, err := f.SHA256(); !bytes.Equal(got, want[:]) {
			t.Errorf("the digest is %x: %v", got, err)
		}
	}
	if got, err := n.gets(serve(t, static(content)).URL, content).SHA256(); !bytes.Equal(got, want[:]) {
		t.Errorf("the digest that was not asked for is %x: %v", got, err)
	}
}

func TestOneClientServesSeveralDownloadsAtOnce(t *testing.T) {
	const downloads = 4
	var contents [downloads][]byte
	folder := map[string][]byte{}
	for i := range contents {
		contents[i] = noise(t, 3*threshold, byte(i))
		folder[fmt.Sprint("/", i)] = contents[i]
	}
	allAsked := make(chan struct{})
	n, s := newNode(t), serve(t, func(i int, w http.ResponseWriter, r *http.Request) {
		if i == downloads-1 {
			close(allAsked)
		}
		<-allAsked
		files(folder)(i, w, r)
	})
	var running sync.WaitGroup
	for i, content := range contents {
		running.Go(func() {
			if _, err := n.try(fmt.Sprint(s.URL, "/", i, digest(content)), Request{}); err != nil {
				t.Error(err)
			}
		})
	}
	// One download that gives up does not end the others.
	n.fails(closedPort(t), "connection refused", Request{GiveUp: func(time.Duration, int64) bool { return true }})
	running.Wait()
}

func TestNothingIsAllocatedPerRead(t *testing.T) {
	const size = 1 << 20
	file, from := assembly.New(assembly.Config{}), &assembly.Origin{}
	must(t, file.Begin(t.Context(), size, from))
	defer func() { must(t, file.Discard()) }()
	s := serve(t, static(make([]byte, size)))
	r, err := newNode(t).Follow(t.Context(), web.Request{URL: parse(t, s.URL), Timeouts: web.Timeouts{Answer: time.Minute, Stall: time.Minute}})
	must(t, err)
	p := file.Claim(0)
	// The server's own few allocations vanish in the rounding.
	if n := testing.AllocsPerRun(1000, func() { err = file.Receive(p, r, p.Missing().Start+1000, from) }); n != 0 || err != nil {
		t.Errorf("%v allocations per read: %v", n, err)
	}
	must(t, r.Close())
}

func TestProgressLines(t *testing.T) {
	for got, want := range map[string]string{
		progress(256<<20, 1<<30, 100<<20): "25% of 1.00 GiB, 100.0 MiB/s, 8s left",
		progress(3<<20, -1, 2048):         "3.0 MiB so far, 2.0 KiB/s",
		summary(1<<30, time.Second/2):     "1.00 GiB in 0.50s, 2.00 GiB/s",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
