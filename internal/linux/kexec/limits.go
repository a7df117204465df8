package kexec

import (
	"context"
	"fmt"
	"math"

	"github.com/ibboot/ibboot/internal/linux/cmdline"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/initrd"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/text"
)

// The largest file that kexec_file_load reads, before Linux 6.0 and since.
const (
	oldFileLimit = 2<<30 - 1
	newFileLimit = 4 << 30
)

// e820Limit is how many entries of the memory map fit in x86's boot parameters.
// kexec_file_load drops the rest in silence.
const e820Limit = 128

// slowFrom is the size from which a load in crowded memory takes noticeably longer.
const slowFrom = 256 << 20

// Words that more than one refusal uses.
const (
	wholeEntry   = "the loaded kernel with its initrd"
	longestRange = "the longest unbroken range of this machine's memory has"
)

// smallestKernel is more than any script may have, and less than any kernel has.
const smallestKernel = 1<<20 + 1

// CheckSize returns an error if a kernel or initrd of this size, not yet
// downloaded, could never be loaded on this machine. What names the file.
func (l Loader) CheckSize(what string, size int64) error {
	return l.thisMachine().checkSize(what, size)
}

// CheckSizeFor is CheckSize for any machine of an architecture.
func (l Loader) CheckSizeFor(arch, what string, size int64) error {
	return l.otherMachine(arch).checkSize(what, size)
}

// MemoryNeeded returns how much free memory a node needs to download e and load
// it. For Auto that is the direct path's need, unless Secure Boot is on.
func (l Loader) MemoryNeeded(e payload.Entry) (int64, error) {
	initrdSize, err := payload.JoinedSize(e.Initrds)
	if err != nil {
		return 0, err
	}
	d := entryDemand(e.Kernel.Inspect(), initrdSize)
	d.download = d.read
	if l.Mode == File || l.SecureBoot() {
		return d.byFile(), nil
	}
	return d.byDirect(), nil
}

// A demand is what a load asks of a machine, in bytes.
type demand struct {
	what    string // names the largest file
	largest int64

	download int64 // is still to come
	read     int64 // by kexec_file_load, into a buffer of its own
	staged   int64 // by either call, in pages that wait for the jump
}

func (d demand) byFile() int64   { return d.download + d.read + d.staged }
func (d demand) byDirect() int64 { return d.download + d.staged }

// entryDemand is for files that are in memory already.
func entryDemand(kernel sniff.Info, initrdSize int64) demand {
	d := demand{what: "the initrd", largest: initrdSize, read: kernel.Size + initrdSize, staged: max(kernel.Size, kernel.Memory) + initrdSize}
	if kernel.Size > initrdSize {
		d.what, d.largest = "the kernel", kernel.Size
	}
	return d
}

func (m machine) checkSize(what string, size int64) error {
	if size < smallestKernel { // a script must be able to run where no kernel can be loaded
		return nil
	}
	_, err := m.choose(demand{what: what, largest: size, download: size, read: size, staged: size}, report.Lines(nil))
	return err
}

func (m machine) checkFile(d demand) *payload.TooLargeError {
	limit, reason := int64(newFileLimit), "kexec_file_load takes in one file"
	if m.release.major < 6 {
		limit, reason = oldFileLimit, reason+" before Linux 6.0; this is Linux "+m.release.String()
	}
	if d.largest > limit {
		return &payload.TooLargeError{What: d.what, Size: d.largest, Limit: limit, Reason: reason}
	}
	return m.checkMemory(d, d.byFile(), "kexec_file_load copies twice")
}

func (m machine) checkDirect(d demand) *payload.TooLargeError {
	if err := m.checkMemory(d, d.byDirect(), "kexec copies once"); err != nil {
		return err
	}
	return d.checkStaged(m.longestRange(), longestRange)
}

func (m machine) checkMemory(d demand, need int64, copies string) *payload.TooLargeError {
	if err := d.checkStaged(m.ram/2, "kexec allows, which is half of the memory"); err != nil {
		return err
	}
	if free := m.free(); need > free {
		return &payload.TooLargeError{What: fmt.Sprintf("booting %s (%s, which %s)", d.what, text.Size(d.largest), copies), Size: need, Limit: free}
	}
	return nil
}

func (d demand) checkStaged(limit int64, reason string) *payload.TooLargeError {
	if d.staged <= limit {
		return nil
	}
	what := d.what
	if d.staged > d.largest {
		what = wholeEntry
	}
	return &payload.TooLargeError{What: what, Size: d.staged, Limit: limit, Reason: reason}
}

// checkTmpfs refuses an initrd that the new kernel would unpack only in part. That
// kernel would start all the same, with files missing.
func (m machine) checkTmpfs(ctx context.Context, e payload.Entry, initrdSize int64) error {
	if !cmdline.UnpacksIntoTmpfs(e.Cmdline) {
		return nil
	}
	// Linux sizes that tmpfs while the initrd still takes up memory. The new kernel
	// may keep less for itself than this one.
	const smallerKernel = 32 << 20
	room := (m.ram + smallerKernel - initrdSize) / 2
	size, err := initrd.Overflow(ctx, e.Initrds, room)
	if err != nil || size == 0 {
		return err
	}
	return &payload.TooLargeError{
		What: "the initrd's content", Size: size, Partial: true, Limit: room, Reason: "the new kernel's tmpfs can hold, which is half of the memory that the initrd leaves",
		Next: "add rootfstype=ramfs to the booted kernel's arguments, which lifts that limit; or " + twoStage,
	}
}

// A version is the running kernel's.
type version struct{ major, minor int }

// newest stands in for a version that is not known.
var newest = version{major: math.MaxInt32}

func parseVersion(release string) (v version) {
	if _, err := fmt.Sscanf(release, "%d.%d", &v.major, &v.minor); err != nil {
		return newest
	}
	return v
}

func (v version) String() string { return fmt.Sprintf("%d.%d", v.major, v.minor) }

// mayCrash reports whether an initrd above 2 GiB is a risk. Distributions
// backport the fix under their own numbers, so the patch level is not checked.
func (v version) mayCrash() bool { return v.major == 6 && v.minor <= 15 }
