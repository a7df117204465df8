package ibboot

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/linux/kexec"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/payload/unified"
	"github.com/ibboot/ibboot/internal/report"
)

// secureLoader reads the file that q.SecureBoot names. It returns nil if there is none.
func (q Question) secureLoader(ctx context.Context) (*kexec.SecureLoader, error) {
	if q.SecureBoot == "" {
		return nil, nil
	}
	loader, err := readSecureLoader(ctx, q.SecureBoot)
	if err == nil && q.Arch != "" && q.Arch != loader.Arch {
		err = fmt.Errorf("it is for %s, and the node is %s", loader.Arch, q.Arch)
	}
	if err != nil {
		// Whatever is wrong with this file, the fault is not the config's.
		return nil, report.NewFault(report.BadOption, fmt.Sprintf("the loader %s: %v", q.SecureBoot, err),
			"give -secure-boot the signed kernel that ibboot runs on, or its signed UEFI executable (docs/secure-boot.md)")
	}
	return &loader, nil
}

func readSecureLoader(ctx context.Context, path string) (loader kexec.SecureLoader, err error) {
	source, err := os.Open(path)
	if err != nil {
		return loader, errors.Unwrap(err) // the caller names the file
	}
	program, err := payload.FromReader(ctx, "the loader", source)
	defer func() { err = errors.Join(err, source.Close(), program.Close()) }()
	if err != nil {
		return loader, err
	}
	kernel := program
	if program.Kind() == sniff.UnifiedKernel {
		image, err := unified.Open(payload.Entry{Kernel: program}, true)
		if err != nil {
			return loader, err
		}
		kernel = image.Entry.Kernel
	}
	return kexec.ReadSecureLoader(ctx, program, kernel)
}

// checkSecureBoot says whether the node's loader would accept the entry's kernel.
func (j judge) checkSecureBoot(ctx context.Context, v *Verdict, entry payload.Entry) error {
	if j.secureLoader == nil {
		return nil
	}
	signature, err := j.secureLoader.Forecast(ctx, entry.Kernel)
	v.Signer, v.Issuer = signature.Signer, signature.Issuer
	switch {
	case err == nil:
		v.skip("the node's db, dbx and MOK list: the kernel has the loader's issuer, so a node accepts it unless it trusts only the loader's signer, or has revoked the kernel")
	case errs.Has[*kexec.RefusedError](err):
		fault := report.Explain(blameInnerKernel(entry, err))
		v.Warnings = append(v.Warnings, Warning{fault.Code, fault.Cause, fault.Next})
	default:
		return err
	}
	return nil
}
