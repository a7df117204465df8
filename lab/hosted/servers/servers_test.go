package servers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/lab/netns"
)

const (
	threshold = 16 << 20
	web       = "http://" + netns.HeadAddr
	tftp      = "tftp://" + netns.HeadAddr
)

var sizes = []int{0, 1, 65536, 512000, 519317, 655360}

func TestMain(m *testing.M) {
	netns.Isolate()
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A room is a head node with a folder to serve, cabled to this process.
type room struct {
	*testing.T
	fetch.Client
	request    fetch.Request
	head, node *netns.Namespace
	dir        string

	logging sync.Mutex
	lines   []string
}

func newRoom(t *testing.T) *room {
	r := &room{T: t, head: netns.New(t), node: netns.Own(t), dir: t.TempDir()}
	r.head.Cable(netns.Interface, r.node, netns.Interface)
	r.head.AddAddr(netns.Interface, netns.HeadAddr+"/24", netns.HeadAddr6+"/64", "fe80::1/64")
	r.node.AddAddr(netns.Interface, "192.0.2.2/24", "2001:db8::2/64", "fe80::2/64")
	r.Interface.Name, r.Client.Log = netns.Interface, report.Lines(r.note)
	t.Cleanup(func() { must(t, r.Close()) })
	return r
}

func (r *room) note(line string) {
	r.logging.Lock()
	defer r.logging.Unlock()
	r.lines = append(r.lines, line)
	r.T.Log(line)
}

func (r *room) log() string {
	r.logging.Lock()
	defer r.logging.Unlock()
	return strings.Join(r.lines, "\n")
}

func (r *room) put(name string, size int) []byte {
	content := make([]byte, size)
	_, err := rand.NewChaCha8([32]byte{byte(size)}).Read(content)
	must(r.T, err)
	return r.write(name, content)
}

// write publishes a file as of a day ago, so that its date is a strong validator
// and a cache keeps it. A file that is written again gets a later date.
func (r *room) write(name string, content []byte) []byte {
	path, date := filepath.Join(r.dir, name), time.Now().Add(-24*time.Hour)
	if old, err := os.Stat(path); err == nil {
		date = old.ModTime().Add(time.Minute)
	}
	must(r.T, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644), os.Chtimes(path, date, date)))
	return content
}

func (r *room) get(address string) ([]byte, error) {
	u, err := url.Parse(address)
	must(r.T, err)
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Minute)
	defer cancel()
	f, err := r.Get(ctx, u, r.request)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(f.Reader())
	return content, errors.Join(err, f.Close())
}

func (r *room) gets(address string, want []byte) {
	r.Helper()
	if got, err := r.get(address); err != nil || !bytes.Equal(got, want) {
		r.Fatalf("%s gave %d bytes that are not the %d served: %v", address, len(got), len(want), err)
	}
}

// getsEverySize also checks that a missing file is told from a fault.
func (r *room) getsEverySize(base string, more ...int) {
	r.Helper()
	for _, size := range append(more, sizes...) {
		name := fmt.Sprint("size ", size)
		r.gets(base+"/"+name, r.put(name, size))
	}
	if _, err := r.get(base + "/absent"); !errors.Is(err, fetch.ErrNotFound) {
		r.Errorf("a missing file gave %v", err)
	}
}

// requests stops nginx, and returns the lines of its log that hold text.
func (r *room) requests(s *netns.Server, text string) (lines []string) {
	s.Stop()
	log, err := os.ReadFile(s.Path("access.log"))
	must(r.T, err)
	for line := range strings.Lines(string(log)) {
		if strings.Contains(line, text) {
			lines = append(lines, line)
		}
	}
	return lines
}

func TestNginx(t *testing.T) {
	r := newRoom(t)
	nginx := r.head.Nginx(r.dir, `
		location /whole/ { max_ranges 0; }
		location /chunked/ { ssi on; ssi_types *; }
		location /moved { return 302 /whole/file; }`)
	r.getsEverySize(web, threshold, threshold+1)
	file := r.put("whole/file", threshold+2)
	r.gets("http://["+netns.HeadAddr6+"]/whole/file", file)
	r.gets("http://[fe80::1%25eth0]/moved", file)
	r.gets(web+"/chunked/file", r.put("chunked/file", 519317))
	for _, line := range r.requests(nginx, " 206 ") {
		if !strings.Contains(line, fmt.Sprint(threshold+1, " HTTP")) {
			t.Errorf("a range that was not called for: %s", line)
		}
	}
}

