package script

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/provisioner"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/grub"
	"github.com/ibboot/ibboot/internal/script/ipxe"
)

// runBootFile follows the file that the network names now.
func (h *host) runBootFile(ctx context.Context) error {
	file, err := h.getBootFile(ctx)
	if err != nil {
		return err
	}
	defer h.close(file)
	return h.startBootFile(ctx, file)
}

func (h *host) bootURL() (*url.URL, error) {
	name, err := h.Network.BootFile()
	if err != nil {
		return nil, deadEnd{err}
	}
	u, err := ipxe.BootURL(h.node(), name)
	if err != nil {
		return nil, report.NewFault(report.NoBootFile, err.Error(), "correct the name on the DHCP server, or in ibboot.url")
	}
	return u, nil
}

func (h *host) getBootFile(ctx context.Context) (*payload.File, error) {
	u, err := h.bootURL()
	if err != nil {
		return nil, err
	}
	file, err := h.GetBootFile(ctx, u)
	switch err = h.abortIfUnsafe(err); { // a script may have led here, through an iPXE binary
	case env.Aborted(err) || !errors.Is(err, fetch.ErrNotFound):
		return file, err
	case provisioner.IsXCATLink(u):
		return nil, h.withoutXCATLink(ctx, u, err)
	}
	return nil, deadEnd{env.NoBootFile(err)}
}

// withoutXCATLink gives local-boot if the link's folder has the node's config, or else
// the GRUB that all nodes share. A head that has lost its TFTP folder has neither.
func (h *host) withoutXCATLink(ctx context.Context, link *url.URL, missing error) error {
	for _, name := range append(grub.NodeNames(h.node()), "grub2.x86_64", "grub2.aarch64") {
		file, err := h.Get(ctx, inFolder(env.FolderOf(link), name), fetch.Request{Config: true})
		switch {
		case err == nil:
			h.close(file)
		case errors.Is(err, fetch.ErrNotFound):
			continue
		case !slices.Contains([]string{report.BadSignature, report.TooLarge}, report.Explain(err).Code): // it need only be there
			return err
		}
		return fmt.Errorf("%s is missing, which is how xCAT sends a node to its disk: %w", fetch.Redact(link), env.ErrLocalDisk)
	}
	return deadEnd{fmt.Errorf("%w, and nor is GRUB beside it, so the server may have lost its TFTP folder", missing)}
}

// firmwareOnly are the kinds of boot file that firmware may start, or pass over,
// and ibboot cannot follow.
var firmwareOnly = []sniff.Kind{sniff.Unknown, sniff.Empty, sniff.OtherBzImage, sniff.EFI}

func (h *host) startBootFile(ctx context.Context, file *payload.File) error {
	err := h.start(ctx, payload.Entry{Kernel: file}, h.node(), true)
	if err != nil && slices.Contains(firmwareOnly, file.Kind()) {
		return deadEnd{err}
	}
	return err
}
