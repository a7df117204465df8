// Package diag turns collected facts into a fault code, a cause and a next
// step. Its functions ask nothing of the machine or the network.
package diag

// The fault codes. Each has a section in docs/troubleshooting.md.
const (
	NoAdapter     = "no-adapter"
	NoLink        = "no-link"
	NoSM          = "no-sm"
	PKeyMissing   = "pkey-missing"
	NoGroup       = "no-group"
	GroupMismatch = "group-mismatch"
	NoDHCP        = "no-dhcp"
	NoBootFile    = "no-bootfile"
	FetchFailed   = "fetch-failed"
	BadScript     = "bad-script"
	NotAKernel    = "not-a-kernel"
	TooLarge      = "too-large"
	BadSignature  = "bad-signature"
	KexecRefused  = "kexec-refused"
	LocalBoot     = "local-boot"
)

// Codes lists the fault codes in the order in which a boot can meet them.
var Codes = []string{
	NoAdapter, NoLink, NoSM, PKeyMissing, NoGroup, GroupMismatch, NoDHCP, NoBootFile,
	FetchFailed, BadScript, NotAKernel, TooLarge, BadSignature, KexecRefused, LocalBoot,
}

// A Fault is why a boot is waiting or has failed.
type Fault struct {
	Code  string // empty where no code would be true
	Cause string
	Next  []string // what to try, a line each
}

func (f *Fault) Error() string {
	if f.Code == "" {
		return f.Cause
	}
	return f.Code + ": " + f.Cause
}

func fault(code, cause string, next ...string) *Fault {
	return &Fault{Code: code, Cause: cause, Next: next}
}
