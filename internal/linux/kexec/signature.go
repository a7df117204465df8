package kexec

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/efi"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/report"
)

// This file has the running kernel judge a new one's signature without loading it,
// and puts a refusal into words. forecast.go does that for a node that is not there.

// ChecksSignatures reports whether the running kernel may refuse another for its
// signature. It asks the firmware only if the kernel's stub has not said no.
func (l Loader) ChecksSignatures() bool {
	return (lockedDown() || !efi.StubFoundNoSecureBoot() && l.SecureBoot()) && Unavailable() == nil
}

// Try is Check, and if ChecksSignatures also has the running kernel judge the new one.
// It needs no initrd, and leaves any loaded kernel in place. The caller asks Unavailable.
func (l Loader) Try(ctx context.Context, e payload.Entry, log report.Logger) error {
	if !l.ChecksSignatures() {
		return l.Check(e, log)
	}
	return l.thisMachine().try(ctx, e, log)
}

func (m machine) try(ctx context.Context, e payload.Entry, log report.Logger) error {
	return m.prepare(ctx, e, log, func(c checked) error {
		if m.countsLoads() {
			return nil
		}
		kernel, err := c.Kernel.OSFile()
		if err != nil {
			return err
		}
		switch err := m.fileTrial(kernel); {
		case errors.Is(err, unix.EBADF):
			return nil
		case errors.Is(err, unix.ENOSYS):
			return withoutDirect(err, m.barred())
		default:
			return m.refusal(err, c)
		}
	})
}

// trialLoad ends in EBADF for a kernel that is accepted. Linux checks the signature
// before it reads the initrd, which is no file here.
func trialLoad(kernel *os.File) error { return unix.KexecFileLoad(int(kernel.Fd()), -1, "", 0) }

// refusal explains why kexec_file_load has failed for an entry.
func (m machine) refusal(err error, c checked) *RefusedError {
	refused := explain(err, c.signing(), m.policy())
	if refused.unknownKey {
		refused.trusted = m.trustedKeys()
	}
	return refused
}

// A signing is what a kernel's file says about its signature.
type signing struct {
	sniff.Signature
	// err is sniff.ErrUnsigned, or why the signature cannot be read.
	err error
	// changed means that the signature was made for other bytes.
	changed bool
	// wrapper is the signature of a zboot file around the kernel, if it has one.
	wrapper *sniff.Signature
}

func (c checked) signing() (s signing) {
	if s.Signature, s.err = sniff.ReadSignature(c.Kernel.Reader()); s.err == nil {
		covers, err := s.Covers(c.Kernel.Reader())
		s.changed, s.err = !covers, err
	}
	if c.packed != nil {
		if outer, err := sniff.ReadSignature(c.packed.Reader()); err == nil {
			s.wrapper = &outer
		}
	}
	return s
}

func (s signing) unsigned() bool { return errors.Is(s.err, sniff.ErrUnsigned) }

// A problem is what a kernel that checks signatures has found.
type problem int

const (
	untrusted  problem = iota // it does not say what
	unknownKey                // the signature is sound
	badSignature
)

const seeSecureBoot = " (docs/secure-boot.md)"

// refuse names the signer and the remedy. The reason begins with why signatures count.
func (s signing) refuse(because string, found problem, cause error) *RefusedError {
	const signIt = "sign it with a key that is in the firmware's db or the MOK list"
	e := &RefusedError{Err: cause, forSignature: true}
	switch {
	case s.unsigned() && s.wrapper != nil:
		e.Reason = fmt.Sprintf("the new kernel is not signed once it is unpacked: the signature by %v covers only its zboot wrapper, which kexec cannot start", s.wrapper)
		e.Next = "unpack the kernel and " + signIt + ", or have the firmware start it"
	case s.unsigned():
		e.Reason, e.Next = "the new kernel is not signed", "serve the distribution's signed kernel, or "+signIt+", or turn Secure Boot off"
	case s.err != nil:
		e.Reason, e.Next = "it cannot read the new kernel's signature", "copy the kernel to the server again, or "+signIt
	case s.changed:
		e.Reason = fmt.Sprintf("the new kernel has changed since it was signed by %v", s.Signature)
		e.Next = "copy the kernel to the server again, unchanged, or sign it anew"
	case found == badSignature:
		e.Reason = fmt.Sprintf("the new kernel's signature is damaged, revoked or of a kind that it cannot read: it is signed by %v", s.Signature)
		e.Next = "copy the kernel to the server again, unchanged; if dbx or MokListX revokes it or its signer, serve a newer one"
	default:
		e.Reason = "the new kernel is not signed with a key that it trusts"
		if found == unknownKey {
			e.Reason = "it does not know the key that signed the new one"
		}
		e.Reason += fmt.Sprintf(": it is signed by %v", s.Signature)
		e.Next, e.unknownKey = s.enrol(), true
	}
	e.Reason, e.Next = because+e.Reason, e.Next+seeSecureBoot
	return e
}

func (s signing) enrol() string {
	return fmt.Sprintf(`enrol "%s" in the firmware's db or the MOK list, or start ibboot through the shim and kernel of the distribution that signed it`, s.Issuer)
}

// ForSignature reports whether a kernel was refused for its signature, or for want of a
// way to check that. It will then be refused each time, until the node restarts.
func ForSignature(err error) bool {
	refused, ok := errors.AsType[*RefusedError](err)
	return ok && refused.forSignature
}

func listKeys(names []string) string {
	const most = 12
	if len(names) > most {
		names = append(names[:most:most], fmt.Sprintf("and %d more", len(names)-most))
	}
	return "or serve a kernel that is signed under a key that the running one trusts: " + strings.Join(names, ", ")
}
