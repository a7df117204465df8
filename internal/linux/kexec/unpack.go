package kexec

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
)

// unpack returns the Image inside a gzip or EFI zboot kernel. Firmware and
// GRUB do this for arm64, and kexec does not.
func unpack(ctx context.Context, f *payload.File, info sniff.Info) (*payload.File, error) {
	// Whether a zboot header's size counts the trailer depends on the kernel's
	// release, so the data itself says where it ends.
	packed := io.NewSectionReader(f, info.Packing.Offset, f.Size()-info.Packing.Offset)
	var image *payload.File
	var err error
	switch info.Packing.Method {
	case "gzip":
		image, err = payload.FromReader(ctx, unpackedName, payload.Gunzip(packed))
	case "zstd":
		image, err = unzstd(ctx, packed)
	default:
		return nil, notKernel(info, fmt.Sprintf("%s packed with %s; only gzip and zstd can be unpacked", info, info.Packing.Method))
	}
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

const unpackedName = "the unpacked kernel"

func unzstd(ctx context.Context, packed io.Reader) (*payload.File, error) {
	// The kernel's build asks for the largest window of zstd's levels, and the
	// decoder keeps that much on the heap.
	const window = 128 << 20
	if err := payload.CheckMemory("unpacking a zstd kernel", window); err != nil {
		return nil, err
	}
	r, err := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(window))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return payload.FromReader(ctx, unpackedName, &zstdFrames{decoder: r})
}

// zstdFrames ends where a frame is followed by something that is not one.
type zstdFrames struct {
	decoder *zstd.Decoder
	begun   bool
}

func (z *zstdFrames) Read(p []byte) (int, error) {
	n, err := z.decoder.Read(p)
	if z.begun = z.begun || n > 0; z.begun && errors.Is(err, zstd.ErrMagicMismatch) {
		return n, io.EOF
	}
	return n, err
}
