package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/cmd/internal/options"
	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/internal/report"
)

func runBoot(ctx context.Context, c *call) (err error) {
	c.flags.BoolVar(&c.opts.DryRun, "dry-run", false, "stop short of loading the kernel, and undo the set-up")
	asJSON := c.flags.Bool("json", false, "print a dry run's result, or its fault, as JSON")
	asInit := c.flags.Bool("init", false, "act as a uinit: load modules, read kernel arguments and follow on-fail")
	flagged := c.opts.Flags(c.flags, options.Names()...)
	var result *ibboot.Result
	defer func() {
		if c.opts.DryRun {
			err = c.printOutcome(result, err, *asJSON)
		}
	}()
	switch _, err := c.parse(0); {
	case err != nil:
		return err
	case c.opts.DryRun && *asInit:
		return usagef("-dry-run is for a running system and -init for a boot; give one of them")
	case *asJSON && !c.opts.DryRun:
		return usagef("-json needs -dry-run")
	case *asInit:
		return runInit(ctx, c, *flagged)
	case c.settingsErr != nil:
		return c.settingsErr
	}

	ctx, stop := c.untilHangUp(ctx)
	defer stop()
	b, err := newBooter(c.opts, &terminal{
		console: c.console, keyboard: c.console.keyboard(),
		noShell: errors.New("ibboot starts a shell only as PID 1 or with -init"),
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.loader.Close()) }()
	if result, err = b.load(ctx); err == nil && result.Action == ibboot.LocalBoot {
		if result, err = b.loadDisk(ctx); err == nil && c.opts.DryRun {
			result.Action = ibboot.LocalBoot // a dry run's action is what the server asks for
		}
	}
	if err != nil || c.opts.DryRun {
		return err
	}
	return b.act(result.Action)
}

// A booter runs a Loader, and shows its progress on the console.
type booter struct {
	opts     options.Options
	loader   *ibboot.Loader
	console  *console
	terminal *terminal
}

func newBooter(opts options.Options, t *terminal) (*booter, error) {
	opts.Events = t.console.event
	if t.keyboard != nil {
		opts.Terminal = t
	}
	opts.Ipconfig = ipconfigProgram()
	loader, err := ibboot.New(opts.Loader())
	if err != nil {
		return nil, err
	}
	t.startAdapters = loader.StartAdapters
	return &booter{opts, loader, t.console, t}, nil
}

// ipconfigProgram returns this program, which the hand-over copies as ipconfig. A
// u-root busybox picks its command by name, and has no command of that name.
func ipconfigProgram() string {
	if self, err := os.Executable(); err == nil && filepath.Base(self) != "bb" {
		return self
	}
	return ""
}

// load makes one attempt, within the timeout.
func (b *booter) load(ctx context.Context) (*ibboot.Result, error) {
	ctx, cancel := withTimeout(ctx, b.opts.Timeout)
	defer cancel()
	result, err := b.loader.Load(ctx)
	b.console.failure(b.terminal.restore())
	if err != nil && ctx.Err() != nil {
		b.console.printf("giving up: %v", context.Cause(ctx))
	}
	return result, err
}

// loadDisk is not bound by the timeout, which may have run out already.
func (b *booter) loadDisk(ctx context.Context) (*ibboot.Result, error) {
	defer func() { b.console.failure(b.terminal.restore()) }()
	return b.loader.LoadDisk(ctx)
}

// act starts the kernel, reboots or powers off. It returns only if that fails,
// or if the action is none of those.
func (b *booter) act(action ibboot.Action) error {
	switch action {
	case ibboot.Boot:
		b.console.printf("starting the kernel")
		b.console.drain()
		return b.loader.Jump()
	case ibboot.Reboot:
		return reboot(b.console)
	case ibboot.PowerOff:
		return powerOff(b.console)
	}
	return nothingBooted(action)
}

func nothingBooted(action ibboot.Action) error {
	return &ibboot.Fault{
		Code: report.LocalBoot, Cause: fmt.Sprintf("nothing was booted: the config asks for %s", action),
		Next: []string{"if this node should boot from the network, set it to do so on the server"},
	}
}

func reboot(out *console) error { return halt(out, "rebooting", unix.LINUX_REBOOT_CMD_RESTART) }

func powerOff(out *console) error { return halt(out, "powering off", unix.LINUX_REBOOT_CMD_POWER_OFF) }

func halt(out *console, doing string, command int) error {
	out.printf("%s", doing)
	out.drain()
	unix.Sync()
	return (*ibboot.Fault)(report.Explain(fmt.Errorf("%s: %w", doing, unix.Reboot(command))))
}
