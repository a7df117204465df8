package ibboot

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/dhcp"
	"github.com/ibboot/ibboot/internal/diag"
	"github.com/ibboot/ibboot/internal/ipxe"
	"github.com/ibboot/ibboot/internal/kexec"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/smc"
)

// A Question asks what a node would boot.
type Question struct {
	// BootFile is a URL, which may hold settings as in DHCP, or a local path.
	BootFile string
	// GUID is the node's port GUID. Without it and without Config.MAC, the
	// node has no identity: none is made up, since a server may enrol it.
	GUID smc.GUID
	// Arch is the node's, as GOARCH spells it. Empty means this machine's.
	Arch string
	// Settings are NAME=VALUE, such as hostname=n001, for scripts to see.
	Settings []string
	// SaveDir, if set, is given the files kernel, initrd and cmdline.
	SaveDir string
}

// Plan follows a site's config as a node would, up to the hand-over. It needs no
// adapter and no privilege, and menus and prompts take their default at once.
// Of cfg it uses PKey, MAC, Mirrors, Proxy, Append and Events. If the config is
// at fault, the error is a [*Fault].
func Plan(ctx context.Context, cfg Config, q Question) (*Result, error) {
	policy, err := builtInTrust()
	if err != nil {
		return nil, err
	}
	link, err := q.link(cfg)
	if err != nil {
		return nil, err
	}
	cfg.DryRun, q.Arch = true, cmp.Or(q.Arch, runtime.GOARCH)
	log := newJournal(cfg).about("")
	s := &session{
		log:       log,
		downloads: newDownloader(cfg, policy, retry.Seed(q.GUID), log, newStopwatch(time.Now())),
		script:    ipxe.Config{Node: newNode(q.Arch, link), Set: q.Settings, Plan: true},
	}
	defer func() { log.warn(s.downloads.Close()) }()

	var saveErr error
	s.stage = func(_ context.Context, entry payload.Entry) (*Result, error) {
		entry.Cmdline = withArgs(entry.Cmdline, cfg.Append)
		if err := kexec.CheckFor(q.Arch, entry); err != nil {
			return nil, aboutKernel(entry, err)
		}
		if q.SaveDir != "" {
			saveErr = save(q.SaveDir, entry) // which is not the script's to catch
		}
		return describeEntry(entry, true)
	}
	u, err := q.url(s.script)
	if err != nil {
		return nil, err
	}
	// A server's script has no business with this machine's files.
	s.downloads.Files = u.Scheme == "file"
	s.script.Node.Links[0].DHCP = ipxe.Reply{NextServer: u.Hostname(), BootFile: q.BootFile}
	result, err := s.runURL(ctx, u)
	if err != nil {
		return nil, log.fault(diag.Failure(err))
	}
	if saveErr != nil {
		return nil, saveErr
	}
	return result, nil
}

func (q Question) link(cfg Config) (link ipxe.Link, err error) {
	link = ipxe.Link{Up: true, GUID: uint64(q.GUID), MAC: cfg.MAC, PKey: uint16(cfg.PKey)}
	if mac, ok := setting(q.Settings, "mac"); ok {
		link.MAC, err = dhcp.ParseMAC(mac)
	} else if q.GUID != 0 {
		link.MAC = dhcp.InfiniBand(link.GUID, "", cfg.MAC).MAC
	}
	return link, err
}

func (q Question) url(script ipxe.Config) (*url.URL, error) {
	if q.BootFile == "" {
		return nil, errors.New("there is no boot file to plan from")
	}
	if strings.Contains(q.BootFile, "://") {
		return ipxe.BootURL(script, q.BootFile)
	}
	path, err := filepath.Abs(q.BootFile)
	return &url.URL{Scheme: "file", Path: path}, err
}

// setting returns the last value given to a setting of the first link.
func setting(settings []string, name string) (string, bool) {
	for _, pair := range slices.Backward(settings) {
		key, value, _ := strings.Cut(pair, "=")
		if key = strings.ToLower(key); key == name || key == "net0/"+name || key == "netx/"+name {
			return value, true
		}
	}
	return "", false
}
