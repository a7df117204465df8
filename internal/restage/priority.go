package restage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// GiveWay has this process, and those that it starts, take only the processor time
// and disk time that jobs leave, and be the first to go if memory runs out.
func GiveWay() error {
	// Linux sets these for each thread, and a new one inherits its parent's.
	done := map[string]bool{}
	for again := true; again; {
		threads, err := os.ReadDir("/proc/self/task")
		if again = false; err != nil {
			return err
		}
		for _, thread := range threads {
			if done[thread.Name()] {
				continue
			}
			done[thread.Name()], again = true, true
			if err := makeIdle(thread.Name()); err != nil && !errors.Is(err, unix.ESRCH) {
				return fmt.Errorf("changing to idle priority: %w", err)
			}
		}
	}
	if err := lowerSession(); err != nil {
		return err
	}
	return os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
}

// lowerSession is for kernels that first share the processor out among sessions. It
// needs a session of its own, which on a terminal would cost the operator Ctrl-C.
func lowerSession() error {
	if terminal, err := os.Open("/dev/tty"); err == nil {
		return terminal.Close()
	}
	if _, err := unix.Setsid(); err != nil && !errors.Is(err, unix.EPERM) {
		return err
	}
	if session, err := unix.Getsid(0); err != nil || session != os.Getpid() {
		return err
	}
	// Without CAP_SYS_ADMIN, the kernel allows only ten such changes a second.
	if err := os.WriteFile("/proc/self/autogroup", []byte("19"), 0); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.EAGAIN) {
		return err
	}
	return nil
}

func makeIdle(thread string) error {
	const lowest, ioProcess, ioIdle = 19, 1, 3 << 13
	id, err := strconv.Atoi(thread)
	if err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_IOPRIO_SET, ioProcess, uintptr(id), ioIdle); errno != 0 && errno != unix.ENOSYS {
		return errno
	}
	return errors.Join(unix.Setpriority(unix.PRIO_PROCESS, id, lowest), unix.SchedSetAttr(id, &unix.SchedAttr{Policy: unix.SCHED_IDLE, Nice: lowest}, 0))
}
