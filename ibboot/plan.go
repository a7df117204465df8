package ibboot

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/lease"
	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/ipxe"
	"github.com/ibboot/ibboot/internal/text"
	"github.com/ibboot/ibboot/smc"
)

// A Question asks what a node would boot.
type Question struct {
	// BootFile is a URL, which may hold settings as in DHCP, or a local path.
	BootFile string
	// GUID is the node's port GUID. Without it and without Config.MAC, the
	// node has no identity: none is made up, since a server may enrol it.
	GUID smc.GUID
	// Arch is the node's, as GOARCH spells it. Empty means that of SecureBoot's
	// file, or else this machine's.
	Arch string
	// Settings are NAME=VALUE, such as hostname=n001, for scripts to see.
	Settings []string
	// SaveDir, if set, is given the files kernel, initrd and cmdline.
	SaveDir string
	// Driver is the node's adapter family, such as mlx4. Empty means mlx5.
	Driver string
	// Memory is the node's in bytes, or zero for no check of it.
	Memory int64
	// Keys, CA and HTTPSScripts are those that the node's image is built with,
	// as in initramfs.Spec. Keys and CA name files.
	Keys, CA     []string
	HTTPSScripts bool
	// SecureBoot, if set, plans for a node under Secure Boot. It names the file that
	// starts ibboot there: its signed kernel, or its signed UEFI executable.
	SecureBoot string
}

// trusted returns what the node's image trusts. Unless q says, that is what the
// running image does, if there is one.
func (q Question) trusted() (image.Config, error) {
	if len(q.Keys)+len(q.CA) == 0 && !q.HTTPSScripts {
		return image.Load(os.DirFS("/"))
	}
	builtIn, err := trust.Read(q.CA, q.Keys)
	builtIn.HTTPSScripts = q.HTTPSScripts
	return builtIn, err
}

// Plan follows a site's config as a node would, and gives a [Verdict] on the entry
// that it leads to. The rest of the result is as before the hand-over. Plan needs
// no adapter and no privilege, and menus and prompts take their default at once.
// It takes at most half of the memory that is free.
// Of cfg it uses PKey, MAC, Platform, Mirrors, Proxy, AnswerTimeout, Append,
// Handoff, RootImage, Ipconfig, Kexec, GRUB, SkipDenied and Events. An error is a [*Fault].
func Plan(ctx context.Context, cfg Config, q Question) (*Result, error) {
	builtIn, err := q.trusted()
	if err != nil {
		return nil, asFault(report.AsBadOption(err))
	}
	defer payload.LimitToHalf()()
	secureLoader, err := q.secureLoader(ctx)
	if err != nil {
		return nil, asFault(err)
	} else if secureLoader != nil {
		q.Arch = secureLoader.Arch
	}
	node, bootFile, err := q.node(cfg)
	if err != nil {
		return nil, asFault(report.AsBadOption(err))
	}
	var logged loggedWarnings
	s, err := newSettings(Config{
		URL: bootFile, Mirrors: cfg.Mirrors, Proxy: cfg.Proxy, Append: cfg.Append, Events: logged.tap(cfg.Events), DryRun: true,
		GRUB: cfg.GRUB, SkipDenied: cfg.SkipDenied, AnswerTimeout: cfg.AnswerTimeout, Kexec: cfg.Kexec, Handoff: cfg.Handoff, Ipconfig: cfg.Ipconfig,
		RootImage: cfg.RootImage,
	}, builtIn)
	if err != nil {
		return nil, asFault(report.AsBadOption(err))
	}

	judge, err := newJudge(s, q, node)
	if err != nil {
		return nil, asFault(report.AsBadOption(err))
	}
	s.build = loaderBuild{id: node.Build} // the node's, not this machine's
	network := planNetwork{node.Links[0], bootFile}
	node.Links = nil // the network describes the only one
	s.kexec.SecureBoot = func() bool { return secureLoader != nil }
	s.script.Refused = nil // this machine's kernel has no say
	judge.secureLoader = secureLoader

	var verdict Verdict
	var saveErr error // kept apart, so that no script can catch it
	b := boot{
		cfg: s, status: s.log.Status(""), seed: retry.Seed(q.GUID), turn: onlyTurn, node: node, network: network,
		// A server's script has no business with this machine's files.
		localFiles: strings.HasPrefix(strings.ToLower(bootFile), "file:"),
		checkSize: func(size int64) error {
			return cmp.Or(s.kexec.CheckSizeFor(node.Arch, "the file", size), payload.CheckMemory("the file", size))
		},
		// The judge makes the hand-over, so that the result and the saved files are without it.
		handOver: func(_ context.Context, entry payload.Entry) (payload.Entry, error) { return entry, nil },
		load: func(ctx context.Context, entry payload.Entry) (err error) {
			if err := s.kexec.CheckFor(node.Arch, entry, s.log.Status("")); err != nil {
				return err
			}
			if verdict, err = judge.verdict(ctx, entry); err != nil {
				return env.Abort(err) // a node would not meet this
			}
			if q.SaveDir != "" {
				saveErr = entry.Save(q.SaveDir)
			}
			return nil
		},
	}
	o, err := b.run(ctx)
	switch {
	case err != nil && errors.Is(ctx.Err(), context.Canceled): // no fault of whatever was cut short
		return nil, &Fault{Code: report.Stopped, Cause: text.OneLine(err), Next: []string{"run the plan again, and let it finish"}}
	case err != nil && ctx.Err() != nil:
		return nil, asFault(report.AsStopped(err))
	case err != nil:
		return nil, asFault(err)
	case saveErr != nil:
		return nil, asFault(report.Advise(saveErr, report.SystemError, "save to a directory that you may write to, and that has room"))
	}
	if o.Action == Boot {
		o.Verdict = verdict
		o.Warnings = slices.Insert(o.Warnings, 0, logged...)
	}
	return o.Result, nil
}

