package ibboot

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/handoff"
	"github.com/ibboot/ibboot/internal/lease"
	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/linux/sysfs"
	"github.com/ibboot/ibboot/internal/mode"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/provisioner"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/restage"
	"github.com/ibboot/ibboot/internal/script/env"
)

// A restaging is one run of a Restager: how its last steps differ from a boot's,
// and what they have found.
type restaging struct {
	record restage.Record
	mode   mode.Mode
	hasTPM bool
	// extraRootImage means that a boot would have left the root image to the initrd.
	extraRootImage bool

	verdict Verdict
	release string
	image   File
}

// adapt changes the end of a port's boot. No config may catch a failure there, and
// go on to an entry that a boot through the firmware would not have reached.
func (r *restaging) adapt(b *boot, p leasedMachinePort) {
	handOver := b.handOver
	b.handOver = func(ctx context.Context, entry payload.Entry) (_ payload.Entry, err error) {
		if err = r.inspect(entry); err == nil && !r.mode.CheckOnly { // else the judge makes it, as in a plan
			entry, err = handOver(ctx, entry)
		}
		return entry, abort(err)
	}
	load := b.load
	if r.mode.CheckOnly {
		b.checkSize = nil // the stage's own limit comes first
		load = func(ctx context.Context, entry payload.Entry) error { return r.judge(ctx, entry, p) }
	}
	b.load = func(ctx context.Context, entry payload.Entry) error {
		if offered, isLoader := offeredBuild(entry); isLoader {
			return r.refuseLoader(offered, p.cfg.URL)
		}
		err := load(ctx, entry)
		if held, isReal := p.heldLease.(*lease.Network); isReal && err == nil && !r.mode.CheckOnly {
			err = held.TakeOffer(ctx)
		}
		return abort(err)
	}
}

func abort(err error) error {
	if err == nil {
		return nil
	}
	return env.Abort(err)
}

// refuseLoader lets a config go on only past the loader that has booted this node, as
// that one would. Another would lack the first one's kernel arguments, and perhaps its keys.
func (r *restaging) refuseLoader(offered loaderBuild, ownURL string) error {
	if url, given := offered.value("ibboot.url"); offered.id == r.record.Build && (!given || url == ownURL) {
		return errOwnImage
	}
	return abort(report.NewFault(report.NeedsFirmware, "the entry is another ibboot, and not the node's system", "reboot through the firmware"))
}

// inspect names the entry, and refuses one that is known not to survive a kexec.
func (r *restaging) inspect(entry payload.Entry) (err error) {
	if provisioner.NeedsTPMReset(entry.Kernel.URL) && r.hasTPM {
		return report.NewFault(report.NeedsFirmware, "the entry is Confluent's, whose key in this node's TPM stays sealed until a reset", "reboot through the firmware")
	}
	r.release, _ = sniff.KernelVersion(entry.Kernel)
	largest := slices.MaxFunc(entry.Files(), func(a, b *payload.File) int { return cmp.Compare(a.Size(), b.Size()) })
	r.image, err = describeFile(cmp.Or(largest.Whole(), largest), true)
	return err
}

// judge gives a plan's verdict for this machine.
func (r *restaging) judge(ctx context.Context, entry payload.Entry, p leasedMachinePort) error {
	link, err := p.link()
	if err == nil {
		err = p.cfg.kexec.Try(ctx, entry, p.status)
	}
	if err != nil {
		return err
	}
	memory, _ := payload.Installed()
	j := judge{cfg: p.cfg, arch: runtime.GOARCH, memory: memory, drivers: driversOf(link), link: link}
	r.verdict, err = j.verdict(ctx, entry)
	return err
}

// driversOf returns the modules that a link needs. An Ethernet driver that is built
// into the running kernel is taken to be so in the next.
func driversOf(link handoff.Link) []string {
	if link.GUID != 0 {
		return ipoibDrivers(link.Driver)
	}
	drivers := strings.Fields(sysfs.Root.In("class/net", link.Parent).Link("device/driver/module"))
	if link.VLAN != 0 {
		return append(drivers, kmod.VLAN...)
	}
	return drivers
}

// asBooted returns a link as a boot would have had it.
func (r *restaging) asBooted(link handoff.Link, cfg *settings) handoff.Link {
	link.Connected = link.Connected && cfg.Connected
	if was := r.record.Link; was.GUID != 0 && was.GUID == link.GUID && was.Child == link.Child {
		link.Parent, link.Connected, link.MTU = was.Parent, was.Connected, was.MTU
	}
	return link
}