func TestNginxRestartsDuringADownload(t *testing.T) {
	r := newRoom(t)
	file := r.put("file", 2*threshold)
	nginx := r.head.Nginx(r.dir, "limit_rate 1500k;")
	ended := make(chan struct{})
	moved, moving := context.WithCancel(t.Context())
	defer moving()
	r.Client.Log = report.Lines(func(line string) {
		if r.note(line); strings.Contains(line, "s left") {
			moving()
		}
	})
	var got []byte
	var err error
	go func() {
		defer close(ended)
		got, err = r.get(web + "/file")
	}()
	select {
	case <-moved.Done():
	case <-ended:
	}
	nginx.Stop()
	nginx.Start()
	if <-ended; err != nil || !bytes.Equal(got, file) {
		t.Fatalf("got %d other bytes: %v", len(got), err)
	}
	if !strings.Contains(r.log(), "MiB kept") || strings.Contains(r.log(), "starting again") {
		t.Error("the download was not resumed")
	}
}

func TestNginxWithTheSitesCAAndNameServer(t *testing.T) {
	r := newRoom(t)
	key, cert := filepath.Join(r.dir, "key"), filepath.Join(r.dir, "cert")
	r.head.Run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=head",
		"-addext", "subjectAltName=DNS:head", "-keyout", key, "-out", cert)
	r.head.Nginx(r.dir, fmt.Sprintf("listen 443 ssl; ssl_certificate %q; ssl_certificate_key %q;", cert, key))
	r.head.Dnsmasq("port=53", "local=/#/", "host-record=head.cluster.test,"+netns.HeadAddr)
	ca, err := os.ReadFile(cert)
	must(t, err)
	r.Trust, err = trust.New(image.Config{CA: string(ca)})
	must(t, err)
	r.DNS, r.Search = []netip.Addr{netip.MustParseAddr(netns.HeadAddr)}, []string{"other.test", "cluster.test"}
	r.getsEverySize("https://head", threshold+1)
	if _, err := r.get("https://absent/"); err == nil || !strings.Contains(err.Error(), "is not known to the name servers") {
		t.Errorf("an unknown name gave %v", err)
	}
}

// The cache is configured by the very text that the manual gives.
func TestTheManualsCacheSparesTheBootServer(t *testing.T) {
	r := newRoom(t)
	file, script := r.put("images/initrd", 2*threshold), r.put("script", 100)
	origin := r.head.Nginx(r.dir)

	manual, err := os.ReadFile("../../../docs/downloads.md")
	must(t, err)
	_, config, _ := strings.Cut(string(manual), "```nginx\n")
	config, _, _ = strings.Cut(config, "```")
	dir := t.TempDir()
	config = strings.NewReplacer("/var/cache/nginx", dir, "listen 80", "listen 8080").Replace(config)
	config = "daemon off; user root; pid pid; error_log stderr notice; events {} http { access_log off; client_body_temp_path tmp;" +
		"proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;" + config + "}"
	must(t, os.WriteFile(filepath.Join(dir, "conf"), []byte(config), 0o600))
	r.head.Daemon("start worker process ", "nginx", "-e", "stderr", "-p", dir, "-c", "conf")

	cache := &url.URL{Scheme: "http", Host: netns.HeadAddr + ":8080"}
	r.Mirrors, r.BootServers = []*url.URL{cache}, []string{netns.HeadAddr}
	r.gets(web+"/script", script)
	for range 3 {
		r.gets(web+"/images/initrd", file)
	}
	r.Mirrors, r.Proxy = nil, cache
	r.gets(web+"/script", script)
	r.gets(web+"/script", r.put("script", 101)) // which the cache must not have kept
	r.gets(web+"/images/initrd", file)

	var sent int
	for _, line := range r.requests(origin, "/images/initrd") {
		var n int
		_, err := fmt.Sscan(strings.Fields(line)[3], &n)
		must(t, err)
		sent += n
	}
	if sent != len(file)+3<<10 { // it confirms each of the mirror's three copies with a KiB
		t.Errorf("the boot server sent %d bytes for a file of %d", sent, len(file))
	}
}

func TestAtftpd(t *testing.T) {
	for _, options := range []string{"", "--no-windowsize", "--no-blksize --no-tsize"} {
		t.Run(options, func(t *testing.T) {
			r := newRoom(t)
			r.head.Daemon("started", "atftpd", append(strings.Fields("--daemon --no-fork --user=root.root --logfile=- --verbose=5 "+options), r.dir)...)
			r.getsEverySize(tftp)
			if strings.Contains(options, "blksize") {
				r.gets(tftp+"/wraps", r.put("wraps", 512*66000))
			}
		})
	}
}

func TestDnsmasq(t *testing.T) {
	r := newRoom(t)
	r.request.GiveUp = func(time.Duration, int64) bool { return true }
	if _, err := r.get(tftp + "/file"); err == nil || !strings.HasSuffix(err.Error(), netns.HeadAddr+":69: connection refused") {
		t.Errorf("with no server, got %v", err)
	}
	r.request.GiveUp = nil
	r.head.Dnsmasq("enable-tftp", "tftp-root="+r.dir)
	r.getsEverySize(tftp)
	r.gets("tftp://["+netns.HeadAddr6+"]/six", r.put("six", 519317))
}
