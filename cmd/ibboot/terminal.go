package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	shellPath = "/bin/sh"
	// shellOffer is how long a script's shell waits to be wanted. Scripts use
	// one as their last resort, and an unattended node would sit in it for good.
	shellOffer = time.Minute
)

// A terminal is the keyboard on standard input, and the console above it.
type terminal struct {
	console *console
	noShell error         // why there is none, if so
	cooked  *unix.Termios // the settings to go back to, while keys are being read
}

func hasTerminal() bool {
	_, err := unix.IoctlGetTermios(unix.Stdin, unix.TCGETS)
	return err == nil
}

func (t *terminal) Echo(s string) { t.console.write(s) }

func (t *terminal) ReadKey(ctx context.Context) (byte, error) {
	if err := t.takeKeys(); err != nil {
		return 0, err
	}
	const glance = 50 // milliseconds between looks at ctx
	for ctx.Err() == nil {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(unix.Stdin), Events: unix.POLLIN}}, glance)
		if ready == 0 || errors.Is(err, unix.EINTR) {
			continue
		}
		var key [1]byte
		if err == nil {
			_, err = io.ReadFull(os.Stdin, key[:])
		}
		return key[0], err
	}
	return 0, context.Cause(ctx)
}

// takeKeys has the terminal pass on each key at once, and unechoed.
func (t *terminal) takeKeys() error {
	if t.cooked != nil {
		return nil
	}
	cooked, err := unix.IoctlGetTermios(unix.Stdin, unix.TCGETS)
	if err != nil {
		return fmt.Errorf("reading the keyboard: %w", err)
	}
	raw := *cooked
	raw.Lflag &^= unix.ICANON | unix.ECHO
	if os.Getenv(supervised) != "" {
		raw.Lflag &^= unix.ISIG // Ctrl-C has nothing to interrupt but a menu
	}
	raw.Cc[unix.VMIN], raw.Cc[unix.VTIME] = 1, 0
	t.cooked = cooked
	return unix.IoctlSetTermios(unix.Stdin, unix.TCSETS, &raw)
}

// restore undoes takeKeys.
func (t *terminal) restore() error {
	cooked := t.cooked
	if t.cooked = nil; cooked == nil {
		return nil
	}
	return unix.IoctlSetTermios(unix.Stdin, unix.TCSETS, cooked)
}

// Shell offers a script's shell.
func (t *terminal) Shell(ctx context.Context) error {
	if t.noShell != nil {
		return t.noShell
	}
	t.console.printf("the script asks for a shell: press a key within %v to have one", shellOffer)
	offer, cancel := context.WithTimeout(ctx, shellOffer)
	defer cancel()
	if _, err := t.ReadKey(offer); err != nil && offer.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return err
	}
	return t.runShell()
}

// runShell returns when the operator leaves the rescue shell.
func (t *terminal) runShell() error {
	if t.noShell != nil {
		return t.noShell
	}
	if err := t.restore(); err != nil {
		return err
	}
	t.console.printf("rescue shell: try ibboot status, ibboot boot -dry-run or dmesg; exit goes on with the boot")
	// A u-root busybox goes by the name that it is called by, and has no "sh".
	name, err := os.Readlink(shellPath)
	if err != nil {
		name = shellPath
	}
	shell, err := os.StartProcess(shellPath, []string{name}, &os.ProcAttr{
		Env:   []string{"PATH=/bin:/bbin", "HOME=/", "TERM=vt100"},
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
		// With the terminal as its own, Ctrl-C reaches the shell and not the boot.
		Sys: &syscall.SysProcAttr{Setsid: true, Setctty: hasTerminal()},
	})
	if err != nil {
		return fmt.Errorf("starting the rescue shell: %w", err)
	}
	_, err = shell.Wait()
	return err
}
