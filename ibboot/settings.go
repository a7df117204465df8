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
	"github.com/ibboot/ibboot/internal/mode"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/report/syslog"
	"github.com/ibboot/ibboot/internal/script"
	"github.com/ibboot/ibboot/internal/script/grub"
)

// settings are a Config that has been checked, with what the running image
// trusts. They do not change once they are made.
type settings struct {
	Config
	builtIn   image.Config
	trust     *trust.Policy
	mode      mode.Mode
	fetch     fetch.Config // less what belongs to one attempt
	script    script.Options
	lease     lease.Config
	handoff   handoff.Mode
	rootImage bool
	kexec     kexec.Loader
	modules   *kmod.Loader // nil unless LoadModules is set
	disks     *localDisks  // nil in a plan, and for a Restager
	log       *report.Log
	backlog   *syslog.Log
	build     loaderBuild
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
	handoffMode, err := handoff.ParseMode(cfg.Handoff)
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
	rootImage, err := wantsRootImage(cfg)
	if err != nil {
		return nil, err
	}
	var sharing *fetch.Swarm
	if cfg.Swarm != "" {
		if sharing, err = fetch.NewSwarm(cfg.Swarm); err != nil {
			return nil, err
		}
	}
	var runMode mode.Mode
	if cfg.restaging != nil {
		runMode = cfg.restaging.mode
	} else if cfg.DryRun {
		runMode = mode.DryRun()
	}
	if runMode.Unattended {
		cfg.Terminal, cfg.RebootDelay = nil, 0
	}
	backlog := syslog.New()
	log := newLog(cfg.Events, backlog)
	var modules *kmod.Loader
	if cfg.LoadModules {
		modules = kmod.NewLoader(cfg.KernelArgs, log.Status(""))
	}
	leasing := lease.Config{
		Mode: runMode, Method: method, Platform: platform, MAC: cfg.MAC, UserClass: cfg.UserClass, VendorClass: cfg.VendorClass, BootFile: cfg.URL,
	}
	dhcpNamesFile := cfg.URL == "" && !leasing.Static()
	return &settings{
		Config: cfg, builtIn: builtIn, trust: policy, mode: runMode, handoff: handoffMode, rootImage: rootImage, modules: modules, backlog: backlog, log: log,
		kexec: kexec.Loader{Mode: kexecMode, SecureBoot: sync.OnceValue(func() bool { return findSecureBoot(log.Status("")) })},
		build: runningBuild(cfg.KernelArgs),
		lease: leasing,
		fetch: fetch.Config{Mode: runMode, Trust: policy, Proxy: cfg.Proxy, Mirrors: cfg.Mirrors, Swarm: sharing, AnswerTimeout: cfg.AnswerTimeout},
		script: script.Options{
			Mode: runMode, Terminal: cfg.Terminal, Locked: policy.Locked(), SkipDenied: cfg.SkipDenied, GRUB: dialect,
			AskAgain: dhcpNamesFile && cfg.UserClass == "", MayAskAsUEFI: dhcpNamesFile && platform == "",
			Refused: script.NewRefused(),
		},
	}, nil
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
