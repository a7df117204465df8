package ibboot

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ibboot/ibboot/internal/handoff"
	"github.com/ibboot/ibboot/internal/linux/efi"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/payload/unified"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/running"
	"github.com/ibboot/ibboot/internal/script"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// This file is a boot from a local disk. disks.go lists the disks, disk_choice.go
// chooses one, and internal/script follows its boot loader.

// A Disk says how a local-boot goes on.
type Disk struct {
	Device string `json:"device,omitempty"` // such as nvme0n1
	// BootEntry is the UEFI entry for it, such as Boot0003. It is empty if no entry
	// after ibboot's own is known to lead there.
	BootEntry string `json:"boot_entry,omitempty"`
	Loader    string `json:"loader,omitempty"`
	Config    string `json:"config,omitempty"` // the file that holds the menu entry
	Title     string `json:"title,omitempty"`
	// Firmware is why ibboot does not start the disk itself, or empty if it does.
	Firmware string `json:"firmware,omitempty"`

	installed bool // as in diskChoice
}

// A diskRequest is what a Load that gave LocalBoot leaves for LoadDisk.
type diskRequest struct {
	port  bootPort   // whose config asked, or nil
	start *env.Start // what that config named, or nil
}

var (
	errByOption  = errors.New("the option disk=firmware says so")
	errNoDrivers = errors.New("this image has no disk drivers")
	errLocked    = errors.New("this image boots only signed files")
	errIsIbboot  = errors.New("the disk's entry is ibboot itself")
)

// LoadDisk does what LocalBoot asks for. It may also follow a Load that has failed.
// If it is sure which kernel the firmware would start from a local disk, it loads
// that for Jump, and the action is Boot. Otherwise the action is LocalBoot, and
// Result.Disk says why and which boot entry the firmware can be sent on to.
//
// It never writes to a disk. Like Load, it refuses a running system, but for a dry run.
func (l *Loader) LoadDisk(ctx context.Context) (*Result, error) {
	if !l.cfg.mode.InService {
		if err := running.Refuse(); err != nil {
			return nil, asFault(err)
		}
	}
	l.loadVariables(ctx)
	b := diskBoot{cfg: l.cfg, status: l.finder.Status, start: l.request.start, handOver: l.handOverToDisk}
	if l.request.port != nil {
		b.status = l.request.port.status()
	}
	b.load = func(ctx context.Context, entry payload.Entry) error { return l.cfg.load(ctx, entry, b.status) }
	result, err := b.run(ctx)
	b.status.Warn(l.cfg.disks.forget())
	if err == nil && result.Action == Boot && !l.cfg.mode.CheckOnly {
		l.finder.Descriptions.Stop()
		l.loadedBy = b.status
	} else {
		b.status.Warn(l.release())
	}
	return result, asFault(err)
}

// A diskBoot is one try at the disks.
type diskBoot struct {
	cfg      *settings
	status   *report.Status
	start    *env.Start
	handOver step
	load     func(context.Context, payload.Entry) error
}

// run fails only if ctx ends.
func (b diskBoot) run(ctx context.Context) (*Result, error) {
	// A running system may have come from the very entry that is sought.
	result, err := b.try(ctx, b.cfg.mode.InService)
	if errors.Is(err, errIsIbboot) && b.cfg.mode.InService {
		result, err = b.try(ctx, false)
	}
	switch d := result.Disk; {
	case err == nil:
		return result, nil
	case ctx.Err() != nil:
		return nil, report.AsStopped(fmt.Errorf("starting a disk: %w", context.Cause(ctx)))
	case d.Device != "":
		err = fmt.Errorf("%s: %w", d.Device, err)
	}
	if _, unread := b.cfg.disks.bootOrder(false); b.cfg.disks.uefi {
		b.status.Warn(unread)
	}
	result.Disk.Firmware = text.OneLine(err)
	switch {
	case result.Disk.BootEntry != "":
		b.status.Printf("leaving the disk to the firmware: %s", result.Disk.Firmware)
	case result.Disk.installed, b.cfg.disks.Named != nil:
		b.status.End(ctx, b.needsFirmware(result.Disk.Firmware))
	default: // the node may well be diskless, so the fault stays the server's
		b.status.Printf("starting no disk: %s", result.Disk.Firmware)
	}
	return result, nil
}

func (b diskBoot) needsFirmware(why string) *report.Fault {
	way := "Linux cannot return to a BIOS: put the disk first in its boot order, or have the boot ROM's script exit before it starts ibboot"
	if b.cfg.disks.uefi {
		way = "make the disk's entry the next after ibboot's in the UEFI boot order, so that the firmware can start it"
	}
	return report.NewFault(report.DiskRefused, "only the firmware can start the disk: "+why, way,
		"or remove the cause, as docs/disks.md says for each; ibboot.disk names one of several disks")
}

