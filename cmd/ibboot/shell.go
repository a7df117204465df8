package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/cmd/internal/tty"
)

const shellPath = "/bin/sh"

// runShell returns when the operator leaves the rescue shell. There is one
// shell, on a pseudo-terminal: every console shows it, and any can type in it.
func (t *terminal) runShell(ctx context.Context) (err error) {
	switch {
	case t.noShell != nil:
		return t.noShell
	case t.keyboard == nil:
		return errors.New("there is no console to run the rescue shell on")
	}
	if t.startAdapters != nil {
		if err := t.startAdapters(ctx); err != nil {
			t.console.printf("warning: some ports may be missing: %v; dmesg has the driver's own words", err)
		}
	}
	// Ctrl-C goes to the shell as a key, and does not interrupt the boot.
	if err := errors.Join(t.keyboard.Restore(), t.keyboard.Raw(false)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.keyboard.Restore()) }()

	t.console.printf("rescue shell: try ibboot status, ibboot boot -dry-run or dmesg; exit goes on with the boot")
	for {
		// The Ctrl-C that ends a command also ends gosh, which has no job control.
		ended, err := t.runShellOnce(ctx)
		if err != nil || ended.Sys().(syscall.WaitStatus).Signal() != unix.SIGINT {
			return err
		}
		t.console.printf("interrupted; starting a new shell")
	}
}

func (t *terminal) runShellOnce(ctx context.Context) (*os.ProcessState, error) {
	shell, master, err := startShell()
	if err != nil {
		return nil, fmt.Errorf("starting the rescue shell: %w", err)
	}
	// The boot's timeout does not end a shell that somebody is using.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	var copies errgroup.Group
	copies.Go(func() error {
		err := t.copyKeys(running, master)
		if err != nil { // without keys, nobody could exit the shell
			err = errors.Join(err, shell.Kill())
		}
		return err
	})
	copies.Go(func() error { return t.copyOutput(running, master) })
	ended, err := shell.Wait()
	stop()
	// A job in the background may keep the pseudo-terminal open.
	return ended, errors.Join(err, master.SetDeadline(time.Now().Add(time.Second)), copies.Wait(), master.Close())
}

// startShell returns the shell, and the master of its pseudo-terminal.
func startShell() (*os.Process, *os.File, error) {
	if err := mount("devpts", "/dev/pts", "/dev/pts/ptmx"); err != nil {
		return nil, nil, err
	}
	master, slave, err := tty.OpenPTY()
	if err != nil {
		return nil, nil, err
	}
	// A u-root busybox picks its command by argv[0], and has none named "sh".
	name, err := os.Readlink(shellPath)
	if err != nil {
		name = shellPath
	}
	shell, err := os.StartProcess(shellPath, []string{name}, &os.ProcAttr{
		Env:   []string{"PATH=/bin:/bbin", "HOME=/", "TERM=vt100"},
		Files: []*os.File{slave, slave, slave},
		Sys:   &syscall.SysProcAttr{Setsid: true, Setctty: true},
	})
	if err = errors.Join(err, slave.Close()); err != nil {
		return nil, nil, errors.Join(err, master.Close())
	}
	return shell, master, nil
}

// copyKeys passes keys to the shell until ctx ends.
func (t *terminal) copyKeys(ctx context.Context, shell io.Writer) error {
	for {
		key, err := t.keyboard.ReadKey(ctx)
		if err == nil {
			_, err = shell.Write([]byte{key})
		}
		if err != nil {
			return unlessShellEnded(err)
		}
	}
}

// copyOutput shows what the shell prints. Until ctx ends it goes no faster than
// the operator's console, so that a long listing loses no lines there.
func (t *terminal) copyOutput(ctx context.Context, shell io.Reader) error {
	buffer := make([]byte, 4096)
	for {
		n, err := shell.Read(buffer)
		if err != nil {
			return unlessShellEnded(err)
		}
		t.console.write(string(buffer[:n]))
		for t.console.all != nil && t.console.all.OperatorBehind() && ctx.Err() == nil {
			time.Sleep(5 * time.Millisecond)
		}
	}
}

// unlessShellEnded returns nil for the errors by which a copy learns that the
// shell has ended.
func unlessShellEnded(err error) error {
	if errors.Is(err, context.Canceled) || errors.Is(err, unix.EIO) || errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	return fmt.Errorf("the rescue shell's terminal: %w", err)
}
