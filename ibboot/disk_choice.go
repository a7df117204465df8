package ibboot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/disk"
	"github.com/ibboot/ibboot/internal/linux/efi"
	"github.com/ibboot/ibboot/internal/script"
	"github.com/ibboot/ibboot/internal/script/env"
)

// This file finds what the firmware would start. docs/disks.md has the rules.

var errNoSystem = errors.New("no disk has a system")

// A diskChoice is where a disk's boot starts.
type diskChoice struct {
	env.Start
	// entry is the UEFI boot entry that the firmware may be sent on to, or nil. It
	// may be set when no Start could be chosen.
	entry *efi.Entry
	// installed means that a disk which the firmware would try has a system, though
	// it may not be sure which.
	installed bool
}

// choose returns the start that the firmware would make, or why that is not sure.
// With current, it begins at the boot entry that has started this machine.
func (d *localDisks) choose(ctx context.Context, current bool) (diskChoice, error) {
	if err := d.look(ctx); err != nil {
		return diskChoice{}, err
	}
	among := d.found
	if d.Named != nil {
		among = slices.DeleteFunc(slices.Clone(among), func(one localDisk) bool { return !d.Named.Fits(one.Disk) })
		if len(among) == 0 {
			return diskChoice{}, errors.Join(fmt.Errorf("there is no disk %v; the disks are: %s", d.Named, diskNames(d.found)), d.doubt)
		} else if len(among) > 1 {
			return diskChoice{}, fmt.Errorf("%v fits more than one disk: %s", d.Named, diskNames(among))
		}
	}
	order, err := d.bootOrder(current)
	if err != nil { // as under BIOS, or where Linux is part of the firmware
		return d.onlySystem(among, func(one localDisk) (env.Start, bool) { return d.defaultStart(ctx, one) })
	}
	if d.Named == nil {
		if choice, err := d.firstInOrder(ctx, order.Later); !errors.Is(err, errNoSystem) {
			return choice, err
		}
	} else if choice, found := d.firstEntryFor(ctx, among[0], order.Later); found {
		return choice, nil
	}
	// The earlier entries have their turn after a one-time boot from the network. But
	// they may have failed already, so the firmware is never sent back to one.
	return d.onlySystem(among, func(one localDisk) (env.Start, bool) {
		choice, found := d.firstEntryFor(ctx, one, order.Earlier)
		if !found && d.Named != nil {
			return d.defaultStart(ctx, one)
		}
		return choice.Start, found
	})
}

func (d *localDisks) bootOrder(current bool) (efi.Order, error) {
	if !d.uefi {
		return efi.Order{}, errors.ErrUnsupported
	}
	if d.knownOrder == nil { // each variable is a slow call into the firmware
		order, err := d.order()
		if err != nil {
			return efi.Order{}, err
		}
		d.knownOrder = &order
	}
	order := *d.knownOrder
	if current && order.Current != nil {
		order.Later = append([]efi.Entry{*order.Current}, order.Later...)
	}
	return order, nil
}

// nextEntry returns the entry that local-boot takes with no look at the disks, or nil.
func (d *localDisks) nextEntry() *efi.Entry {
	order, err := d.bootOrder(false)
	if next, found := order.Next(); found && err == nil {
		return &next
	}
	return nil
}

// firstInOrder passes over an entry only if its disk is there and has nothing to start.
func (d *localDisks) firstInOrder(ctx context.Context, entries []efi.Entry) (diskChoice, error) {
	for i, entry := range entries {
		fitting := slices.DeleteFunc(slices.Clone(d.found), func(one localDisk) bool { return !leadsTo(entry, one) })
		if len(fitting) == 1 {
			if choice, found := d.firstEntryFor(ctx, fitting[0], entries[i:i+1]); found {
				return choice, nil
			}
			continue
		}
		next, _ := efi.Order{Later: entries[i:]}.Next()
		installed := slices.ContainsFunc(d.found, func(one localDisk) bool {
			_, found := d.firstEntryFor(ctx, one, entries[i:])
			return found
		})
		if len(fitting) > 1 {
			return diskChoice{entry: &next, installed: installed}, fmt.Errorf("the boot entry %v fits more than one disk: %s", entry, diskNames(fitting))
		}
		err := errors.Join(fmt.Errorf("the boot entry %v is for no disk that ibboot can see", entry), d.doubt)
		if installed && entry.Partition != "" && d.doubt == nil {
			// It is probably left from an earlier system, and BootNext would lead back here for ever.
			return diskChoice{installed: true}, err
		}
		return diskChoice{entry: &next}, err
	}
	return diskChoice{}, errNoSystem
}

