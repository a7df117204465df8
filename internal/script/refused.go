package script

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/linux/kexec"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/script/env"
)

// This file spares the downloads of an entry whose kernel will be refused.
//
// Take "kernel a", "initrd b", "boot || goto fallback". Only the last line may fail, or
// the script would not reach its fallback. So b gets a stand-in, a file that is marked
// Skipped, and "boot" gets the refusal as ever.
//
// A stand-in is a guess that the config is on its way to that refusal. If the config
// does anything else with it, or ends in another way, it starts again and skips nothing.

// Refused remembers the files of refused entries from one attempt to the next, by URL.
// That spares what a config fetches before it names a kernel, and a unified kernel image.
// A file counts only while its server says that it is unchanged.
type Refused struct{ files map[string]refusedFile }

// NewRefused returns a Refused that remembers nothing yet.
func NewRefused() *Refused { return &Refused{map[string]refusedFile{}} }

type refusedFile struct {
	stamp *fetch.Stamp
	// These are set only for a unified kernel image.
	head    []byte // tells a config what kind of file it is
	cmdline string // which may choose among the image's kernels
	refusal error
}

// skipping is the state of one run of a config.
type skipping struct {
	// asked maps where a file came from to what was asked for.
	asked map[string]*url.URL
	// tried is the latest kernel that was tried for its initrds, and refusal the answer.
	tried   *payload.File
	refusal error
	// guessed lists the URLs that have got a stand-in since the last refusal.
	guessed []string
}

var errWrongGuess = &fetch.RestartError{Err: errors.New("the config has not gone on to the refused kernel whose files were skipped")}

// checkGuess turns the end of a run into a restart, if a stand-in may have caused it.
func (h *host) checkGuess(ctx context.Context, err error) error {
	if ctx.Err() == nil && (errors.Is(err, payload.ErrSkipped) || len(h.guessed) > 0 && !errs.Has[*fetch.RestartError](err)) {
		clear(h.Refused.files)
		return errWrongGuess
	}
	return err
}

// standIn returns a file in place of one that is not worth its download, or nil.
func (h *host) standIn(ctx context.Context, r env.Request) (*payload.File, error) {
	key := r.URL.String()
	// A config that asks twice may be waiting for the server's answer to change.
	if h.Refused == nil || r.Method != "" || len(r.Form) > 0 || slices.Contains(h.guessed, key) {
		return nil, nil
	}
	earlier, known := h.Refused.files[key]
	switch {
	case known && (earlier.refusal != nil || r.Initrd && r.Kernel == nil) && h.Unchanged(ctx, earlier.stamp):
		h.Status.Printf("%s: not fetched again, since its kernel was refused and it has not changed", fetch.Redact(r.URL))
	case r.Initrd && r.Kernel != nil && earlier.refusal == nil && h.willRefuse(ctx, r.Kernel):
		h.Status.Printf("%s: not fetched, since its kernel is refused", fetch.Redact(r.URL))
	default:
		delete(h.Refused.files, key)
		return nil, nil
	}
	file, err := payload.FromBytes("a stand-in", earlier.head)
	if err == nil {
		file.URL, file.Skipped, h.guessed = r.URL, true, append(h.guessed, key)
	}
	return file, err
}

// willRefuse tries a kernel once for all of its initrds.
func (h *host) willRefuse(ctx context.Context, kernel *payload.File) bool {
	if h.tried != kernel {
		h.tried, h.refusal = kernel, h.try(ctx, payload.Entry{Kernel: kernel})
	}
	return kernel.Skipped || h.refusal != nil
}

// try returns why an entry's kernel will be refused, or nil.
func (h *host) try(ctx context.Context, entry payload.Entry) error {
	if file := entry.Kernel; file.Skipped {
		if image := h.Refused.files[file.URL.String()]; image.cmdline == entry.Cmdline {
			return image.refusal
		}
	} else if kind := file.Kind(); kind == sniff.Kernel || kind == sniff.UnifiedKernel {
		return h.TryKernel(ctx, payload.Entry{Kernel: file, Cmdline: entry.Cmdline})
	}
	return nil
}

// refuseSkipped ends the start of an entry for which a download was skipped. For any
// other entry it returns nil.
func (h *host) refuseSkipped(ctx context.Context, entry payload.Entry) error {
	if len(h.guessed) == 0 && !entry.HasSkipped() {
		return nil
	}
	h.guessed = nil
	if err := h.CheckSnapshot(ctx); err != nil { // a kernel that is being replaced can look unsigned
		return env.Abort(err)
	}
	refusal := h.try(ctx, entry)
	if refusal == nil {
		return env.Abort(payload.ErrSkipped)
	}
	return withURL(entry.Kernel, h.remember(entry, refusal))
}

// noteSource lets remember find the URL that led to a file.
func (h *host) noteSource(asked *url.URL, file *payload.File) {
	if h.Refused != nil && file != nil && file.URL != nil {
		h.asked[file.URL.String()] = asked
	}
}

// remember notes an entry's files if err is a refusal that will be repeated. It returns err.
func (h *host) remember(entry payload.Entry, err error) error {
	if h.Refused == nil || !kexec.ForSignature(err) {
		return err
	}
	for _, part := range entry.Initrds {
		if key, stamp := h.stampOf(part.File); stamp != nil {
			h.Refused.files[key] = refusedFile{stamp: stamp}
		}
	}
	file := entry.Kernel
	key, stamp := h.stampOf(file)
	if stamp == nil || stamp.MayBeCopy || file.Kind() != sniff.UnifiedKernel {
		return err
	}
	head, readErr := io.ReadAll(io.LimitReader(file.Reader(), sniff.HeadSize))
	if readErr == nil {
		h.Refused.files[key] = refusedFile{stamp, head, entry.Cmdline, err}
	}
	return errors.Join(err, readErr)
}

// stampOf returns the URL that a download was asked for by, and its stamp or nil.
func (h *host) stampOf(file *payload.File) (string, *fetch.Stamp) {
	u := h.asked[fmt.Sprint(file.URL)]
	if u == nil || file.Skipped {
		return "", nil
	}
	return u.String(), h.Stamp(u)
}
