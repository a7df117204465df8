package grubtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/mode"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/env/envtest"
	"github.com/ibboot/ibboot/internal/script/grub"
)

// A Rig runs configs for a node with nobody at its keyboard, from files in memory.
type Rig struct {
	env.Env
	// Dialect is upstream's at first.
	Dialect grub.Dialect
	Files   map[string]string
	// Errors take the place of files, by name.
	Errors map[string]error
	// Refuse is a kernel that cannot be loaded.
	Refuse string
	// Unsigned is as in grub.Loader.
	Unsigned error

	Requests []string
	Log      strings.Builder
	// Booted is as a Case's Want, and Entry what it describes.
	Booted string
	Entry  payload.Entry
	opened []*payload.File
}

// NewRig returns a Rig for a server with the given configs.
func NewRig(files map[string]string) *Rig {
	r := &Rig{Files: files, Dialect: Dialect("upstream")}
	link := env.Link{
		MAC: net.HardwareAddr{0x00, 0x02, 0xc9, 0xaa, 0x00, 0x11}, Address: env.Address{Prefix: netip.MustParsePrefix(Address + "/24")},
		DHCP: env.Reply{NextServer: Server, Options: map[uint8][]byte{}},
	}
	r.Env = env.Env{
		Node: env.Node{Links: []env.Link{link}, Arch: "amd64", Platform: env.BIOS}, Mode: mode.Mode{Unattended: true},
		Host: &envtest.Host{OnFetch: r.fetch, OnBoot: r.boot},
		Log:  report.Lines(func(line string) { fmt.Fprintln(&r.Log, line) }),
	}
	return r
}

// Dialect returns the dialect of a name, which must be one.
func Dialect(name string) grub.Dialect {
	d, err := grub.ParseDialect(name)
	if err != nil {
		panic(err)
	}
	return d
}

func name(u *url.URL) string { return strings.TrimLeft(u.Path, "/") }

func (r *Rig) fetch(_ context.Context, request env.Request) (*payload.File, error) {
	r.Requests = append(r.Requests, request.URL.String())
	name := name(request.URL)
	content, isConfig := r.Files[name]
	switch {
	case r.Errors[name] != nil:
		return nil, &fetch.Error{URL: request.URL.String(), Err: r.Errors[name]}
	case isConfig:
	case slices.Contains(Kernels, name):
		content = string(sample.BzImage())
	case slices.Contains(Initrds, name):
		content = name
	default:
		return nil, &fetch.Error{URL: request.URL.String(), Err: fetch.ErrNotFound}
	}
	f, err := payload.FromBytes(name, []byte(content))
	if err == nil {
		f.URL, r.opened = request.URL, append(r.opened, f)
	}
	return f, err
}

func (r *Rig) boot(_ context.Context, entry payload.Entry, _ env.Node) error {
	if name(entry.Kernel.URL) == r.Refuse {
		return errors.New("the kernel is refused")
	}
	for _, f := range entry.Files() {
		r.Booted += name(f.URL) + " "
	}
	r.Booted, r.Entry = r.Booted+"| "+entry.Cmdline, entry
	return nil
}

// ErrLeak means that a run has left a file open.
var ErrLeak = errors.New("a file was left open")

// Run runs Config as GRUB would have found it.
func (r *Rig) Run(ctx context.Context) error {
	return r.RunFrom(ctx, "tftp://"+Server+"/"+Config, func(config *payload.File) error {
		return grub.Run(ctx, r.Env, grub.Start{Config: config, LoaderDir: env.FolderOf(config.URL), Dialect: r.Dialect})
	})
}

// RunLoader runs a GRUB binary that lies at a path on the server, in the dialect
// that it shows.
func (r *Rig) RunLoader(ctx context.Context, path, binary string) error {
	r.Files[path] = binary
	return r.RunFrom(ctx, "tftp://"+Server+"/"+path, func(f *payload.File) error {
		build, _ := sniff.ReadGRUB(f, f.Size())
		return grub.RunLoader(ctx, r.Env, grub.Loader{GRUBBuild: build, URL: f.URL, Dialect: grub.DialectOf(build), Unsigned: r.Unsigned})
	})
}

// RunFrom calls run with the config at a URL.
func (r *Rig) RunFrom(ctx context.Context, location string, run func(config *payload.File) error) error {
	if r.Pacer == nil {
		r.Pacer = envtest.Pacer(1, r.Unattended, r.Env.Log)
	}
	u, err := url.Parse(location)
	if err != nil {
		return err
	}
	config, err := r.fetch(ctx, env.Request{URL: u})
	if err != nil {
		return err
	}
	r.Requests = nil
	err = errors.Join(run(config), config.Close())
	for _, f := range r.opened {
		if _, readErr := f.ReadAt(make([]byte, 1), 0); readErr == nil {
			return fmt.Errorf("%w: %v", ErrLeak, f.URL)
		}
	}
	return err
}

// Result returns what Run has come to, as a Case's Want.
func (r *Rig) Result(err error) string {
	switch {
	case err == nil:
		return r.Booted
	case errors.Is(err, ErrLeak):
		return err.Error()
	case errors.Is(err, env.ErrLocalBoot):
		return LocalBoot
	case strings.Contains(err.Error(), Waits), strings.Contains(r.Log.String(), BackAtMenu):
		return Waits
	}
	return Nothing
}
