package kmod

import (
	"context"
	"errors"

	"golang.org/x/sys/unix"
)

// Hash are the accelerated SHA-256 drivers of x86-64 and arm64. kexec_file_load
// hashes the whole initrd with the best driver that is loaded, and never asks for
// one, since a generic one is built in.
var Hash = []string{"sha256_ssse3", "sha2_ce"}

// LoadHash loads whichever of the Hash drivers the image has and the processor
// can run. Give it a Loader of its own, so that the adapters' drivers do not
// wait for it.
func (l *Loader) LoadHash(ctx context.Context) error {
	for _, name := range l.available(Hash) {
		if err := l.Probe(ctx, name); err != nil && !errors.Is(err, unix.ENODEV) {
			return err
		}
	}
	return nil
}
