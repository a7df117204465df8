package fetch

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/retry"
)

func TestRedirects(t *testing.T) {
	content, n := noise(t, 3*threshold, 1), newNode(t)
	store := serve(t, static(content))
	front := serve(t, inTurn(status(301, "Location", "b/c"), status(401), status(307, "Location", store.URL+"/real?x=1")))
	f := n.gets(strings.Replace(front.URL, "//", "//user:secret@", 1)+"/a/"+digest(content), content, Request{Header: []Param{{Name: "X-Token", Value: "secret"}}})
	if got := f.URL.String(); got != store.URL+"/real?x=1" {
		t.Errorf("the file's URL is %s", got)
	}
	requests := front.requests.all()
	if _, password, _ := requests[2].BasicAuth(); len(requests) != 3 || requests[2].URL.Path != "/a/b/c" || password != "secret" {
		t.Errorf("the third of %d requests was for %s, with the password %q", len(requests), requests[2].URL, password)
	}
	for _, r := range store.requests.all() {
		if r.Header.Get("Authorization")+r.Header.Get("X-Token") != "" {
			t.Errorf("another server was sent %v", r.Header)
		}
	}

	loop := serve(t, status(302, "Location", "/again"))
	n.fails(loop.URL, "more than 10 redirects")
	if got := len(loop.requests.all()); got != 11 {
		t.Errorf("a loop took %d requests", got)
	}
	n.Files = true
	n.fails(serve(t, status(302, "Location", "file://"+t.TempDir())).URL, "only http and https are followed")
	n.fails(serve(t, status(302)).URL, "no valid URL")
}

func TestALapsedRedirectIsFollowedAgain(t *testing.T) {
	content := noise(t, 3*threshold, 1)
	lapsing := serve(t, inTurn(breaking(static(content), 1000), status(403)))
	front := serve(t, inTurn(status(302, "Location", lapsing.URL), status(302, "Location", serve(t, static(content)).URL)))
	newNode(t).gets(front.URL, content)
}

func echo(_ int, w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	chunked(fmt.Appendf(nil, "%s %s %s", r.Method, r.RequestURI, body))(0, w, r)
}

func TestWhatTheServerIsAsked(t *testing.T) {
	n, form := newNode(t), Request{Form: []Param{{Name: "a b", Value: "c&d"}, {Name: "e"}}}
	n.gets(serve(t, echo).URL+"/a%2Fb c?d=e f%0a", []byte("GET /a/b%20c?d=e%20f%0a "))
	n.gets(serve(t, echo).URL+"/00%3a11?é", []byte("GET /00%3a11?%C3%A9 "))
	n.gets(serve(t, inTurn(status(307, "Location", "/x"), echo)).URL, []byte("POST /x a+b=c%26d&e="), form)
	n.gets(serve(t, inTurn(status(303, "Location", "/x"), echo)).URL, []byte("GET /x "), form)
}

func TestMirrors(t *testing.T) {
	content := noise(t, 3*threshold, 1)
	for name, bad := range map[string]string{
		"absent":      closedPort(t),
		"empty":       serve(t, status(404)).URL,
		"busy":        serve(t, status(503, "Retry-After", "600")).URL,
		"out of date": serve(t, static(content[1:])).URL,
		"breaking":    serve(t, breaking(static(content), 1000)).URL,
	} {
		t.Run(name, func(t *testing.T) {
			origin, good := serve(t, static(content)), serve(t, files(map[string][]byte{"/base/a b": content}))
			n := newNode(t)
			n.BootServers, n.Mirrors = []string{"127.0.0.1"}, []*url.URL{parse(t, bad), parse(t, good.URL+"/base/")}
			for shuffled(n.Seed, 2)[0] != 0 {
				n.Seed++
			}
			f := n.gets(origin.URL+"/a%20b"+digest(content), content)
			if len(origin.requests.all()) > 0 || f.URL.String() != origin.URL+"/a%20b" || !strings.Contains(n.log(), "mirror "+bad) {
				t.Errorf("the file came from %s, with the log:\n%s", f.URL, n.log())
			}
			n.Mirrors = n.Mirrors[:1]
			n.gets(origin.URL+digest(content), content)
		})
	}
}

func TestWhatIsNotMirrored(t *testing.T) {
	content := []byte("content")
	origin, mirror := serve(t, static(content)), serve(t, static(content))
	n := newNode(t)
	n.BootServers, n.Mirrors = []string{"127.0.0.1"}, []*url.URL{parse(t, mirror.URL)}
	n.gets(strings.Replace(origin.URL, "//", "//user:secret@", 1), content, Request{Header: []Param{{Name: "X-Token", Value: "secret"}}})
	if header := mirror.requests.all()[0].Header; header.Get("Authorization")+header.Get("X-Token") != "" {
		t.Errorf("the mirror was sent %v", header)
	}
	n.gets(origin.URL, content, Request{Config: true})
	n.gets(origin.URL, content, Request{Method: "POST"})
	n.gets(origin.URL+"?mac=1", content)
	n.fails("tftp://127.0.0.1/", "a TFTP file name")
	secure, c := serveTLS(t, static(content))
	n.Trust = policy(t, c)
	n.gets(secure.URL, content)
	n.BootServers = []string{"head"}
	if n.gets(origin.URL, content); len(mirror.requests.all()) != 1 {
		t.Errorf("the mirror was asked %d times", len(mirror.requests.all()))
	}
}