func leadsTo(entry efi.Entry, one localDisk) bool {
	if entry.Partition == "" {
		return entry.MayBeAt(one.Place)
	}
	return slices.ContainsFunc(one.seen.Volumes, func(v *env.Volume) bool { return v.PartUUID == entry.Partition })
}

// firstEntryFor returns the first of the entries that has something to start on a disk.
func (d *localDisks) firstEntryFor(ctx context.Context, one localDisk, entries []efi.Entry) (diskChoice, bool) {
	for _, entry := range entries {
		if !leadsTo(entry, one) {
			continue
		}
		if start, found := startOn(ctx, one, entry); found {
			return diskChoice{start, &entry, true}, true
		}
	}
	return diskChoice{}, false
}

// chainloaded finds a boot entry for a start that a server's config has named: the
// first for that disk.
func (d *localDisks) chainloaded(ctx context.Context, start env.Start) diskChoice {
	var choice diskChoice
	at := slices.IndexFunc(d.found, func(one localDisk) bool { return one.seen == start.Disk })
	if order, err := d.bootOrder(false); err == nil && at >= 0 {
		choice, _ = d.firstEntryFor(ctx, d.found[at], order.Later)
	}
	return diskChoice{start, choice.entry, true}
}

// defaultStart is what firmware starts on a disk that no boot entry tells about.
func (d *localDisks) defaultStart(ctx context.Context, one localDisk) (env.Start, bool) {
	if d.uefi {
		return startOn(ctx, one, efi.Entry{})
	}
	start := env.Start{Disk: one.seen}
	return start, script.HasLoader(ctx, env.ThisMachine(nil), start)
}

// startOn looks for an entry's program in its partition, or else in each that UEFI
// reads. A partition that cannot be opened may well have it.
func startOn(ctx context.Context, one localDisk, entry efi.Entry) (env.Start, bool) {
	for _, v := range one.seen.Volumes {
		if entry.Partition != "" && entry.Partition != v.PartUUID || entry.Partition == "" && !mayBeESP(v) {
			continue
		}
		start := env.Start{Disk: one.seen, Volume: v, Path: entry.File, Options: entry.Arguments}
		if _, err := v.Open(ctx); err != nil || script.HasLoader(ctx, env.ThisMachine(nil), start) {
			return start, true
		}
	}
	return env.Start{}, false
}

// mayBeESP knows the FAT in one half of a mirror by its short UUID.
func mayBeESP(v *env.Volume) bool {
	const gptESP, mbrESP = "c12a7328-f81f-11d2-ba4b-00a0c93ec93b", "ef"
	return v.Format == "vfat" || v.Type == gptESP || v.Type == mbrESP || v.Format == disk.RAID && len(v.UUID) == len("ABCD-1234")
}

// onlySystem chooses a disk only if no other can have a system too.
func (d *localDisks) onlySystem(among []localDisk, startOf func(localDisk) (env.Start, bool)) (choice diskChoice, err error) {
	var systems []localDisk
	for _, one := range among {
		if start, found := startOf(one); found {
			systems, choice.Start = append(systems, one), start
		}
	}
	switch choice.installed = len(systems) > 0; {
	case len(systems) > 1:
		return diskChoice{installed: true}, fmt.Errorf("more than one disk has a system: %s", diskNames(systems))
	case d.Named != nil && len(systems) == 0:
		return diskChoice{}, fmt.Errorf("%s has no boot loader", among[0].Name)
	case d.Named == nil && d.doubt != nil:
		return diskChoice{installed: choice.installed}, fmt.Errorf("a disk that cannot be seen may have a system: %w", d.doubt)
	case len(systems) == 0:
		return diskChoice{}, errNoSystem
	}
	return choice, nil
}

// hasSystem reports whether some disk that the firmware would try has a system,
// whether or not ibboot can start it.
func (d *localDisks) hasSystem(ctx context.Context, current bool) bool {
	if d == nil || d.Firmware && !d.uefi || !d.HasDrivers() {
		return false
	}
	choice, err := d.choose(ctx, current)
	return err == nil || choice.installed
}

func diskNames(disks []localDisk) string {
	if len(disks) == 0 {
		return "none"
	}
	names := make([]string, len(disks))
	for i, one := range disks {
		names[i] = fmt.Sprintf("%s at %s", one.Name, one.Controller)
	}
	return strings.Join(names, ", ")
}
