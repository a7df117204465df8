package ibboot

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/ibboot/ibboot/internal/diag"
	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/ipxe"
	"github.com/ibboot/ibboot/internal/kexec"
	"github.com/ibboot/ibboot/internal/pxelinux"
	"github.com/ibboot/ibboot/internal/sniff"
)

const (
	// askAgainFor bounds a second round of DHCP, as iPXE's dhcp command does.
	askAgainFor = 15 * time.Second
	// A lease this young answers a script's dhcp command as well as a new one.
	freshLease = 5 * time.Second
)

// otherClasses are the user classes that xCAT and Grendel give their scripts to.
var otherClasses = []string{"xNBA", "grendel"}

// A boot is one port's turn: a session on a link.
type boot struct {
	session
	link   *link
	others []*port
}

// bootFrom applies a link's lease and follows it. Hurried tells whether another
// port is ready.
func (l *Loader) bootFrom(ctx context.Context, k *link, others []*port, hurried func() bool) (result *Result, _ error) {
	b := &boot{link: k, others: others}
	b.session = session{log: k.log, stage: b.stage, persist: l.cfg.Retry}
	b.downloads = newDownloader(l.cfg, l.trust, k.seed(), k.log, k.watch)
	b.downloads.Interface, b.downloads.hurried, b.downloads.waiting = k.name, hurried, k.waitAbove
	b.downloads.CheckSize = func(size int64) error { return kexec.CheckSize("the file", size) }

	stopLogging := func() {}
	defer func() { stopLogging() }()
	err := k.guard(ctx, func(ctx context.Context) (err error) {
		if err = k.address.use(ctx, k.address.current()); err != nil {
			return err
		}
		b.noteLease()
		stopLogging = b.forwardLog(ctx, l.journal)
		k.watch.lap("lease")
		result, err = b.followLease(ctx)
		return err
	})
	k.log.warn(b.downloads.Close())
	if err == nil && result.Action == Boot {
		k.log.printf("times: %v", k.watch)
	}
	return result, err
}

// followLease boots the lease's file. Where that is a loader made for another
// user class, it asks again as that loader would.
func (b *boot) followLease(ctx context.Context) (*Result, error) {
	k := b.link
	file := b.bootFile()
	if file == "" {
		return nil, diag.BootFile(k.address.ask, k.address.current())
	}
	result, err := b.run(ctx, file)
	loader, isLoader := errors.AsType[*otherLoader](err)
	if !isLoader || k.cfg.URL != "" {
		return result, err
	}
	if loader.kind != sniff.IPXE {
		return b.besideGRUB(ctx, loader)
	}
	if k.cfg.UserClass != "" {
		return nil, err
	}
	for _, class := range otherClasses {
		k.log.printf("the boot file is %v; asking again as %s", loader.kind, class)
		ask := k.address.ask
		ask.UserClass = class
		if askErr := k.address.askAgain(ctx, ask, askAgainFor); askErr != nil {
			k.log.warn(askErr)
			continue
		}
		b.noteLease()
		if other := b.bootFile(); other != "" && other != file {
			result, err = b.run(ctx, other)
			if !errs.Has[*otherLoader](err) {
				break
			}
		}
	}
	return result, err
}

// besideGRUB looks for the pxelinux config that Cobbler, Foreman and Ironic
// write beside GRUB's. Only TFTP is searched, since an HTTP server may enrol
// whatever identity it is sent.
func (b *boot) besideGRUB(ctx context.Context, loader *otherLoader) (*Result, error) {
	if loader.url == nil || loader.url.Scheme != "tftp" {
		return nil, loader
	}
	b.log.printf("the boot file is %v; looking for a pxelinux config instead", loader.kind)
	err := b.runPxelinux(ctx, pxelinux.Start{URL: &url.URL{Scheme: "tftp", Host: loader.url.Host, Path: "/"}})
	switch {
	case err == nil:
		return b.result, nil
	case errors.Is(err, pxelinux.ErrNoConfig):
		return nil, loader
	}
	return b.obey(err)
}

func (b *boot) bootFile() string {
	file, _ := b.link.address.current().Boot()
	return cmp.Or(b.link.cfg.URL, file)
}

// noteLease brings the session up to date with the link's lease.
func (b *boot) noteLease() {
	k := b.link
	lease := k.address.current()
	b.log.warn(b.downloads.Close()) // its connections may be from another address
	b.downloads.DNS, b.downloads.Search, b.downloads.clock.servers = lease.DNS, lease.Search, lease.NTP
	if _, server := lease.Boot(); server != "" {
		b.downloads.BootServers = append(b.downloads.BootServers, server)
	}
	b.script = ipxe.Config{
		Node: describeNode(k, b.others),
		Host: ipxe.Host{DHCP: b.dhcp, SetAddress: b.setAddress},
		Plan: k.cfg.DryRun,
	}
	if terminal := k.cfg.Terminal; terminal != nil && !k.cfg.DryRun {
		b.script.Console, b.script.Host.Shell = terminal, terminal.Shell
	}
}

var errOtherPort = errors.New("only net0 is in use; each other port gets a turn of its own if this one fails")

// dhcp serves a script's dhcp command.
func (b *boot) dhcp(ctx context.Context, r ipxe.DHCPRequest) (ipxe.Link, error) {
	if r.Link != 0 {
		return ipxe.Link{}, errOtherPort
	}
	a := b.link.address
	ask := a.ask
	ask.UserClass, ask.VendorClass = cmp.Or(r.UserClass, ask.UserClass), cmp.Or(r.VendorClass, ask.VendorClass)
	ask.IPv6 = ask.IPv6 || r.IPv6
	same := ask.UserClass == a.ask.UserClass && ask.VendorClass == a.ask.VendorClass && ask.IPv6 == a.ask.IPv6
	// The operator's static address outranks a script's habit of asking.
	if !a.fixed && (!same || time.Since(a.leasedAt) > freshLease) {
		if err := a.askAgain(ctx, ask, cmp.Or(r.Timeout, askAgainFor)); err != nil {
			return ipxe.Link{}, err
		}
		b.noteLease()
	}
	return b.script.Node.Links[0], nil
}

// setAddress serves a script that sets its own address.
func (b *boot) setAddress(_ context.Context, link int, to ipxe.Address) error {
	if link != 0 {
		return errOtherPort
	}
	if err := b.link.address.override(to.Prefix, to.Gateway, to.DNS); err != nil {
		return err
	}
	b.noteLease()
	return nil
}
