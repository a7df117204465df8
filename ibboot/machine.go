package ibboot

import (
	"context"
	"fmt"

	"github.com/ibboot/ibboot/internal/linux/efi"
	"github.com/ibboot/ibboot/internal/linux/kexec"
	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/report"
)

// This file has what a boot needs of the machine beside its adapters.

// loadVariables comes before all else, since both Secure Boot and a local-boot
// depend on the firmware's variables.
func (l *Loader) loadVariables(ctx context.Context) {
	if l.cfg.modules != nil && efi.Present() {
		l.finder.Status.Warn(l.cfg.modules.LoadOptional(ctx, kmod.Variables))
	}
}

// loadConveniences loads what only makes a boot quicker, or lets an operator type.
// It runs while the adapters start and their links train.
func (l *Loader) loadConveniences(ctx context.Context) {
	warn := func(loss string, err error) {
		if err != nil {
			l.finder.Status.Warn(fmt.Errorf("%s: %w", loss, err))
		}
	}
	if l.cfg.kexec.Mode != kexec.Direct {
		warn("loading the kernel will take longer", l.cfg.modules.LoadOptional(ctx, kmod.Hash))
	}
	if l.cfg.Terminal != nil {
		warn("a USB keyboard may not work", l.cfg.modules.LoadKeyboard(ctx))
	}
}

// findSecureBoot is called at most once, so that every rule goes by the same answer.
func findSecureBoot(status *report.Status) bool {
	on, err := efi.SecureBoot()
	if err != nil {
		status.Warn(fmt.Errorf("taking Secure Boot to be on, since its state cannot be read: %w", err))
	}
	return on
}
