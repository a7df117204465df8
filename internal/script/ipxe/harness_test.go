package ipxe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/env/envtest"
)

var errNotFound = errors.New("404 Not Found")

type files = map[string]string

// A rig is a node and its server. Files are found by their path alone.
type rig struct {
	env.Env
	host  envtest.Host
	seed  retry.Seed
	files files

	requests []env.Request
	opened   []*payload.File
	log      []string
	cmdline  string
	// initrds holds each one's content, and any path, mode and mkdir.
	initrds []string
}

func newRig(more files) *rig {
	r := &rig{files: files{"vmlinuz": string(sample.BzImage()), "a": "A", "b": "B", "c": "C"}}
	maps.Copy(r.files, more)
	r.Node = env.Node{Arch: "amd64", Links: []env.Link{{
		MAC: net.HardwareAddr{0x00, 0x02, 0xc9, 0xaa, 0x00, 0x11}, Up: true, MTU: 2044,
		Driver: "mlx5_core", PCI: "0000:3b:00.1", Vendor: 0x15b3, Device: 0x101b,
		GUID: 0x0002c90300aa0011, NodeGUID: 0x0002c90300aa0010, LID: 49000, SMLID: 1, PKey: 0x8010,
		SwitchGUID: 0x0002c90200000001, SwitchName: "rack 7 leaf", SwitchPort: 200,
		Address: env.Address{
			Prefix: netip.MustParsePrefix("192.0.2.17/24"), Gateway: netip.MustParseAddr("192.0.2.254"),
			DNS: []netip.Addr{netip.MustParseAddr("192.0.2.53")},
		},
		DHCP: env.Reply{NextServer: "192.0.2.1", BootFile: "http://192.0.2.1/boot.ipxe", Options: map[uint8][]byte{12: []byte("n01")}},
	}}}
	r.Host, r.host = &r.host, envtest.Host{OnFetch: r.fetch, OnBoot: r.load, OnDHCP: r.dhcp}
	r.Log = report.Lines(func(line string) { r.log = append(r.log, line) })
	r.Unattended = true
	return r
}

func (r *rig) option(code uint8, value string) *rig {
	r.Node.Links[0].DHCP.Options[code] = []byte(value)
	return r
}

func (r *rig) fetch(_ context.Context, req env.Request) (*payload.File, error) {
	r.requests = append(r.requests, req)
	content, ok := r.files[strings.TrimPrefix(req.URL.Path, "/")]
	if !ok {
		return nil, errNotFound
	}
	f, err := payload.FromBytes(req.URL.Path, []byte(content))
	if err == nil {
		r.opened = append(r.opened, f)
	}
	return f, err
}

func (r *rig) load(_ context.Context, e payload.Entry, _ env.Node) error {
	r.cmdline, r.initrds = e.Cmdline, nil
	for _, part := range e.Initrds {
		content, err := io.ReadAll(part.File.Reader())
		if err != nil {
			return err
		}
		if part.Path != "" {
			content = fmt.Appendf(content, ">%s,%o,%d", part.Path, part.Mode, part.Mkdir)
		}
		r.initrds = append(r.initrds, string(content))
	}
	return nil
}

func (r *rig) dhcp(_ context.Context, req env.DHCPRequest) (env.Link, error) {
	if req.Link.Port != 0 {
		return env.Link{}, errors.New("it is not configured")
	}
	return r.Node.Links[0], nil
}

// run serves a script's body under a header and boots it.
func (r *rig) run(t testing.TB, body string) error {
	t.Helper()
	return r.runFile(t.Context(), t, "#!ipxe\n"+body)
}

// runFile also checks that no file stays open, however the script ends.
func (r *rig) runFile(ctx context.Context, t testing.TB, content string) error {
	t.Helper()
	r.files["boot.ipxe"] = content
	err := r.start(ctx)
	if n := r.stillOpen(); n > 0 {
		t.Errorf("%d files are still open", n)
	}
	return err
}

// start fetches the boot file and runs it, as package script does.
func (r *rig) start(ctx context.Context) error {
	e := r.Env
	if e.Pacer == nil {
		e.Pacer = envtest.Pacer(r.seed, r.Unattended, r.Log)
	}
	u, err := BootURL(r.Node, r.Node.Links[0].DHCP.BootFile)
	if err != nil {
		return err
	}
	file, err := r.Host.Fetch(ctx, env.Request{URL: u})
	if err != nil {
		return err
	}
	file.URL = cmp.Or(file.URL, u)
	return errors.Join(Run(ctx, e, payload.Entry{Kernel: file}), file.Close())
}

func (r *rig) stillOpen() (n int) {
	for _, f := range r.opened {
		if _, err := f.ReadAt(make([]byte, 1), 0); err == nil {
			n++
		}
	}
	return n
}

func (r *rig) boot(t testing.TB, body string) {
	t.Helper()
	if err := r.run(t, body); err != nil {
		t.Fatalf("%v\nscript:\n%s\nlog:\n%s", err, body, strings.Join(r.log, "\n"))
	}
}

// output runs a script that must reach its end, and returns the lines that it
// printed, without the failures that it caught.
func (r *rig) output(t testing.TB, body string) string {
	t.Helper()
	if err := r.run(t, body); !errors.Is(err, env.ErrLocalBoot) {
		t.Errorf("%q ends with: %v", body, err)
	}
	var lines []string
	for _, line := range r.log {
		if !strings.HasPrefix(line, "http://192.0.2.1/") || !strings.Contains(line, " line ") {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "|")
}

// urls returns what was asked for after the first script.
func (r *rig) urls() string {
	var urls []string
	for _, req := range r.requests[1:] {
		urls = append(urls, req.URL.String())
	}
	return strings.Join(urls, " ")
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

func failsWith(t testing.TB, what string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s:\n got %v\nwant an error with %q", what, err, want)
	}
}
