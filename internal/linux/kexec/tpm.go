package kexec

import (
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/sysfs"
)

// Linux's EFI stub copies the TPM's event log to memory that, in many kernels, x86
// lists as plain RAM. kexec may then put the new kernel over it, and that kernel
// trusts whatever length it finds there. On arm64 the log is listed as reserved.

// longestTPMLog is several times the space that firmware sets aside for the log.
// Only the log itself holds its length.
const longestTPMLog = 4 << 20

// tpmLog returns where the log lies, or an empty span if that is not known. Only
// the kernel's messages tell.
var tpmLog = sync.OnceValue(func() span {
	const readAll, bufferSize = 3, 10 // syslog(2)
	if runtime.GOARCH != "amd64" || !sysfs.Root.Has(efiDir) {
		return span{}
	}
	size, err := unix.Klogctl(bufferSize, nil)
	if err != nil {
		return span{}
	}
	// The text has prefixes that the buffer lacks, and the oldest lines are the ones left out.
	messages := make([]byte, 2*size)
	if size, err = unix.Klogctl(readAll, messages); err != nil {
		return span{}
	}
	return findTPMLog(messages[:size])
})

var tpmLogTable = regexp.MustCompile(`efi: .*\bTPMEventLog=0x([0-9a-f]{1,15})\b`)

func findTPMLog(messages []byte) span {
	if found := tpmLogTable.FindSubmatch(messages); found != nil {
		if start, err := strconv.ParseUint(string(found[1]), 16, 64); err == nil {
			return span{start, start + longestTPMLog}
		}
	}
	return span{}
}

func exposedTPMLog() bool {
	if runtime.GOARCH != "amd64" || !sysfs.Root.Has(efiDir) {
		return false
	}
	if log := tpmLog(); log.size() > 0 {
		ram, err := readIOMem()
		return err != nil || slices.ContainsFunc(ram, func(s span) bool { return s.has(log.start) })
	}
	return sysfs.Root.Has("firmware/acpi/tables/TPM2") // the message may have been pushed out
}
