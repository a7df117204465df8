package kmod

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"
)

// A driver normally probes its devices inside init_module, one after another.
// One adapter with stuck firmware would then hold the module, and so every other
// adapter, for two minutes. So an adapter's driver is loaded with probing off,
// and each device is then bound by a call of its own.

const (
	// announceAfter is how long a system call may block before it is logged.
	announceAfter = 5 * time.Second
	// abandonAfter is when the loader goes on without the call's result.
	abandonAfter = 15 * time.Second
)

// A call is a system call that may block in a driver. It cannot be interrupted.
type call struct {
	what string
	done chan struct{}
	err  error // set once done is closed
}

func (c *call) running() bool {
	select {
	case <-c.done:
		return false
	default:
		return true
	}
}

// begin makes a call in the background, and signals Changed at its end.
func (l *Loader) begin(what string, do func() error) *call {
	c := &call{what: what, done: make(chan struct{})}
	announce := time.AfterFunc(announceAfter, func() { l.log.Printf("still %s", what) })
	go func() {
		c.err = do()
		announce.Stop()
		close(c.done)
		select {
		case l.changed <- struct{}{}:
		default:
		}
	}()
	return c
}

// run makes a call and waits for it, until ctx ends or abandonAfter has passed.
// It returns nil for a call that is still running; a later Load has its error.
func (l *Loader) run(ctx context.Context, what string, do func() error) (*call, error) {
	c := l.begin(what, do)
	select {
	case <-c.done:
		return c, c.err
	case <-time.After(abandonAfter):
		l.log.Printf("still %s after %v; going on with any other adapter", what, abandonAfter)
	case <-ctx.Done():
	}
	l.unfinished = append(l.unfinished, c)
	return c, nil
}

// collect returns the errors of the unfinished calls that have since ended.
func (l *Loader) collect() (err error) {
	l.unfinished = slices.DeleteFunc(l.unfinished, func(c *call) bool {
		if c.running() {
			return false
		}
		if c.err != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", c.what, c.err))
		}
		return true
	})
	return err
}

// Busy says what the kernel is still doing for the Loader. The kernel finishes
// that before it reboots or starts another kernel.
func (l *Loader) Busy() (doing []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.unfinished {
		if c.running() {
			doing = append(doing, c.what)
		}
	}
	return doing
}

// withoutProbing calls load while new PCI drivers take no devices by themselves.
func (l *Loader) withoutProbing(load func() error) error {
	path := l.path("sys/bus/pci/drivers_autoprobe")
	was, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) { // the machine has no PCI bus
		return load()
	}
	if err == nil {
		err = os.WriteFile(path, []byte("0"), 0)
	}
	if err != nil {
		l.log.Warnf("one stuck adapter may hold up the others: %v", err)
		return load()
	}
	return errors.Join(load(), os.WriteFile(path, was, 0))
}

// driverFor returns the loaded driver that has a device or would take it, or "".
func (l *Loader) driverFor(d pciDevice) string {
	at := l.familyOf(d)
	if at < 0 {
		return ""
	}
	driver := Families[at].Modules[0]
	if !exists(l.path("sys/bus/pci/drivers", driver)) || d.dir.Has("driver") && !d.boundTo(driver) {
		return ""
	}
	return driver
}

func starting(address, driver string) string {
	return fmt.Sprintf("starting PCI adapter %s with %s", address, driver)
}

// bindInTurn binds each unbound adapter that is not left for Start. They start in
// PCI order, which keeps their names the same at each boot. Missing reports a probe
// that fails.
func (l *Loader) bindInTurn(ctx context.Context) (err error) {
	for _, d := range l.devices {
		if ctx.Err() != nil {
			break
		}
		driver := l.driverFor(d)
		if driver == "" || l.probes[d.address()] != nil || l.function(d.address()) != nil || d.dir.Has("driver") {
			continue
		}
		what := starting(d.address(), driver)
		probe, probeErr := l.run(ctx, what, func() error { return l.bind(driver, d.address()) })
		if l.probes[d.address()] = probe; probeErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", what, probeErr))
		}
	}
	return err
}

// bindInSysfs probes one device. The error is that of the driver's probe.
func (l *Loader) bindInSysfs(driver, address string) error {
	err := os.WriteFile(l.path("sys/bus/pci/drivers", driver, "bind"), []byte(address), 0)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}
