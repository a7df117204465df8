package pxelinux

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/env/envtest"
)

const (
	root        = "tftp://192.0.2.1/"
	defaultFile = root + "pxelinux.cfg/default"
	bootif      = "BOOTIF=01-7c-fe-90-29-26-52"
)

var (
	errDown = errors.New("the server is down")

	node = env.Node{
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

// A server holds files by URL, and notes what it is asked for. A file that
// holds "down" fails.
type server struct {
	files map[string]string
	asked []string
	log   []string
}

func (s *server) fetch(_ context.Context, r env.Request) (*payload.File, error) {
	u := r.URL
	s.asked = append(s.asked, u.String())
	switch content, ok := s.files[u.String()]; {
	case !ok:
		return nil, &fetch.Error{URL: fetch.Redact(u), Err: fetch.ErrNotFound}
	case content == "down":
		return nil, errDown
	default:
		return payload.FromBytes(u.Path, []byte(content))
	}
}

// boot resolves a config, and returns the entry as "KERNEL INITRD... | CMDLINE",
// with names relative to root.
func (s *server) boot(t *testing.T, from start) (string, error) {
	t.Helper()
	if from.url == nil {
		from.url = parseURL(t, root+"pxelinux.0")
	}
	logf := func(format string, args ...any) { s.log = append(s.log, fmt.Sprintf(format, args...)) }
	l := &session{Env: env.Env{Node: node, Host: &envtest.Host{OnFetch: s.fetch}, Logf: logf}, id: identityOf(node)}
	e, err := l.resolve(t.Context(), from)
	if err != nil {
		return "", err
	}
	var words []string
	for _, u := range append([]*url.URL{e.kernel}, e.initrds...) {
		words = append(words, strings.TrimPrefix(u.String(), root))
	}
	return join(append(words, "|", e.cmdline)...), nil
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
