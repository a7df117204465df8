package ibboot

import (
	"context"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/dhcp"
	"github.com/ibboot/ibboot/internal/diag"
	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/handoff"
	"github.com/ibboot/ibboot/internal/kexec"
	"github.com/ibboot/ibboot/internal/marker"
	"github.com/ibboot/ibboot/internal/netif"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/ports"
)

// stage hands the link over to an entry's kernel, and loads it.
func (b *boot) stage(ctx context.Context, entry payload.Entry) (*Result, error) {
	k, cfg := b.link, b.link.cfg
	k.watch.lap("script")
	defer k.watch.lap("kexec")
	if wouldLoop(entry, cfg.URL) {
		return nil, diag.Itself()
	}

	plan := handoff.Plan(withArgs(entry.Cmdline, cfg.Append), handoff.Mode(strings.ToLower(cfg.Handoff)), handoffLink(k))
	for _, change := range plan.Changes {
		b.log.printf("hand-over: %s", change)
	}
	entry.Cmdline = plan.Cmdline
	// Files alone would make an initrd where the kernel expects none.
	if len(entry.Initrds) > 0 {
		extras, err := plan.Initrds(ctx, cfg.Ipconfig)
		defer func() { b.log.warn(closeAll(extras)) }()
		if err != nil {
			return nil, err
		}
		entry.Initrds = slices.Concat(entry.Initrds, extras)
	}

	result, err := describeEntry(entry, cfg.DryRun)
	if err != nil {
		return nil, err
	}
	if cfg.DryRun {
		return result, aboutKernel(entry, kexec.Check(entry))
	}
	b.log.printf("loading the kernel")
	return result, aboutKernel(entry, kexec.Load(ctx, entry, b.log.printf))
}

// aboutKernel names the kernel in an error that concerns it.
func aboutKernel(entry payload.Entry, err error) error {
	if errs.Has[*kexec.NotKernelError](err) || errs.Has[*kexec.RefusedError](err) {
		return located(entry.Kernel.URL, err)
	}
	return err
}

// wouldLoop reports whether entry is ibboot's own image, about to ask the same
// question again. One that is pointed at another URL is an upgrade.
func wouldLoop(entry payload.Entry, ownURL string) bool {
	pointedElsewhere := slices.ContainsFunc(strings.Fields(entry.Cmdline), func(arg string) bool {
		url, ok := strings.CutPrefix(arg, "ibboot.url=")
		return ok && url != ownURL
	})
	return !pointedElsewhere && slices.ContainsFunc(entry.Initrds, func(part payload.Initrd) bool {
		return part.Path == "" && marker.Found(part.File)
	})
}

// withArgs adds arguments for the kernel, which are those before any "--".
func withArgs(cmdline, args string) string {
	if args == "" {
		return cmdline
	}
	kernel, init, found := strings.Cut(" "+cmdline+" ", " -- ")
	if found {
		args += " -- " + init
	}
	return strings.TrimSpace(strings.TrimSpace(kernel) + " " + args)
}

func handoffLink(k *link) handoff.Link {
	lease, identity := k.address.current(), k.address.ask.Identity
	link := handoff.Link{
		MAC: identity.MAC, MTU: k.cfg.MTU, Driver: k.Driver, Parent: k.name,
		ClientID: identity.ID, RFC4390: identity.Scheme == dhcp.RFC4390,
		Address: lease.Addr, Gateway: lease.Gateway(), DNS: lease.DNS, HostName: lease.HostName,
	}
	// The booted system would otherwise repeat an MTU that was refused or is too large.
	if state, err := netif.Get(k.name); err == nil && (link.MTU != 0 || k.ipoib != nil && k.ipoib.MaxMTU() != 0) {
		link.MTU = state.MTU
	}
	if k.ipoib != nil {
		guid := k.known().Port.GUID
		link.GUID, link.Parent, link.Connected = uint64(guid), ports.OwnInterface(guid), k.ipoib.Connected
		if link.Parent != k.name {
			link.Child = uint16(k.ipoib.PKey)
		}
	}
	return link
}

func describeEntry(entry payload.Entry, hashed bool) (result *Result, err error) {
	result = &Result{Action: Boot, Initrds: []File{}, Cmdline: entry.Cmdline}
	if result.Kernel, err = describeFile(entry.Kernel, hashed); err != nil {
		return nil, err
	}
	for _, part := range entry.Initrds {
		file, err := describeFile(part.File, hashed)
		if err != nil {
			return nil, err
		}
		file.Path = part.Path
		result.Initrds = append(result.Initrds, file)
	}
	return result, nil
}

func describeFile(f *payload.File, hashed bool) (File, error) {
	file := File{Size: f.Size()}
	if f.URL != nil {
		file.URL = fetch.Redact(f.URL)
	}
	if hashed {
		sum, err := f.SHA256()
		if err != nil {
			return File{}, err
		}
		file.SHA256 = hex.EncodeToString(sum)
	}
	return file, nil
}
