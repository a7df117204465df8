package ibboot

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/handoff"
	"github.com/ibboot/ibboot/internal/linux/cmdline"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/text"
)

// A step turns one boot entry into another. It closes none of the files that it
// is given, and its caller closes those that it adds.
type step func(context.Context, payload.Entry) (payload.Entry, error)

// steps lists what is done to an entry, in order.
func (b boot) steps() []step {
	return []step{b.openUnified, b.upgrade, checkInitrds(b.status), unlessLoader(appendArgs(b.cfg.Append)), unlessLoader(b.handOver)}
}

const notAnArchive = "Linux will unpack neither it nor any initrd after it"

// checkInitrds refuses a web page as an initrd, and warns of other text. Scripts
// that only report to a server leave its short answer among their images, and
// such a node boots under iPXE. A file that is given a path may hold anything.
func checkInitrds(status *report.Status) step {
	const next = "check the URL, and the server's log; if the file is meant, give it a path in the initrd, or drop it with imgfree"
	return func(_ context.Context, entry payload.Entry) (payload.Entry, error) {
		for _, part := range entry.Initrds {
			if part.Path != "" {
				continue
			}
			name := fetch.Redact(part.File.URL)
			switch info := sniff.Inspect(part.File, part.File.Size()); {
			case info.Kind == sniff.HTML:
				return entry, report.NewFault(report.BadInitrd, fmt.Sprintf("%s: the file given as an initrd is %v", name, info), next)
			case info.Kind == sniff.Empty:
				status.Printf("warning: %s is NOT AN INITRD but an empty file; %s", name, next)
			case info.Kind.IsText(): // not quoted, since it may be a key
				status.Printf("warning: %s is NOT AN INITRD but %s of text, and %s; %s", name, text.Size(info.Size), notAnArchive, next)
			}
		}
		return entry, nil
	}
}

// appendArgs adds the append option to the kernel's arguments.
func appendArgs(args string) step {
	return func(_ context.Context, entry payload.Entry) (payload.Entry, error) {
		entry.Cmdline = cmdline.Append(entry.Cmdline, args)
		return entry, nil
	}
}

// handOver adds what the booted system needs to find this port.
func (p leasedMachinePort) handOver(ctx context.Context, entry payload.Entry) (payload.Entry, error) {
	entry, changes, err := applyHandoff(ctx, entry, p.cfg, p.Handoff())
	for _, change := range changes {
		p.status.Printf("hand-over: %s", change)
	}
	return entry, err
}

// applyHandoff is the hand-over of both a node and a plan.
func applyHandoff(ctx context.Context, entry payload.Entry, cfg *settings, link handoff.Link) (_ payload.Entry, changes []string, err error) {
	prepared := handoff.Prepare(entry.Cmdline, cfg.handoff, link)
	entry.Cmdline = prepared.Cmdline
	// A kernel that boots without an initrd would take the hand-over's files for one.
	if len(entry.Initrds) == 0 {
		return entry, prepared.Changes, nil
	}
	extras, err := prepared.Initrds(ctx, cfg.Ipconfig)
	entry.Initrds = slices.Concat(entry.Initrds, extras)
	return entry, prepared.Changes, err
}

// load loads the kernel, or in a dry run checks that it could.
func (p leasedMachinePort) load(ctx context.Context, entry payload.Entry) error {
	if p.cfg.DryRun {
		return p.cfg.kexec.Check(entry, p.status.Printf)
	}
	p.status.Printf("loading the kernel")
	return p.cfg.kexec.Load(ctx, entry, p.status.Printf)
}

func describeEntry(entry payload.Entry, withDigests bool) (_ *Result, err error) {
	result := &Result{Action: Boot, Initrds: make([]File, len(entry.Initrds)), Cmdline: entry.Cmdline}
	describe := func(f *payload.File) File {
		file := File{Size: f.Size(), Section: f.SliceName()}
		if f.URL != nil {
			file.URL = fetch.Redact(f.URL)
		}
		if withDigests {
			sum, sumErr := f.SHA256()
			file.SHA256, err = hex.EncodeToString(sum), errors.Join(err, sumErr)
		}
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
