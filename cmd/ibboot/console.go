package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/cmd/internal/options"
	"github.com/ibboot/ibboot/cmd/internal/tty"
	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/text"
)

// A console shows progress as whole lines that are never redrawn, since it is
// usually a serial port whose log is read later.
type console struct {
	mu      sync.Mutex
	w       io.Writer
	all     *tty.Consoles // the same as w, after useAll
	elapsed func() time.Duration
	midLine bool
	latest  *ibboot.Fault // the fault in the last line, if it had one
	err     error
	// onClosed, if set, is called when w turns out to be a closed pipe.
	onClosed func(error)
}

func newConsole(w io.Writer, elapsed func() time.Duration) *console {
	return &console{w: w, elapsed: elapsed}
}

// useAll moves the output to all of the machine's consoles, if it has any. It
// needs /proc, /sys and /dev, and must come before any concurrent use of c.
func (c *console) useAll() {
	cmdline, cmdlineErr := os.ReadFile("/proc/cmdline")
	all, err := tty.Open(options.SplitKernelArgs(string(cmdline)))
	if all != nil {
		c.w, c.all = all, all
	}
	if err = errors.Join(cmdlineErr, err); err != nil {
		c.printf("warning: %s", text.OneLine(err))
	}
}

// keyboard returns the keyboard that goes with the output, or nil.
func (c *console) keyboard() *tty.Keyboard {
	if c.all != nil {
		return c.all.Keyboard
	}
	return tty.StandardInput()
}

// isTerminal reports whether a person is watching.
func (c *console) isTerminal() bool {
	file, isFile := c.w.(*os.File)
	if !isFile {
		return false
	}
	_, err := unix.IoctlGetTermios(int(file.Fd()), unix.TCGETS)
	return err == nil
}

func sinceStart() func() time.Duration {
	start := time.Now()
	return func() time.Duration { return time.Since(start) }
}

// sinceBoot returns the uptime, so that ibboot's times match the kernel's log.
func sinceBoot() time.Duration {
	var now unix.Timespec
	if unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) != nil {
		return 0
	}
	return time.Duration(now.Nano())
}

func (c *console) event(e ibboot.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.midLine {
		c.put("\n")
	}
	c.put(fmt.Sprintf("[%8.3f] %v\n", c.elapsed().Seconds(), e))
	if e.Result == "" { // a summary belongs to the fault above it
		c.latest = e.Fault
	}
}

func (c *console) printf(format string, args ...any) {
	c.event(ibboot.Event{Text: text.Line(fmt.Sprintf(format, args...))})
}

// failure shows each fault in err. It skips a fault that is the last line shown.
func (c *console) failure(err error) {
	fault, isFault := errors.AsType[*ibboot.Fault](err)
	joined, isJoined := err.(interface{ Unwrap() []error })
	switch {
	case err == nil:
	case !isFault:
		c.printf("%s", text.OneLine(err))
	case isJoined:
		for _, each := range joined.Unwrap() {
			c.failure(each)
		}
	case !c.justShowed(fault):
		c.event(fault.Event())
	}
}

// fault is failure for the end of a boot, where every error has a code.
func (c *console) fault(err error) {
	if err != nil && !errs.Has[*ibboot.Fault](err) {
		err = (*ibboot.Fault)(report.Explain(err))
	}
	c.failure(err)
}

func (c *console) justShowed(fault *ibboot.Fault) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.latest == fault
}

// write shows text as it is, which need not be a whole line.
func (c *console) write(s string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.put(s)
}

// Write is write for another process's output. It never fails.
func (c *console) Write(p []byte) (int, error) {
	c.write(string(p))
	return len(p), nil
}

func (c *console) put(s string) {
	if s != "" {
		c.midLine, c.latest = !strings.HasSuffix(s, "\n"), nil
	}
	if _, err := io.WriteString(c.w, s); err != nil {
		c.err = err // a boot goes on without its console
		if c.onClosed != nil && errors.Is(err, unix.EPIPE) {
			c.onClosed(err)
		}
	}
}

func (c *console) broken() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err != nil
}

// drain waits briefly for the last lines to be shown. Call it before an exit, a
// reboot or a kexec.
func (c *console) drain() {
	switch w := c.w.(type) {
	case *tty.Consoles:
		w.Drain()
	case *os.File:
		tty.DrainFile(w)
	}
}
