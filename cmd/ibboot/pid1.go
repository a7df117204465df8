package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/retry"
)

// supervised is the environment variable that marks the child of PID 1. Unlike a
// uinit, that child has no next program to leave the boot to.
const supervised = "IBBOOT_SUPERVISED"

// isInit reports whether the kernel started this process as init. A container's
// first process is also PID 1, but it has arguments and finds /proc mounted.
func isInit() bool {
	if os.Getpid() != 1 {
		return false
	}
	_, err := os.Stat("/proc/self")
	return err != nil || len(os.Args) == 1
}

// supervise is all that PID 1 does. The kernel panics when PID 1 ends, and no
// recover catches a fatal runtime error or the OOM killer, so the boot runs in
// a child that can be started again.
func supervise(out *console) {
	// Go exits on a signal unless it is caught. The child would inherit an ignored one.
	signal.Notify(make(chan os.Signal, 1))
	backoff := retry.New(0, 2*time.Second, time.Minute)
	for {
		err := mountKernelFilesystems()
		if out.all == nil {
			out.useAll()
		}
		out.failure(err)
		ended := runChild(out)
		delay := backoff.Next()
		out.fault(fmt.Errorf("%w; starting again in %v", ended, delay.Round(time.Second)))
		time.Sleep(delay)
	}
}

// runChild runs the boot, reaps orphans meanwhile, and returns why it ended.
func runChild(out *console) error {
	// The child opens the consoles itself. What reaches its standard error is
	// the Go runtime's report of a crash, which belongs on all of them too.
	report, stderr, err := os.Pipe()
	if err != nil {
		return fmt.Errorf("starting the boot: %w", err)
	}
	// The kernel turns unknown arguments into environment variables, and
	// GODEBUG or SSL_CERT_FILE must not reach a loader that checks signatures.
	child, err := os.StartProcess("/proc/self/exe", []string{"ibboot", "boot", "-init"}, &os.ProcAttr{
		Env:   []string{supervised + "=1"},
		Files: []*os.File{os.Stdin, os.Stdout, stderr},
	})
	out.failure(stderr.Close())
	if err != nil {
		return errors.Join(fmt.Errorf("starting the boot: %w", err), report.Close())
	}
	copied := make(chan error)
	go func() {
		_, err := io.Copy(out, report)
		copied <- err
	}()
	return errors.Join(reapUntil(child.Pid), <-copied, report.Close(), child.Release())
}

func reapUntil(child int) error {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return fmt.Errorf("waiting for the boot: %w", err)
		case pid == child && status.Signaled():
			return fmt.Errorf("the boot ended by signal (%v)", status.Signal())
		case pid == child:
			return fmt.Errorf("the boot ended with status %d", status.ExitStatus())
		}
	}
}

func mountKernelFilesystems() error {
	return errors.Join(
		mount("proc", "/proc", "/proc/self"),
		mount("sysfs", "/sys", "/sys/class"),
		mount("devtmpfs", "/dev", "/dev/kmsg"),
	)
}

// mount mounts a kernel file system, unless its file named marker exists.
func mount(kind, dir, marker string) error {
	if _, err := os.Stat(marker); err == nil {
		return nil
	}
	err := os.MkdirAll(dir, 0o755)
	if err == nil {
		err = unix.Mount(kind, dir, kind, unix.MS_NOSUID, "")
	}
	if err != nil {
		return fmt.Errorf("mounting %s on %s: %w", kind, dir, err)
	}
	return nil
}
