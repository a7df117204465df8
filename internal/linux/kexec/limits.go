package kexec

import (
	"fmt"
	"math"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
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

// CheckSize returns a *payload.TooLargeError if a kernel or initrd of this
// size, not yet downloaded, could never be loaded on this machine. What names
// the file.
func CheckSize(what string, size int64) error { return thisMachine().checkSize(what, size) }

// CheckSizeFor is CheckSize for any machine of an architecture.
func CheckSizeFor(arch, what string, size int64) error { return anyMachine(arch).checkSize(what, size) }

func (m machine) checkSize(what string, size int64) error {
	if err := m.checkFile(what, size); err != nil {
		return err
	}
	if err := m.checkStaged(what, size); err != nil {
		return err
	}
	// Memory holds three copies: the download, the kernel's buffer and the staged pages.
	return m.checkFree(fmt.Sprintf("booting %s (%s, which kexec copies twice)", what, text.Size(size)), 3*size)
}

// checkLoad is for files that are in memory already.
func (m machine) checkLoad(kernel sniff.Info, initrdSize int64) error {
	if err := m.checkFile("the kernel", kernel.Size); err != nil {
		return err
	}
	if err := m.checkFile("the initrd", initrdSize); err != nil {
		return err
	}
	staged := max(kernel.Size, kernel.Memory) + initrdSize
	if err := m.checkStaged("the loaded kernel with its initrd", staged); err != nil {
		return err
	}
	what := fmt.Sprintf("loading the kernel and %s of initrd, which kexec copies twice,", text.Size(initrdSize))
	return m.checkFree(what, kernel.Size+initrdSize+staged)
}

func (m machine) checkFile(what string, size int64) error {
	limit, reason := int64(newFileLimit), "kexec takes in one file"
	if m.release.major < 6 {
		limit, reason = oldFileLimit, "kexec takes in one file before Linux 6.0; this is Linux "+m.release.String()
	}
	if size > limit {
		return &payload.TooLargeError{What: what, Size: size, Limit: limit, Reason: reason}
	}
	return nil
}

func (m machine) checkStaged(what string, size int64) error {
	if size > m.ram/2 {
		return &payload.TooLargeError{What: what, Size: size, Limit: m.ram / 2, Reason: "kexec allows, which is half of the memory"}
	}
	return nil
}

func (m machine) checkFree(what string, need int64) error {
	if free := m.free(); need > free {
		return &payload.TooLargeError{What: what, Size: need, Limit: free}
	}
	return nil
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
