package diag

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/ipxe"
	"github.com/ibboot/ibboot/internal/kexec"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/pxelinux"
	"github.com/ibboot/ibboot/internal/sniff"
	"github.com/ibboot/ibboot/internal/text"
	"github.com/ibboot/ibboot/internal/trust"
	"github.com/ibboot/ibboot/ipoib"
	"github.com/ibboot/ibboot/smc"
)

// Failure explains the error that ended an attempt. The code goes by the
// deepest cause: a script that fails on a missing file is fetch-failed, with the
// script's line among the facts.
func Failure(err error) *Fault {
	code, next := classify(err)
	if f, ok := errors.AsType[*Fault](err); ok && err.Error() == f.Error() {
		return fault(code, f.Cause, next...)
	}
	return fault(code, text.OneLine(err), next...)
}

func classify(err error) (code string, next []string) {
	advise := func(code string, next ...string) (string, []string) { return code, next }
	if f, ok := errors.AsType[*Fault](err); ok {
		return f.Code, f.Next
	}
	if e, ok := errors.AsType[*kexec.RefusedError](err); ok {
		if e.Advice == "" {
			return advise(KexecRefused, "look for the kernel's own words in its log (dmesg)")
		}
		return advise(KexecRefused, e.Advice)
	}
	if e, ok := errors.AsType[*kexec.NotKernelError](err); ok {
		return advise(NotAKernel, notKernelAdvice(e.Kind))
	}
	if e, ok := errors.AsType[*payload.TooLargeError](err); ok {
		if e.Reason == "" {
			return advise(TooLarge, "make the image smaller or add memory: kexec needs three times the initrd's size")
		}
		return advise(TooLarge, "make it smaller; if it should not be this large, check that the URL names the right file")
	}
	switch {
	case errors.Is(err, payload.ErrLocalBoot):
		return advise(LocalBoot, "if this node should boot from the network, set it to do so on the server, and check that the server knows its identity")
	case errs.Has[*trust.DateError](err):
		return advise(FetchFailed, "if the clock is wrong, name a time server in DHCP (option 42); otherwise renew the certificate")
	case errs.Has[*fetch.DigestError](err):
		return advise(BadSignature, "put the right file on the server, or the right #sha256= in its URL")
	case errs.Has[*trust.Error](err), errors.Is(err, payload.ErrScriptOnly), errors.Is(err, ipxe.ErrUntrusted):
		return advise(BadSignature, "sign the file with a key or under the CA that is built into this image, and serve the signature beside it (docs/security.md)")
	case errors.Is(err, ipxe.ErrOutsideValue):
		return advise(BadSignature, "write the value into the signed script itself (docs/security.md)")
	case errors.Is(err, fetch.ErrNotFound), errors.Is(err, pxelinux.ErrNoConfig):
		return advise(FetchFailed, "check the path on the server, and that it knows this node; ibboot plan shows what a node asks for")
	case errs.Has[*fetch.Error](err):
		return advise(FetchFailed, "check that the server is running and in reach of this network, and look in its log")
	case errs.Has[*ipxe.Error](err), errs.Has[*pxelinux.Error](err):
		return advise(BadScript, "correct that line, and try the result with ibboot plan (docs/scripts.md)")
	case errs.Has[*ipoib.PKeyError](err):
		return advise(PKeyMissing, "add the port to the partition in the subnet manager's partitions.conf")
	case errors.Is(err, ipoib.ErrNoGUID):
		return advise(NoAdapter, "on its host, give the virtual function a node and a port GUID")
	case errors.Is(err, ipoib.ErrNoInterface):
		return advise(NoAdapter, "load ib_ipoib, or build it into the image")
	case errors.Is(err, smc.ErrGone), errors.Is(err, unix.ENODEV):
		return advise(NoAdapter, "look for the driver's reason in the kernel's log (dmesg)")
	case errors.Is(err, unix.EPERM), errors.Is(err, unix.EACCES):
		return advise("", "run ibboot as root")
	}
	return "", nil
}

func notKernelAdvice(kind sniff.Kind) string {
	switch kind {
	case sniff.HTML, sniff.Text, sniff.Empty:
		return "check the URL: a server or proxy may be answering with an error page, and a script must begin with #!ipxe"
	case sniff.TruncatedKernel:
		return "copy the kernel to the server again"
	}
	return "point the config at a Linux kernel for this machine's architecture"
}
