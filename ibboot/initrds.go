package ibboot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/initrd"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/text"
)

// This file has the steps that see to it that Linux unpacks all of the initrds.
// Linux stops at the first thing that is no whole archive, and boots all the same.

const textAdvice = "check the URL, and the server's log; if the file is meant, give it a path in the initrd, or drop it with imgfree"

// checkInitrds refuses an initrd that is cut off or is a web page, and leaves out
// other text from among the archives. Scripts that only report to a server leave
// its short answer among their images.
func (b boot) checkInitrds(ctx context.Context, entry payload.Entry) (payload.Entry, error) {
	var archives, texts []payload.Initrd
	for _, part := range entry.Initrds {
		switch isText, err := checkInitrd(ctx, part); {
		case err != nil:
			return entry, err
		case isText:
			texts = append(texts, part)
		default:
			archives = append(archives, part)
		}
	}
	fate := "Linux will unpack nothing"
	if len(archives) > 0 {
		entry.Initrds, fate = archives, "it is left out"
	}
	for _, part := range texts {
		what := text.Size(part.File.Size()) + " of text" // not quoted, since it may be a key
		if part.File.Size() == 0 {
			what = "an empty file"
		}
		cause := fmt.Sprintf("%s is NOT AN INITRD but %s, and %s", text.Escape(partName(part)), what, fate)
		b.status.WarnOf(&report.Fault{Code: report.BadInitrd, Cause: cause, Next: []string{textAdvice}})
	}
	return entry, nil
}

func checkInitrd(ctx context.Context, part payload.Initrd) (isText bool, err error) {
	if part.Path != "" || part.File.ScriptOnly { // the one may hold anything, and the load refuses the other
		return false, nil
	}
	name, info := partName(part), part.File.Inspect()
	bootconfigAt, err := initrd.BootconfigAt(part.File.Reader())
	if err == nil {
		_, err = initrd.Survey(ctx, part.File.Reader())
	}
	switch {
	case errors.Is(err, initrd.ErrCutOff):
		return false, report.NewFault(report.BadInitrd, fmt.Sprintf("%s: %v; the file has %d bytes", name, err, info.Size),
			"build it anew, or copy it to the server again; check that the server's disk is not full")
	case err != nil:
		return false, fmt.Errorf("reading %s: %w", name, err)
	case info.Kind == sniff.HTML:
		return false, report.NewFault(report.BadInitrd, fmt.Sprintf("%s: the file given as an initrd is %v", name, info), textAdvice)
	}
	return info.Kind.IsText() && bootconfigAt == info.Size, nil
}

func partName(part payload.Initrd) string {
	return strings.TrimSpace(fetch.Redact(part.File.URL) + " " + part.File.SliceName())
}

// bootconfigLast moves a bootconfig behind the parts that follow it, such as the
// hand-over's. Anywhere else Linux would not find it, and would stop unpacking there.
func bootconfigLast(_ context.Context, entry payload.Entry) (payload.Entry, error) {
	parts := entry.Initrds
	entry.Initrds = slices.Clone(parts)
	var moved []payload.Initrd
	var err error
	for i, part := range parts {
		if part.Path != "" || i == len(parts)-1 && moved == nil {
			continue
		}
		var at int64
		if at, err = initrd.BootconfigAt(part.File.Reader()); err != nil {
			break
		} else if at == part.File.Size() {
			continue
		}
		var archives, bootconfig *payload.File
		if archives, bootconfig, err = part.File.Split(at); err != nil {
			break
		}
		entry.Initrds[i].File, moved = archives, append(moved, payload.Initrd{File: bootconfig})
	}
	entry.Initrds = append(entry.Initrds, moved...)
	return entry, err
}
