package kexec

import (
	"bytes"
	"context"
	"fmt"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
)

// A SecureLoader is what a loader's own file tells about a node that runs it under
// Secure Boot.
//
// The firmware or shim has started the loader, so a certificate in db, in the MOK list
// or in shim vouches for its signer. Linux takes all three into its keyrings.
type SecureLoader struct {
	// Arch is as GOARCH spells it.
	Arch       string
	signature  sniff.Signature
	noFileLoad bool
}

// ReadSecureLoader reads the program that the firmware or GRUB starts, and the kernel
// in it. The two are the same file, unless it is a unified kernel image.
func ReadSecureLoader(ctx context.Context, program, kernel *payload.File) (l SecureLoader, err error) {
	info := kernel.Inspect()
	if info.Kind != sniff.Kernel {
		return l, fmt.Errorf("it is %v, and neither a kernel nor a UEFI executable from mkibboot", info)
	}
	l.Arch = info.Arch
	err = anyMachine(File, l.Arch).unpacked(ctx, kernel, func(c checked) (err error) {
		if program.Kind() == sniff.Kernel && info.Packing.Method == "gzip" && info.Packing.Offset == 0 {
			program = c.Kernel // GRUB unpacks a plain gzip file before it checks it
		}
		if l.signature, err = sniff.ReadSignature(program.Reader()); err != nil {
			return fmt.Errorf("%w, so Secure Boot would not start it", err)
		}
		if l.Arch == "amd64" { // a bzImage is compressed, and distributions build it with the call
			return nil
		}
		return c.Kernel.View(func(image []byte) error {
			// The messages of kexec_file_load start so.
			l.noFileLoad = !bytes.Contains(image, []byte("kexec_file: "))
			return nil
		})
	})
	return l, err
}

// Forecast returns a *RefusedError if a node would refuse the kernel, unless it has
// enrolled a key that the loader does not need. Otherwise it returns the signature.
func (l SecureLoader) Forecast(ctx context.Context, kernel *payload.File) (signature sniff.Signature, err error) {
	if l.noFileLoad {
		return signature, noFileLoad("the loader's kernel", secureBootBars)
	}
	const because = "under Secure Boot the loader's kernel accepts only signed kernels, and "
	err = anyMachine(File, l.Arch).unpacked(ctx, kernel, func(c checked) error {
		s := c.signing()
		switch signature = s.Signature; {
		case s.err != nil || s.changed:
			return s.refuse(because, untrusted, nil)
		case !s.SameIssuer(l.signature):
			return &RefusedError{
				Reason: fmt.Sprintf("the kernel is signed by %v, and the loader under another key, by %v; a node refuses the kernel unless it has enrolled that key too",
					signature, l.signature),
				Next: s.enrol() + seeSecureBoot,
			}
		}
		return nil
	})
	return signature, err
}
