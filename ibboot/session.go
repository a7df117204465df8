package ibboot

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"

	"github.com/ibboot/ibboot/internal/diag"
	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/ipxe"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/sniff"
)

// A session follows a site's config from the boot file to a kernel. A boot and
// a plan differ only in what they put in its fields.
type session struct {
	log       *log
	downloads *downloader
	// script holds the node, and the hooks that need a link.
	script ipxe.Config
	// stage takes the entry that the config ends in.
	stage func(context.Context, payload.Entry) (*Result, error)
	// persist keeps a node from leaving just because its server is away.
	persist bool

	result        *Result
	inGivenScript bool
}

// run boots the file of that name, which may hold settings.
func (s *session) run(ctx context.Context, name string) (*Result, error) {
	u, err := ipxe.BootURL(s.script, name)
	if err != nil {
		return nil, &diag.Fault{Code: diag.NoBootFile, Cause: err.Error(), Next: []string{"correct the name on the DHCP server, or in ibboot.url"}}
	}
	return s.runURL(ctx, u)
}

func (s *session) runURL(ctx context.Context, u *url.URL) (*Result, error) {
	s.downloads.bootFrom(u)
	file, err := s.downloads.getBootFile(ctx, u)
	if err != nil {
		return nil, err
	}
	if sniff.Identify(file, file.Size()) == sniff.Text {
		err = s.runPxelinuxConfig(ctx, file)
	} else {
		err = ipxe.Run(ctx, s.withHooks(), ipxe.Start{File: file})
	}
	s.log.warn(file.Close())
	if err == nil {
		return s.result, nil
	}
	return s.obey(err)
}

// withHooks adds the hooks that need no link.
func (s *session) withHooks() ipxe.Config {
	cfg := s.script
	cfg.Logf, cfg.Locked, cfg.Seed = s.log.printf, s.downloads.Trust.Locked(), s.downloads.Seed
	cfg.Host.Fetch, cfg.Host.Verify = s.downloads.getForScript, s.downloads.verify
	cfg.Host.Load, cfg.Host.Loader = s.load, s.standIn
	cfg.Host.NTP = s.downloads.clock.set
	cfg.Host.Lookup = s.lookup
	cfg.Host.Ping = func(ctx context.Context, host string, size int) error {
		addr, err := s.lookup(ctx, host)
		if err != nil {
			return err
		}
		return ping(ctx, addr, size)
	}
	return cfg
}

func (s *session) lookup(ctx context.Context, host string) (netip.Addr, error) {
	addrs, err := s.downloads.Lookup(ctx, host)
	if err != nil {
		return netip.Addr{}, err
	}
	return addrs[0], nil
}

func (s *session) load(ctx context.Context, entry payload.Entry) (err error) {
	s.result, err = s.stage(ctx, entry)
	return err
}

// obey turns a config's wish for something other than a kernel into a result.
func (s *session) obey(err error) (*Result, error) {
	action := LocalBoot
	if stop, ok := errors.AsType[*ipxe.StopError](err); ok {
		action = Action(stop.Command)
	} else if !errors.Is(err, payload.ErrLocalBoot) {
		return nil, err
	}
	if away := s.downloads.abandoned; away != nil && s.persist {
		s.log.printf("the script chose %s only because a server is away; asking again instead", action)
		return nil, away
	}
	script, _ := errors.AsType[*ipxe.Error](err)
	switch {
	case action == LocalBoot:
		s.log.tell(diag.Failure(err))
	case script != nil && script.Caught != nil:
		s.log.tell(diag.Failure(script.Caught))
		fallthrough
	default:
		s.log.printf("the script asks for %s", action)
	}
	return &Result{Action: action, Initrds: []File{}}, nil
}

// located puts a file's URL before an error about its content.
func located(u *url.URL, err error) error {
	if u == nil {
		return err
	}
	return fmt.Errorf("%s: %w", fetch.Redact(u), err)
}
