package pxelinux

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"net/url"
	"path"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/fetch/tftp"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/env/envtest"
	"github.com/ibboot/ibboot/internal/script/ipxe"
)

const (
	root        = "tftp://192.0.2.1/"
	defaultFile = root + "pxelinux.cfg/default"
	bootif      = "BOOTIF=01-7c-fe-90-29-26-52"
)

var (
	errDown   = errors.New("the server is down")
	errForged = errors.New("the signature is wrong")

	node = env.Node{
		Arch: "amd64",
		Links: []env.Link{{
			MAC:     net.HardwareAddr{0x7c, 0xfe, 0x90, 0x29, 0x26, 0x52},
			GUID:    0x7cfe900300292652,
			Address: env.Address{Prefix: netip.MustParsePrefix("192.0.2.11/24"), Gateway: netip.MustParseAddr("192.0.2.254")},
		}},
		UUID: [16]byte{0xb8, 0x94, 0x59, 0x08, 0xd6, 0xa6, 0x41, 0xa9, 0x61, 0x1d, 0x74, 0xa6, 0xab, 0x80, 0xb8, 0x3d},
		Sys: fstest.MapFS{
			"class/dmi/id/sys_vendor":      {Data: []byte("Example  Systems Inc.\n")},
			"class/dmi/id/board_asset_tag": {Data: []byte("7\" init=/bin/sh\xa0\tx$(id)\n")},
		},
	}
)

// A server holds configs by URL, and notes which it is asked for. Any other file
// is a kernel or an initrd, unless its name says otherwise.
type server struct {
	files map[string]string
	asked []string
	log   []string

	settings   []string // the node's
	sys        fs.FS
	skipDenied bool
	wait       bool // as on a node: pauses and waits for a key are real
	console    env.Console
}

// failures are the errors for a file that has one of these as its text or its name.
var failures = map[string]error{
	"absent":    fetch.ErrNotFound,
	"down":      errDown,
	"denied":    &tftp.ServerError{Code: 2, Message: "Access violation"},
	"forbidden": &fetch.StatusError{Code: 403},
	"forged":    env.Abort(errForged),
}

func (s *server) fetch(_ context.Context, r env.Request) (*payload.File, error) {
	u, name := r.URL, path.Base(r.URL.Path)
	content, ok := s.files[u.String()]
	if r.Config {
		s.asked = append(s.asked, u.String())
	}
	switch {
	case ok:
	case r.Config:
		content = "absent"
	case failures[name] != nil:
		content = name
	case strings.HasSuffix(name, "pxelinux.0"):
		content = "\xea PXELINUX 6.04" + strings.Repeat("\x00", 2048)
	default:
		content = string(sample.BzImage())
	}
	if err := failures[content]; err != nil {
		return nil, &fetch.Error{URL: fetch.Redact(u), Err: err}
	}
	file, err := payload.FromBytes("file", []byte(content))
	if err == nil {
		file.URL = u
	}
	return file, err
}

// boot runs a config, and returns the entry as "KERNEL INITRD... | CMDLINE",
// with names relative to root.
func (s *server) boot(t *testing.T, from start) (booted string, err error) {
	t.Helper()
	if from.url == nil {
		from.url = parseURL(t, root+"pxelinux.0")
	}
	log := report.Lines(func(line string) { s.log = append(s.log, line) })
	host := &envtest.Host{OnFetch: s.fetch}
	e := env.Env{Node: node, Host: host, Log: log, Pacer: envtest.Pacer(1, !s.wait, log), SkipDenied: s.skipDenied}
	e.Unattended, e.Console = !s.wait, s.console
	var setErr error
	if e.Node, setErr = ipxe.With(e.Node, s.settings...); setErr != nil {
		t.Fatal(setErr)
	}
	if s.sys != nil {
		e.Node.Sys = s.sys
	}
	loaders := 0
	host.OnBoot = func(ctx context.Context, entry payload.Entry, node env.Node) error {
		if entry.Kernel.Kind() == sniff.PXELINUX && loaders < 2 {
			loaders, e.Node = loaders+1, node
			return Run(ctx, e, entry)
		}
		words := []string{strings.TrimPrefix(entry.Kernel.URL.String(), root)}
		for _, initrd := range entry.Initrds {
			words = append(words, strings.TrimPrefix(initrd.File.URL.String(), root))
		}
		booted = join(append(words, "|", entry.Cmdline)...)
		return host.CanBoot(entry.Kernel)
	}
	err = run(t.Context(), e, from)
	return booted, err
}

// serve returns a server with a default config, and further files as pairs of
// name and content.
func serve(config string, more ...string) *server {
	s := &server{files: map[string]string{defaultFile: config}}
	for ; len(more) > 0; more = more[2:] {
		s.files[root+more[0]] = more[1]
	}
	return s
}

func parseURL(t *testing.T, s string) *url.URL {
	t.Helper()
	u, err := url.Parse(s)
	if err != nil {
		t.Fatal(err)
	}
	return u
}
