package script

import (
	"context"
	"errors"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
)

// DiskConfig is what a disk's boot loader is given. Options.Disks must be set.
type DiskConfig struct {
	Options
	// Node needs no links and no platform.
	Node env.Node
	// Variable returns a UEFI variable's data, or an error that is fs.ErrNotExist.
	// It is nil under BIOS.
	Variable func(name, guid string) ([]byte, error)
	// Load is as in Config. Its failure ends the run.
	Load   func(context.Context, payload.Entry) error
	Status *report.Status
}

// A Choice is the entry that a disk's boot loader starts.
type Choice struct {
	Loader string // such as "GRUB (rhel9)"
	// Title and Config, the file that holds the entry, are empty if there was no menu.
	Title, Config string
}

// RunDisk follows a disk's boot loader until Load has succeeded. Its error is
// env.ErrNoLoader, that of ctx, or else an *env.FirmwareError.
func RunDisk(_ context.Context, _ DiskConfig, _ env.Start) (Choice, error) {
	return Choice{}, &env.FirmwareError{Cause: errors.New("ibboot does not follow this boot loader")}
}
