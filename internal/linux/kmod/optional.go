package kmod

import (
	"context"
	"errors"

	"golang.org/x/sys/unix"
)

// A boot can do without these modules, and a kernel need not have them all.
var (
	// Hash are the accelerated SHA-256 drivers of x86-64 and arm64. kexec_file_load
	// hashes the whole initrd with the best driver that is loaded, and never asks for
	// one, since a generic one is built in.
	Hash = []string{"sha256_ssse3", "sha2_ce"}
	// Variables gives access to UEFI's variables: Secure Boot and the boot order.
	Variables = []string{"efivarfs"}
	// VLAN is loaded only for a port or a config that asks for a VLAN.
	VLAN = []string{"8021q"}
)

// LoadOptional loads whichever of the modules the image has and the processor can
// run. Between two of them, it lets the Loader's other callers have their turn.
func (l *Loader) LoadOptional(ctx context.Context, names []string) error {
	l.mu.Lock()
	names = l.walker.Index.Only(names)
	l.mu.Unlock()
	var errs []error
	for _, name := range names {
		if err := l.Probe(ctx, name); !errors.Is(err, unix.ENODEV) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
