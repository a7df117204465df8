package ibboot

import (
	"runtime"
	"sync"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/handoff"
	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/lease"
	"github.com/ibboot/ibboot/internal/linux/kexec"
	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/report/syslog"
	"github.com/ibboot/ibboot/internal/script/grub"
)

// settings are a Config that has been checked, with what the running image
// trusts. They do not change once they are made.
type settings struct {
	Config
	trust   *trust.Policy
	swarm   *fetch.Swarm // nil without the option
	lease   lease.Config
	handoff handoff.Mode
	kexec   kexec.Loader
	grub    grub.Dialect
	modules *kmod.Loader // nil unless LoadModules is set
	log     *report.Log
	backlog *syslog.Log
	build   loaderBuild
}

func newSettings(cfg Config, builtIn image.Config) (*settings, error) {
	policy, err := trust.New(builtIn)
	if err != nil {
		return nil, err
	}
	method, err := lease.ParseMethod(cfg.IP, cfg.ClientID)
	if err != nil {
		return nil, err
	}
	platform, err := lease.ParsePlatform(cfg.Platform, runtime.GOARCH)
	if err != nil {
		return nil, err
	}
	mode, err := handoff.ParseMode(cfg.Handoff)
	if err != nil {
		return nil, err
	}
	kexecMode, err := kexec.ParseMode(cfg.Kexec)
	if err != nil {
		return nil, err
	}
	dialect, err := grub.ParseDialect(cfg.GRUB)
	if err != nil {
		return nil, err
	}
	var sharing *fetch.Swarm
	if cfg.Swarm != "" {
		if sharing, err = fetch.NewSwarm(cfg.Swarm); err != nil {
			return nil, err
		}
	}
	if cfg.DryRun {
		cfg.Terminal = nil // nothing waits for a key
	}
	backlog := syslog.New()
	log := newLog(cfg.Events, backlog)
	var modules *kmod.Loader
	if cfg.LoadModules {
		modules = kmod.NewLoader(cfg.KernelArgs, log.Status("").Printf)
	}
	return &settings{
		Config: cfg, trust: policy, swarm: sharing, handoff: mode, grub: dialect, modules: modules, backlog: backlog, log: log,
		kexec: kexec.Loader{Mode: kexecMode, SecureBoot: sync.OnceValue(func() bool { return findSecureBoot(log.Status("")) })},
		build: runningBuild(cfg.KernelArgs),
		lease: lease.Config{
			Method: method, MAC: cfg.MAC, UserClass: cfg.UserClass, VendorClass: cfg.VendorClass, BootFile: cfg.URL, Gentle: cfg.DryRun,
			Platform: platform,
		},
	}, nil
}

// mayAskAgain reports whether DHCP might name another boot file for another
// user class.
func (s *settings) mayAskAgain() bool { return s.URL == "" && s.UserClass == "" && !s.lease.Static() }

// mayAskAsUEFI reports whether DHCP might name another boot file for UEFI.
func (s *settings) mayAskAsUEFI() bool {
	return s.URL == "" && s.lease.Platform == "" && !s.lease.Static()
}

// lockedAppend returns the append option for an image that boots only signed
// files. Nobody has signed the option, so it must be the image's own.
func lockedAppend(given string, builtIn image.Config) (string, error) {
	if own := builtIn.Append(); given == "" || given == own {
		return own, nil
	}
	return "", &Fault{
		Code:  report.BadSignature,
		Cause: "this image boots only signed files, and nobody has signed ibboot.append",
		Next:  []string{"put the arguments in the signed script, or build them in with mkibboot -set append=..."},
	}
}