// try always returns a result. With an error its action is LocalBoot.
func (b diskBoot) try(ctx context.Context, current bool) (*Result, error) {
	about, disks := &Disk{}, b.cfg.disks
	result := &Result{Action: LocalBoot, Initrds: []File{}, Disk: about}
	choice, err := b.choose(ctx, current)
	if about.installed = choice.installed; choice.entry != nil {
		about.BootEntry = choice.entry.Name()
	}
	if err != nil {
		return result, err
	}
	about.Device = choice.Disk.Name
	b.status.Printf("following the boot loader of %s", describeStart(choice))

	var loaded *Result
	var refusal error
	options := b.cfg.script
	options.Disks = disks.forLoader
	chosen, err := script.RunDisk(ctx, script.DiskConfig{
		Options: options, Node: env.ThisMachine(nil), Variable: disks.variable, Status: b.status,
		Load: func(ctx context.Context, entry payload.Entry) error {
			loaded, refusal = b.finish(ctx, entry)
			return refusal
		},
	}, choice.Start)
	about.Loader, about.Config, about.Title = chosen.Loader, chosen.Config, chosen.Title
	switch {
	case errors.Is(refusal, errIsIbboot):
		return result, refusal
	case err != nil:
		return result, errors.Join(err, disks.doubt)
	}
	loaded.Disk = about
	return loaded, nil
}

// choose leaves the disks alone if it is plain that none can be started.
func (b diskBoot) choose(ctx context.Context, current bool) (diskChoice, error) {
	disks := b.cfg.disks
	switch {
	case disks.Firmware:
		return diskChoice{entry: disks.nextEntry()}, errByOption
	case !disks.HasDrivers():
		return diskChoice{entry: disks.nextEntry()}, errNoDrivers
	case b.cfg.trust.Locked() && disks.Named == nil:
		return diskChoice{entry: disks.nextEntry()}, errLocked
	case b.start != nil && disks.Named == nil:
		return disks.chainloaded(ctx, *b.start), nil
	}
	return disks.choose(ctx, current)
}

func describeStart(choice diskChoice) string {
	what := choice.Disk.Name
	if choice.Volume != nil {
		what = choice.Volume.Name
	}
	if choice.entry != nil {
		what += fmt.Sprintf(", which is the boot entry %v", choice.entry)
	}
	return what
}

// finish adds nothing that the disk's own loader would not, but for the hand-over.
func (b diskBoot) finish(ctx context.Context, entry payload.Entry) (*Result, error) {
	common := boot{cfg: b.cfg, status: b.status, load: b.load}
	return common.takeSteps(ctx, entry, []step{
		b.openUnified, b.checkEntry, common.checkInitrds, ifNetworked(b.handOver), bootconfigLast,
	})
}

// openUnified refuses an image that loses something if its stub does not run.
func (b diskBoot) openUnified(_ context.Context, entry payload.Entry) (payload.Entry, error) {
	if entry.Kernel.Kind() != sniff.UnifiedKernel {
		return entry, nil
	}
	if b.cfg.kexec.SecureBoot() {
		return entry, errors.New("only the firmware checks a unified kernel image's signature, which Secure Boot needs")
	}
	image, err := unified.Open(entry, false)
	if err != nil {
		return entry, err
	}
	if image.PCRPolicy && b.cfg.disks.hasTPM() {
		return image.Entry, errors.New("the unified kernel image has a policy for the TPM, and kexec measures nothing")
	}
	b.cfg.sayWhatDiffers(image, b.status)
	return image.Entry, nil
}

func (b diskBoot) checkEntry(ctx context.Context, entry payload.Entry) (payload.Entry, error) {
	if _, isLoader := offeredBuild(entry); isLoader {
		return entry, errIsIbboot
	}
	// A kernel without lockdown would load it.
	if !entry.Kernel.Inspect().Signed && b.cfg.kexec.SecureBoot() {
		return entry, errors.New("the kernel has no signature, which Secure Boot needs")
	}
	if b.cfg.disks.uefi && b.cfg.kexec.SecureBoot() {
		if _, err := b.cfg.disks.variable("MokListRT", efi.ShimVendor); err != nil {
			return entry, errors.New("shim did not start ibboot, so under Secure Boot the system would lack the keys of its own modules")
		}
	}
	if b.cfg.disks.hasTPM() {
		if sign := b.cfg.disks.signOfEncryption(ctx, entry); sign != "" {
			return entry, fmt.Errorf("%s, and the TPM may unlock that only after the disk's own boot loader", sign)
		}
	}
	return entry, nil
}

// ifNetworked skips a step unless the command line points at a network.
func ifNetworked(s step) step {
	return func(ctx context.Context, entry payload.Entry) (payload.Entry, error) {
		if !handoff.UsesPort("root=gpt-auto " + entry.Cmdline) { // an entry with no root finds it on the disk
			return entry, nil
		}
		return s(ctx, entry)
	}
}

// leaseTimeout is how long a disk's boot waits for the lease that it hands over.
const leaseTimeout = time.Minute

// handOverToDisk takes a lease again, since the port was undone when its config ended.
// With no lease, the system gets what its own loader would give it.
func (l *Loader) handOverToDisk(ctx context.Context, entry payload.Entry) (payload.Entry, error) {
	port := l.request.port
	if l.cfg.handoff == handoff.Off {
		return entry, nil
	} else if port == nil {
		l.finder.Status.Warnf("the disk's system gets no hand-over, since no port has booted")
		return entry, nil
	}
	leasing, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	leased, err := port.prepare(leasing)
	if err == nil {
		l.winner = &candidate{bootPort: port, leased: leased}
		err = leased.(leasedMachinePort).Apply(leasing)
	}
	if err != nil {
		port.status().Warnf("the disk's system gets no hand-over: %v", err)
		return entry, context.Cause(ctx)
	}
	return leased.(leasedMachinePort).handOver(ctx, entry)
}
