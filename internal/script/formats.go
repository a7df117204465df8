package script

import (
	"context"
	"fmt"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/linux/kexec"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/ipxe"
)

// A format is a kind of file that can be started.
type format struct {
	// run does what the file in entry.Kernel would do.
	run func(ctx context.Context, e env.Env, entry payload.Entry) error
	// bootFileOnly is for a kind that is too vague to be trusted anywhere else:
	// text in place of a kernel is more likely an error message.
	bootFileOnly bool
}

// formats is the table of all that ibboot can start.
func (h *host) formats() map[sniff.Kind]format {
	return map[sniff.Kind]format{
		sniff.Kernel:     {run: h.runKernel},
		sniff.IPXEScript: {run: ipxe.Run},
		sniff.IPXE:       {run: h.runIPXEBinary},
		sniff.PXELINUX:   {run: runPXELINUX},
		sniff.Text:       {run: h.runConfig, bootFileOnly: true},
		sniff.GRUB:       {run: h.runGRUB},
		sniff.Shim:       {run: h.runShim},
		sniff.IPXEShim:   {run: h.runIPXEShim},

		sniff.UnifiedKernel: {run: h.runKernel},
	}
}

func (h *host) formatOf(file *payload.File, isBootFile bool) (format, error) {
	info := file.Inspect()
	if file.Skipped && info.Kind != sniff.UnifiedKernel { // it was no initrd after all
		return format{}, env.Abort(payload.ErrSkipped)
	}
	if info.Kind == sniff.Text && lacksMagicLine(file) {
		return format{}, withURL(file, errNoMagicLine)
	}
	if f, known := h.formats()[info.Kind]; known && (isBootFile || !f.bootFileOnly) {
		return f, nil
	}
	return format{}, withURL(file, &kexec.NotKernelError{Kind: info.Kind, Found: info.String()})
}

func (h *host) start(ctx context.Context, entry payload.Entry, node env.Node, isBootFile bool) error {
	f, err := h.formatOf(entry.Kernel, isBootFile)
	if err == nil {
		err = h.refuseSkipped(ctx, entry)
	}
	if err != nil {
		return h.abortIfUnsafe(err)
	}
	const maxDepth = 8
	if h.depth == maxDepth {
		return env.Abort(withURL(entry.Kernel, report.NewFault(report.BadScript,
			fmt.Sprintf("more than %d boot loaders start one another", maxDepth), "have one of their configs name a Linux kernel")))
	}
	h.depth++
	defer func() { h.depth-- }()
	return h.abortIfUnsafe(f.run(ctx, h.env(node), entry))
}

func (h *host) CanBoot(file *payload.File) error {
	_, err := h.formatOf(file, false)
	return h.abortIfUnsafe(err)
}

func (h *host) Boot(ctx context.Context, entry payload.Entry, node env.Node) error {
	return h.start(ctx, entry, node, false)
}

func (h *host) runKernel(ctx context.Context, _ env.Env, entry payload.Entry) error {
	err := h.remember(entry, h.Load(ctx, entry))
	if err == nil {
		h.Leave(ctx)
	}
	if errs.Has[*kexec.NotKernelError](err) || errs.Has[*kexec.RefusedError](err) {
		return withURL(entry.Kernel, err)
	}
	return err
}

// withURL names a file in an error about its content.
func withURL(file *payload.File, err error) error {
	if file.URL == nil {
		return err
	}
	return fmt.Errorf("%s: %w", fetch.Redact(file.URL), err)
}