func TestNodesWithNeighbouringGUIDsSpreadEvenly(t *testing.T) {
	var load [4]int
	for node := range retry.Seed(1000) {
		load[shuffled(0x0002c90300aa0000+8*node, len(load))[0]]++
	}
	for _, nodes := range load {
		if nodes < 200 || nodes > 300 {
			t.Errorf("the mirrors get %v nodes", load)
		}
	}
}

func TestProxy(t *testing.T) {
	content, n := noise(t, 3*threshold, 1), newNode(t)
	cached := func(i int, w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Age", "5")
		static(content)(i, w, r)
	}
	proxy := serve(t, inTurn(static(content), cached))
	n.Proxy = parse(t, strings.Replace(proxy.URL, "//", "//a:b@", 1))
	n.gets("http://head.invalid/x", content)
	r := proxy.requests.all()
	if len(r) != 1 || r[0].RequestURI != "http://head.invalid/x" || r[0].Header.Get("Proxy-Authorization") != "Basic YTpi" {
		t.Errorf("a cache miss took %d requests, the first for %s with %v", len(r), r[0].RequestURI, r[0].Header)
	}
	n.gets("http://head.invalid/x", content)
	if len(proxy.requests.all()) < 3 {
		t.Error("a cache hit was not fetched in ranges")
	}
	n.Proxy = parse(t, serve(t, status(407)).URL)
	n.fails("https://head.invalid/", "proxy: the server answered 407")
}

func TestHTTPSThroughAProxy(t *testing.T) {
	content, n := noise(t, 3*threshold, 1), newNode(t)
	s, c := serveTLS(t, static(content))
	proxy := serve(t, func(_ int, w http.ResponseWriter, _ *http.Request) {
		near, _, err := http.NewResponseController(w).Hijack()
		far, dialErr := net.Dial("tcp", s.Listener.Addr().String())
		if err != nil || dialErr != nil {
			panic(http.ErrAbortHandler)
		}
		relay := func(to net.Conn, from io.Reader) error {
			_, err := io.Copy(to, from)
			return fmt.Errorf("%w, %w", err, to.Close())
		}
		ended := make(chan error, 2)
		go func() { ended <- relay(far, near) }()
		ended <- relay(near, io.MultiReader(strings.NewReader("HTTP/1.0 200 OK\r\n\r\n"), far))
	})
	n.Proxy, n.Trust = parse(t, proxy.URL), policy(t, c)
	n.gets(s.URL, content)
	if r := proxy.requests.all()[0]; r.Method != http.MethodConnect || "https://"+r.RequestURI != s.URL {
		t.Errorf("the proxy was asked %s %s", r.Method, r.RequestURI)
	}
}

func TestRedact(t *testing.T) {
	for address, want := range map[string]string{
		"http://head/images/vmlinuz-6.1.0-59-amd64":                      "",
		"http://head/Rocky-9.4-x86_64/initramfs-5.14.0.el9.img":          "",
		"tftp://head/pxelinux.cfg/20-00-02-c9-03-00-aa-00-11":            "",
		"http://[fe80::1]:9873/provision/00:02:c9:aa:00:11?stage=kernel": "",
		"http://root:hunter2@head/a#sha256=00":                           "http://***@head/a",
		"http://head/a?token=hunter2&arch=arm64&hunter2":                 "http://head/a?token=***&arch=arm64&***",
		"http://head/0123456789abcdef0123456789abcdef/a":                 "http://head/***/a",
		"http://head/hunter2/a":                                          "", // a short token looks like a name
		"http://head/a%0a%1b":                                            `http://head/a\n\x1b`,
		"root:hunter2@head/a":                                            "root:***",
	} {
		if want == "" {
			want = address
		}
		if got := Redact(parse(t, address)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestSecretsStayOutOfErrorsAndLogs(t *testing.T) {
	const secret = "hunter2"
	private := func(address string) string {
		return strings.Replace(address, "//", "//"+secret+":"+secret+"@", 1) + "/" + strings.Repeat(secret, 4) + "/file?token=" + secret
	}
	content := noise(t, 1000, 1)
	_, keyed := newSigner(t)
	secure, _ := serveTLS(t, static(content))
	for _, address := range []string{
		closedPort(t), secure.URL, "gopher://127.0.0.1",
		serve(t, static(content)).URL,
		serve(t, breaking(static(content), 10)).URL,
		serve(t, inTurn(static(content), status(404))).URL,
		serve(t, status(302, "Location", private(closedPort(t)))).URL,
		serve(t, status(302, "Location", private(serve(t, status(403)).URL))).URL,
		serve(t, status(302, "Location", private("ftp://127.0.0.1"))).URL,
		serve(t, status(302, "Location", private("http://%zz"))).URL,
		serve(t, status(302, "Location", "?token="+secret)).URL,
	} {
		for _, set := range []func(*node){
			func(n *node) { n.Trust = policy(t, keyed) },
			func(n *node) { n.Proxy = parse(t, private(closedPort(t))) },
			func(*node) {},
		} {
			n, tries := newNode(t), 0
			set(n)
			_, err := n.try(private(address), Request{GiveUp: func(time.Duration, int64) bool { tries++; return tries > 1 }})
			if said := fmt.Sprint(err, n.log()); strings.Contains(said, secret) || !strings.Contains(said, "/***/file?token=***") {
				t.Errorf("it said: %s", said)
			}
		}
	}
}
