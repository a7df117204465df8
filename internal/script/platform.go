package script

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// This file asks again as a UEFI client, where a BIOS one has nothing to boot.

// A deadEnd is a server's clear answer that leads to no config: no boot file, a
// missing one, or a loader that cannot be followed. A server that is away or
// refuses the node is none, and nor is any fault in a config.
type deadEnd struct{ error }

func (d deadEnd) Unwrap() error { return d.error }

// isDeadEnd does not look inside err. A config that has met a dead end did start,
// so the site has a set-up for this platform.
func isDeadEnd(err error) bool {
	_, is := err.(deadEnd) //nolint:errorlint // see above
	return is
}

// NothingToBoot reports whether Run has failed because the server, by a clear answer,
// has no boot file for this node. Firmware would go on to the next boot device.
func NothingToBoot(err error) bool {
	return env.IsNoBootFile(err) && !errs.Has[halfAnswer](err)
}

// A halfAnswer is the error of one platform, where the other may have something to boot.
type halfAnswer struct{ error }

func (h halfAnswer) Unwrap() error { return h.error }

// A yield ends a port's turn as a looping script does, but for another reason.
type yield struct{ error }

func (y yield) Unwrap() error      { return y.error }
func (yield) Is(target error) bool { return target == env.ErrYield }

// runEitherPlatform follows the boot file that BIOS is given, or else UEFI's.
func (h *host) runEitherPlatform(ctx context.Context) error {
	biosSource := h.bootSource()
	biosErr := h.runBootFile(ctx)
	if !isDeadEnd(biosErr) || ctx.Err() != nil {
		return biosErr
	}
	h.Status.Printf("as BIOS, %s; asking as UEFI", text.OneLine(biosErr))
	if err := h.askAs(ctx, env.EFI); err != nil {
		return halfAnswer{fmt.Errorf("%w; as UEFI, %s", biosErr, text.OneLine(err))}
	}
	if h.bootSource() == biosSource {
		return biosErr
	}
	file, err := h.getBootFile(ctx)
	asUEFI := func() error { return h.startBootFile(ctx, file) }
	switch {
	case err == nil:
		defer h.close(file)
	case errors.Is(err, env.ErrLocalBoot): // xCAT's link is missing, perhaps only so far
		asUEFI = func() error { return h.runBootFile(ctx) }
	default:
		return eitherError(biosErr, err)
	}
	if h.OthersFirst {
		return yield{halfAnswer{fmt.Errorf("%w; the other ports have their turn before this one boots as UEFI", biosErr)}}
	}

	// A server that was still starting may have had nothing for anyone a moment
	// ago. Now that it has something, BIOS has another try.
	h.Status.Printf("UEFI is served; making sure that BIOS still has nothing to boot")
	if err := h.askAs(ctx, env.BIOS); err != nil {
		return err
	}
	if biosErr = h.runBootFile(ctx); !isDeadEnd(biosErr) {
		return biosErr
	}
	h.Status.Printf("booting as UEFI, which ibboot.platform=efi does at once")
	if err := h.askAs(ctx, env.EFI); err != nil {
		return err
	}
	return eitherError(biosErr, asUEFI())
}

// eitherError returns how UEFI's attempt ended, unless that is a dead end too.
// Then it tells of both, with the advice for BIOS if that had a boot file.
func eitherError(biosErr, uefiErr error) error {
	if !isDeadEnd(uefiErr) {
		return uefiErr
	}
	both := fmt.Errorf("%w; as UEFI, %s", biosErr, text.OneLine(uefiErr))
	if report.Explain(biosErr).Code == report.NoBootFile {
		both = fmt.Errorf("BIOS has no boot file; as UEFI, %w", uefiErr)
	}
	if !NothingToBoot(biosErr) || !NothingToBoot(uefiErr) {
		return halfAnswer{both}
	}
	return both
}

// askAs starts afresh, as the firmware of a platform would.
func (h *host) askAs(ctx context.Context, platform string) error {
	// A server has just answered, but an offer with no boot file is held for 4 s.
	const timeout = 8 * time.Second
	h.askedAsOthers = false
	return h.Network.DHCP(ctx, env.DHCPRequest{Platform: platform, Timeout: timeout})
}

// bootSource returns the boot file's URL, or "" if there is none.
func (h *host) bootSource() string {
	if u, err := h.bootURL(); err == nil {
		return u.String()
	}
	return ""
}

// forLoader returns the node as a boot loader's configs see it. Those of a UEFI
// program were written for UEFI, whatever DHCP was asked as.
func (h *host) forLoader(node env.Node, loader *payload.File) env.Node {
	if h.Node.Platform == "" && sniff.IsUEFI(loader) {
		node.Platform = env.EFI
	}
	return node
}
