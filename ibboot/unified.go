package ibboot

import (
	"context"
	"fmt"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/linux/kexec"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/payload/unified"
	"github.com/ibboot/ibboot/internal/report"
)

// openUnified puts the parts of a unified kernel image in its place.
func (b boot) openUnified(_ context.Context, entry payload.Entry) (payload.Entry, error) {
	if entry.Kernel.Kind() != sniff.UnifiedKernel {
		return entry, nil
	}
	image, err := unified.Open(entry, b.cfg.kexec.SecureBoot())
	if err != nil {
		return entry, fmt.Errorf("%s: %w", fetch.Redact(entry.Kernel.URL), err)
	}
	b.cfg.sayWhatDiffers(image, b.status)
	return image.Entry, nil
}

// sayWhatDiffers compares the start of an image with one by the firmware.
func (s *settings) sayWhatDiffers(image *unified.Image, status *report.Status) {
	secureBoot := s.kexec.SecureBoot()
	say := func(when bool, message string) {
		if when {
			status.Printf("unified kernel image: %s", message)
		}
	}
	say(true, fmt.Sprintf("taking the kernel from profile @%d; the image's stub does not run", image.Profile))
	say(image.BothCmdlines && secureBoot, "Secure Boot is on, so the image's own command line stands, and the config's arguments are dropped")
	say(image.BothCmdlines && !secureBoot, "the config's arguments replace the image's own command line; under Secure Boot they would be dropped")
	say(secureBoot, "Secure Boot does not check the image's signature, only that of the kernel inside; "+
		"it covers neither the initrd nor the command line (docs/secure-boot.md)")
	inner := image.Entry.Kernel.Inspect()
	say(s.mode.CheckOnly && !inner.Signed && inner.Packing.Method == "",
		"the kernel inside has no signature of its own, so a node under Secure Boot would refuse it")
	say(image.PCRPolicy, "nothing is measured into the TPM, so secrets that are sealed to the image stay locked")
	say(image.DeviceTree, "the image's device tree is not used; the kernel gets this machine's")
}

// blameInnerKernel points out that a refusal is not of the file that the config
// named, whose own signature or architecture may well be right.
func blameInnerKernel(entry payload.Entry, err error) error {
	if entry.Kernel.Whole() != nil && (errs.Has[*kexec.RefusedError](err) || errs.Has[*kexec.NotKernelError](err)) {
		return fmt.Errorf("the kernel inside the unified kernel image is refused: %w", err)
	}
	return err
}