// A planNetwork is the link of a node that is not there. Downloads go by this
// machine's own routes, and a script's changes to the link are only noted.
type planNetwork struct {
	link     env.Link
	bootFile string
}

func (n planNetwork) Describe() env.Link                        { return n.link }
func (n planNetwork) BootFile() (string, error)                 { return n.bootFile, nil }
func (planNetwork) DHCP(context.Context, env.DHCPRequest) error { return nil }
func (planNetwork) SetAddress(env.Address) error                { return nil }
func (planNetwork) Route() fetch.Route                          { return fetch.Route{} }
func (planNetwork) UseVLAN(int) error                           { return nil }
func (planNetwork) RemoveVLAN(int) error                        { return nil }
func (planNetwork) RemoveVLANs() error                          { return nil }

func (n planNetwork) AddVLAN(context.Context, int, int) (env.Link, error) {
	link := n.link
	link.Address, link.DHCP = env.Address{}, env.Reply{}
	return link, nil
}

// node describes the node that q is about, and returns its boot file as a URL.
func (q Question) node(cfg Config) (node env.Node, bootFile string, err error) {
	if bootFile = q.BootFile; bootFile == "" {
		return node, "", errors.New("there is no boot file to plan from")
	}
	if !strings.Contains(bootFile, "://") {
		path, err := filepath.Abs(bootFile)
		if err != nil {
			return node, "", err
		}
		bootFile = (&url.URL{Scheme: "file", Path: path}).String()
	}
	node = env.Node{Arch: cmp.Or(q.Arch, runtime.GOARCH), Links: []env.Link{{
		Up: true, GUID: uint64(q.GUID), MAC: cfg.MAC, PKey: uint16(cfg.PKey), DHCP: env.Reply{BootFile: q.BootFile},
	}}}
	if node.Platform, err = lease.ParsePlatform(cfg.Platform, node.Arch); err != nil {
		return node, "", err
	}
	if node, err = ipxe.With(node, q.Settings...); err != nil {
		return node, "", err
	}
	link := &node.Links[0]
	if link.GUID != 0 {
		link.MAC = dhcp.InfiniBand(link.GUID, "", link.MAC).MAC
	}
	u, err := ipxe.BootURL(node, bootFile)
	if err != nil {
		return node, "", err
	}
	link.DHCP.NextServer = cmp.Or(link.DHCP.NextServer, u.Hostname())
	return node, bootFile, nil
}
