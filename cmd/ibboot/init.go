package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/cmd/internal/options"
	"github.com/ibboot/ibboot/cmd/internal/tty"
	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/internal/linux/efi"
	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/running"
	"github.com/ibboot/ibboot/internal/text"
)

// errNextDevice ends a uinit, so that u-root's init goes on to what is next.
var errNextDevice = errors.New("leaving the boot to the next device")

// An initLoop retries the boot until it works, as PID 1's child or as a uinit.
type initLoop struct {
	console  *console
	terminal *terminal
	opts     options.Options
	booter   *booter
	unusable error // why there is no booter

	afterFailure, afterLocalBoot *retry.Backoff
}

// runInit boots as a uinit, or as the child of PID 1. The options that were
// given as flags are in flagged, as NAME=VALUE.
func runInit(ctx context.Context, c *call, flagged []string) error {
	// Load would refuse too, but the loop would then carry out on-fail, which may reboot.
	if err := running.Refuse(); err != nil {
		return (*ibboot.Fault)(report.Explain(err))
	}
	c.console.elapsed = sinceBoot
	// If a uinit's output is redirected, as to a pipe, it stays redirected.
	if os.Getenv(supervised) != "" || tty.IsSystemConsole(unix.Stderr) {
		c.console.useAll()
	}
	c.console.printf("ibboot %s", versionAndBuild())
	l := newInitLoop(c, flagged)
	if l.booter == nil && l.terminal.noShell == nil {
		l.loadKeyboard(ctx)
	}
	for {
		err := l.attempt(ctx)
		if err != nil && ctx.Err() == nil && !errors.Is(err, errNextDevice) {
			l.console.fault(err)
			err = l.onFail(ctx)
		}
		if errors.Is(err, errNextDevice) {
			l.console.printf("%v", err)
			return l.booter.loader.Close()
		}
		if err != nil {
			return err
		}
	}
}

func newInitLoop(c *call, flagged []string) *initLoop {
	l := &initLoop{
		console:        c.console,
		terminal:       &terminal{console: c.console, keyboard: c.console.keyboard()},
		afterFailure:   retry.New(0, 4*time.Second, time.Minute),
		afterLocalBoot: retry.New(0, time.Minute, 10*time.Minute),
	}
	cmdline, cmdlineErr := os.ReadFile("/proc/cmdline")
	l.opts, l.unusable = initOptions(c.opts, string(cmdline), flagged)
	l.unusable = cmp.Or(c.settingsErr, cmdlineErr, report.AsBadOption(l.unusable))

	// Settings that cannot be read might have locked the image.
	if c.settings.Locked() || c.settingsErr != nil {
		l.terminal.noShell = errors.New("this image boots only signed files, and so has no shell")
	} else if _, err := os.Stat(shellPath); err != nil {
		l.terminal.noShell = errors.New("this image was built without a shell")
	}
	if l.opts.OnFail == options.Shell && l.terminal.noShell != nil {
		l.console.printf("warning: on-fail=shell is taken as retry: %v", l.terminal.noShell)
		l.opts.OnFail = options.Retry
	}
	l.opts.Retry = l.opts.OnFail == "" || l.opts.OnFail == options.Retry
	if l.unusable == nil {
		l.booter, l.unusable = newBooter(l.opts, l.terminal)
	}
	return l
}

// loadKeyboard is for a rescue shell that has no booter to load the USB drivers.
func (l *initLoop) loadKeyboard(ctx context.Context) {
	if err := kmod.NewLoader(l.opts.KernelArgs, report.Lines(func(line string) { l.console.printf("%s", line) })).LoadKeyboard(ctx); err != nil {
		l.console.printf("warning: a USB keyboard may not work: %s", text.OneLine(err))
	}
}

// initOptions puts kernel arguments over the built-in options, and flags over
// both. After an error it still returns the valid options, so that on-fail applies.
func initOptions(opts options.Options, cmdline string, flagged []string) (options.Options, error) {
	opts.LoadModules, opts.KernelArgs = true, options.SplitKernelArgs(cmdline)
	kernelErr := opts.SetAll(options.FromKernelArgs(opts.KernelArgs))
	if err := opts.SetAll(flagged); err != nil {
		return opts, err
	}
	if kernelErr != nil {
		return opts, fmt.Errorf("bad kernel argument: %w", kernelErr)
	}
	return opts, nil
}

// attempt makes one boot attempt. It returns nil if the next may start at once.
func (l *initLoop) attempt(ctx context.Context) error {
	if l.unusable != nil {
		return l.unusable
	}
	result, err := l.booter.load(ctx)
	switch {
	case err != nil:
		return err
	case result.Action == ibboot.LocalBoot:
		return l.localBoot(ctx)
	}
	return l.booter.act(result.Action)
}

// localBoot leaves the network for the disk, or else asks the server again later.
func (l *initLoop) localBoot(ctx context.Context) error {
	if err := l.startDisk(ctx); err != nil {
		return err
	}
	return l.pause(ctx, "there is no next boot device to go on to; asking the server again", l.afterLocalBoot)
}

// startDisk starts a disk's kernel, or has the firmware do so. Linux cannot return
// to the firmware, and a plain reboot would only come back here. It returns nil if
// there is no way on.
func (l *initLoop) startDisk(ctx context.Context) error {
	result, err := l.booter.loadDisk(ctx)
	switch {
	case err != nil:
		return err
	case result.Action == ibboot.Boot:
		l.console.failure(l.booter.act(ibboot.Boot))
	}
	if result.Disk.BootEntry != "" {
		l.console.failure(l.nextUEFIEntry(result.Disk.BootEntry))
	}
	if os.Getenv(supervised) == "" {
		return errNextDevice
	}
	return nil
}

func (l *initLoop) nextUEFIEntry(name string) error {
	entry, err := efi.BootNext(name)
	if err != nil {
		return err
	}
	l.console.printf("going on to UEFI boot entry %s", entry)
	return l.leave(reboot)
}

// leave reboots or powers off. Closing the loader first takes any fault out of the
// node description, which an adapter may keep across a reset.
func (l *initLoop) leave(halt func(*console) error) error {
	if l.booter != nil {
		l.console.failure(l.booter.loader.Close())
	}
	return halt(l.console)
}

// onFail carries out the on-fail option. It returns nil once the next attempt may start.
func (l *initLoop) onFail(ctx context.Context) error {
	switch l.opts.OnFail {
	case options.Shell:
		l.console.failure(l.terminal.runShell(ctx))
		l.afterFailure.Reset()
	case options.PowerOff:
		l.console.failure(l.leave(powerOff))
	case options.LocalBoot:
		if l.booter == nil { // the option that is wrong may be the one that names the disk
			break
		}
		l.console.printf("on-fail: going on to the disk")
		if err := l.startDisk(ctx); err != nil {
			return err
		}
	case options.Reboot:
		// The random pause keeps nodes that failed together from rebooting together.
		if err := l.pause(ctx, "on-fail: reboot", l.afterFailure); err != nil {
			return err
		}
		l.console.failure(l.leave(reboot))
	}
	return l.pause(ctx, "trying again", l.afterFailure)
}

func (l *initLoop) pause(ctx context.Context, what string, backoff *retry.Backoff) error {
	delay := backoff.Next()
	l.console.printf("%s in %.0fs", what, delay.Seconds())
	return retry.Sleep(ctx, delay)
}
