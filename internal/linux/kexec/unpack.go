package kexec

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/unpack"
)

// unpackKernel returns the Image inside a gzip or EFI zboot kernel. Firmware and
// GRUB do this for arm64, and kexec does not.
func unpackKernel(ctx context.Context, f *payload.File, info sniff.Info) (*payload.File, error) {
	format, _ := unpack.ByName(info.Packing.Method)
	switch format.Name {
	case "gzip":
	case "zstd": // the kernel's build asks for the largest window
		if err := payload.CheckMemory("unpacking a zstd kernel", unpack.LargestWindow); err != nil {
			return nil, err
		}
	default:
		return nil, notKernel(info, fmt.Sprintf("%s packed with %s; only gzip and zstd can be unpacked", info, info.Packing.Method))
	}
	// Whether a zboot header's size counts the trailer depends on the kernel's
	// release, so the data itself says where it ends.
	packed := io.NewSectionReader(f, info.Packing.Offset, f.Size()-info.Packing.Offset)
	image, err := payload.FromReader(ctx, "the unpacked kernel", format.Reader(packed))
	switch {
	case err == nil:
		image.URL = f.URL
		return image, nil
	case errs.Has[*payload.TooLargeError](err), ctx.Err() != nil:
		return nil, err
	case errors.Is(err, io.ErrUnexpectedEOF):
		info.Kind = sniff.TruncatedKernel
		return nil, notKernel(info, fmt.Sprintf("%s: its %s data ends early", info.Kind, info.Packing.Method))
	}
	return nil, notKernel(info, fmt.Sprintf("a damaged kernel: its %s data does not unpack (%v)", info.Packing.Method, err))
}
