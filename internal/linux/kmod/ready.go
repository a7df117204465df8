package kmod

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/sysfs"
	"github.com/ibboot/ibboot/internal/retry"
)

// The first thing that mlx5_core does is to wait, for up to two minutes, until the
// firmware clears a bit in the function's first page of registers. Nothing interrupts
// that wait, and a jump waits for it. So the Loader watches the bit itself, and binds
// the driver once it is clear.

// firmwarePatience is when the driver gets a function whatever the bit says, since
// only the driver's verdict is final.
const firmwarePatience = time.Minute

// awaitFirmware returns nil once a function should be bound. It fails only if ctx ends.
func (l *Loader) awaitFirmware(ctx context.Context, function sysfs.Dir, deadline time.Time) error {
	for backoff := retry.New(0, 20*time.Millisecond, 500*time.Millisecond); time.Now().Before(deadline); {
		busy, err := l.initializing(function)
		if err != nil { // as under lockdown
			l.blind.Do(func() { l.log.Printf("starting adapters without a look at their firmware: %v", err) })
		}
		if !busy {
			break
		}
		if err := backoff.Wait(ctx); err != nil {
			return fmt.Errorf("waiting for the firmware: %w", err)
		}
	}
	return nil
}

// firmwareInitializing reads the bit, of a function that has no driver. One that does not
// answer reads as all ones, and the driver would wait for that too.
func firmwareInitializing(function sysfs.Dir) (busy bool, err error) {
	const offset = 0x1fc // of initializing, in struct mlx5_init_seg
	bar, err := os.Open(string(function.In("resource0")))
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, bar.Close()) }()
	page, err := unix.Mmap(int(bar.Fd()), 0, os.Getpagesize(), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return false, fmt.Errorf("mapping %s: %w", bar.Name(), err)
	}
	defer func() { err = errors.Join(err, unix.Munmap(page)) }()

	// A function need not answer reads until it is enabled. The kernel counts these writes.
	enable := func(value string) error { return os.WriteFile(string(function.In("enable")), []byte(value), 0) }
	if err := enable("1"); err != nil {
		return false, err
	}
	raw := atomic.LoadUint32((*uint32)(unsafe.Pointer(&page[offset]))) // a register must be read in one access
	word := binary.BigEndian.Uint32(binary.NativeEndian.AppendUint32(nil, raw))
	return word>>31 != 0, enable("0")
}
