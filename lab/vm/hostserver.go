package vm

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibboot/ibboot/lab/internal/ballast"
)

// A HostServer serves files from the host's loopback, to guests on QEMU's own
// network. It is for scenarios about kexec, whose files may be too large for a
// head, and which need no fabric.
type HostServer struct {
	// URL is the server's address as its guests see it.
	URL string

	t     T
	files *sync.Map // of *io.SectionReader, by name
	sent  *atomic.Int64
}

// NewHostServer starts a server that has the files.
func NewHostServer(t T, files Files) *HostServer {
	s := &HostServer{t: t, files: new(sync.Map), sent: new(atomic.Int64)}
	s.Publish(files)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		file, ok := s.files.Load(strings.TrimPrefix(r.URL.Path, "/"))
		if !ok {
			http.NotFound(w, r)
			return
		}
		content := file.(*io.SectionReader)
		w.Header().Set("ETag", fmt.Sprintf(`"%p"`, content))
		http.ServeContent(w, r, "", time.Time{}, io.NewSectionReader(counted{content, s.sent}, 0, content.Size()))
	}))
	t.Cleanup(server.Close)
	s.URL = fmt.Sprintf("http://10.0.2.2:%d", server.Listener.Addr().(*net.TCPAddr).Port)
	return s
}

// For returns the same server for use by a subtest, with which its nodes end.
func (s *HostServer) For(t T) *HostServer { return &HostServer{s.URL, t, s.files, s.sent} }

// Sent returns how many bytes of its files the server has sent.
func (s *HostServer) Sent() int64 { return s.sent.Load() }

type counted struct {
	io.ReaderAt
	total *atomic.Int64
}

func (c counted) ReadAt(p []byte, offset int64) (int, error) {
	n, err := c.ReaderAt.ReadAt(p, offset)
	c.total.Add(int64(n))
	return n, err
}

// Publish adds files, or replaces them.
func (s *HostServer) Publish(files Files) {
	for name, content := range files {
		s.files.Store(name, io.NewSectionReader(strings.NewReader(content), 0, int64(len(content))))
	}
}

// Attach returns m with a card on the server's network, and no adapter.
func (s *HostServer) Attach(m Machine) Machine {
	m.Ports = NoAdapter
	m.Modules = slices.Concat(m.Modules, Machine{NIC: Virtio}.cardModules())
	m.QEMU = slices.Concat(m.QEMU, []string{"-netdev", "user,id=host,ipv6=off", "-device", Virtio + ",netdev=host,romfile="})
	return m
}

// BootArgs returns the kernel arguments with which ibboot runs a published script.
func (s *HostServer) BootArgs(script string) string {
	return "ibboot.port=eth0 ibboot.url=" + s.URL + "/" + script
}

// Node powers on a node that runs a published script.
func (s *HostServer) Node(m Machine, script string) *Guest {
	s.t.Helper()
	m.Initrd = Image(s.t, Machine{NIC: Virtio, Image: m.Image})
	m.Args += " " + s.BootArgs(script)
	return New(s.t).Node(s.Attach(m))
}

// PublishLarge publishes an Initrd with size more bytes of ballast.
func (s *HostServer) PublishLarge(name string, size int64) {
	s.files.Store(name, ballast.Initrd(Initrd(s.t, nil), size))
}
