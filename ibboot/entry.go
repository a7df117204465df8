package ibboot

import (
	"context"
	"encoding/hex"
	"errors"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/linux/cmdline"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/payload/unified"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
)

// A step turns one boot entry into another. It closes none of the files that it
// is given, and its caller closes those that it adds.
type step func(context.Context, payload.Entry) (payload.Entry, error)

// steps lists what is done to an entry, in order.
func (b boot) steps() []step {
	return []step{
		b.openUnified, b.upgrade, b.checkInitrds, unlessLoader(appendArgs(b.cfg.Append)), unlessLoader(b.addRootImage),
		b.checkSnapshot, unlessLoader(b.handOver), bootconfigLast,
	}
}

// checkSnapshot follows the last download.
func (b boot) checkSnapshot(ctx context.Context, entry payload.Entry) (payload.Entry, error) {
	defer b.status.Enter(report.Kexec)
	if err := b.downloads.CheckSnapshot(ctx); err != nil {
		return entry, env.Abort(err)
	}
	return entry, nil
}

// appendArgs adds the append option to the kernel's arguments.
func appendArgs(args string) step {
	return func(_ context.Context, entry payload.Entry) (payload.Entry, error) {
		entry.Cmdline = cmdline.Append(entry.Cmdline, args)
		return entry, nil
	}
}

// load loads the kernel, or in a dry run checks that it could.
func (p leasedMachinePort) load(ctx context.Context, entry payload.Entry) error {
	return p.cfg.load(ctx, entry, p.status)
}

func (s *settings) load(ctx context.Context, entry payload.Entry, status *report.Status) error {
	if s.mode.CheckOnly {
		return s.kexec.Try(ctx, entry, status)
	}
	status.Printf("loading the kernel")
	return s.kexec.Load(ctx, entry, status)
}

// tryKernel returns why an entry's kernel will be refused for its signature, which
// shows without the initrds.
func (b boot) tryKernel(ctx context.Context, entry payload.Entry) error {
	if !b.cfg.kexec.ChecksSignatures() {
		return nil
	}
	b.status.Enter(report.Kexec)
	defer b.status.Enter(report.Script)
	if entry.Kernel.Kind() == sniff.UnifiedKernel {
		image, err := unified.Open(payload.Entry{Kernel: entry.Kernel, Cmdline: entry.Cmdline}, b.cfg.kexec.SecureBoot())
		if err != nil {
			return err
		}
		entry = image.Entry
	}
	return blameInnerKernel(entry, b.cfg.kexec.Try(ctx, payload.Entry{Kernel: entry.Kernel}, report.Lines(nil)))
}

func describeEntry(entry payload.Entry, withDigests bool) (_ *Result, err error) {
	result := &Result{Action: Boot, Initrds: make([]File, len(entry.Initrds)), Cmdline: entry.Cmdline}
	describe := func(f *payload.File) File {
		file, fileErr := describeFile(f, withDigests)
		err = errors.Join(err, fileErr)
		return file
	}
	result.Kernel = describe(entry.Kernel)
	if whole := entry.Kernel.Whole(); whole != nil {
		result.Unified = describe(whole)
	}
	for i, part := range entry.Initrds {
		result.Initrds[i] = describe(part.File)
		result.Initrds[i].Path = part.Path
	}
	return result, err
}

func describeFile(f *payload.File, withDigest bool) (File, error) {
	file := File{Size: f.Size(), Section: f.SliceName()}
	if f.URL != nil {
		file.URL = fetch.Redact(f.URL)
	}
	if !withDigest {
		return file, nil
	}
	sum, err := f.SHA256()
	file.SHA256 = hex.EncodeToString(sum)
	return file, err
}
