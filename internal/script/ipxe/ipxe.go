// Package ipxe runs iPXE scripts, with iPXE's semantics. docs/scripts.md
// describes the language.
package ipxe

import (
	"context"
	"errors"
	"net/url"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/script/env"
)

// Run runs the script in entry.Kernel, and returns nil once a kernel is loaded.
// A script that exits gives env.ErrLocalBoot. Whatever goes wrong in a script is
// an *env.Error.
func Run(ctx context.Context, e env.Env, entry payload.Entry) (err error) {
	m, err := newMachine(ctx, e)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.close()) }()

	first := &image{file: entry.Kernel, url: entry.Kernel.URL, borrowed: true}
	if first.url != nil {
		first.name = baseName(first.url)
	}
	if err := m.register(first); err != nil {
		return err
	}
	return m.outcome(m.execute(first))
}

// BootURL returns the URL of a boot file, as DHCP names it. The name may hold
// settings, and a bare name means TFTP from next-server.
func BootURL(node env.Node, name string) (*url.URL, error) {
	m, err := newMachine(context.Background(), env.Env{Node: node})
	if err != nil {
		return nil, err
	}
	return m.bootURL(name)
}
