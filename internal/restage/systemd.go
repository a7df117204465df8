package restage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/text"
)

// Systemd shuts a system down. The zero value is this machine's.
type Systemd struct {
	// Root is where to look for its files.
	Root string
}

const (
	systemctlTimeout = time.Minute
	stopping         = "SystemState=stopping"
	// jumpsItself is the first release that can jump without the program kexec.
	// Older ones would reboot through the firmware, with everything stopped.
	jumpsItself = 246
)

// Check returns why systemd would not end in a jump, or nil.
func (s Systemd) Check(ctx context.Context) error {
	if _, err := os.Stat(s.Root + "/run/systemd/system"); err != nil {
		return report.NewFault(report.NeedsFirmware, "systemd does not manage this system, so its services cannot be stopped for a jump", "reboot it as usual")
	}
	shown, err := s.run(ctx, "show", "--property=Version", "--property=SystemState")
	if err != nil {
		return err
	}
	if strings.Contains(shown, stopping) {
		return report.NewFault(report.Busy, "the system is already shutting down", "wait for it")
	}
	_, version, _ := strings.Cut(shown, "Version=")
	var release int
	if _, err := fmt.Sscanf(strings.TrimPrefix(version, "v"), "%d", &release); err == nil && release < jumpsItself && !s.hasKexec() {
		return report.NewFault(report.NeedsFirmware, fmt.Sprintf("systemd %d needs the program kexec for the jump", release), "install kexec-tools in the node's image")
	}
	return nil
}

func (s Systemd) hasKexec() bool {
	_, inUsr := os.Stat(s.Root + "/usr/sbin/kexec")
	_, inSbin := os.Stat(s.Root + "/sbin/kexec")
	return inUsr == nil || inSbin == nil
}

// Jump begins the shutdown that ends in the kernel which is loaded. It cannot be
// interrupted, since the shutdown itself signals this process.
func (s Systemd) Jump(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	_, err := s.run(ctx, "--no-ask-password", "kexec")
	if err == nil {
		return nil
	}
	// A shutdown may end systemctl each time that it runs, or leave no one to answer it.
	shown, showErr := s.run(ctx, "show", "--property=SystemState")
	if strings.Contains(shown, stopping) || showErr != nil && (signalled(err) || signalled(showErr)) {
		return nil
	}
	return err
}

// signalled reports whether something else ended a program that run started.
func signalled(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && !exit.Exited()
}

func (s Systemd) run(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, systemctlTimeout, fmt.Errorf("no answer in %v", systemctlTimeout))
	defer cancel()
	// Slurm gives its reboot program no PATH.
	output, err := run(ctx, filepath.Join(s.Root, "/bin/systemctl"), args...)
	return output, report.Advise(err, report.NeedsFirmware, "look in the journal, and for locks in systemd-inhibit --list")
}

// run returns a program's output. An error has the last line of that.
func run(ctx context.Context, program string, args ...string) (string, error) {
	command := exec.CommandContext(ctx, program, args...)
	command.Env = append(os.Environ(), "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	command.WaitDelay = time.Second // for a child of its own that keeps the output open
	output, err := command.CombinedOutput()
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return string(output), nil
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	}
	if said := strings.TrimSpace(string(output)); said != "" {
		err = fmt.Errorf("%w: %.300s", err, text.Line(said[strings.LastIndex(said, "\n")+1:]))
	}
	return "", fmt.Errorf("%s: %w", strings.Join(append([]string{program}, args...), " "), err)
}
