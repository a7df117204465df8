package payload

import (
	"math"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/rawfd"
)

// budgetReason is the Reason of a TooLargeError for a file that exceeds the budget.
const budgetReason = "is left to a plan, which takes at most half of the free memory"

// budget limits the whole process while it has users.
var budget struct {
	sync.Mutex
	users int
	limit int64      // for the files and the heap together
	files []*os.File // created since it began; some are closed by now
}

// LimitToHalf keeps this process from taking more than half of the memory that
// is free now, until end is called. It is for a machine that has other work.
// Calls that overlap share the first one's half.
func LimitToHalf() (end func()) {
	budget.Lock()
	defer budget.Unlock()
	if budget.users++; budget.users == 1 {
		budget.limit = (available(root)-headroom)/2 + heapSize()
	}
	return func() {
		budget.Lock()
		defer budget.Unlock()
		if budget.users--; budget.users == 0 {
			budget.files = nil
		}
	}
}

// chargeToBudget counts a memory file for as long as it is open.
func chargeToBudget(f *os.File) {
	budget.Lock()
	defer budget.Unlock()
	if budget.users > 0 {
		budget.files = append(budget.files, f)
	}
}

// leftInBudget returns how many more bytes the budget allows.
func leftInBudget() int64 {
	budget.Lock()
	defer budget.Unlock()
	if budget.users == 0 {
		return math.MaxInt64
	}
	left := budget.limit - heapSize()
	budget.files = slices.DeleteFunc(budget.files, func(f *os.File) (closed bool) {
		var stat unix.Stat_t
		raw, err := f.SyscallConn()
		if err == nil {
			err = rawfd.Control(raw, func(fd int) error { return unix.Fstat(fd, &stat) })
		}
		left -= stat.Blocks * 512
		return err != nil
	})
	return max(left, 0)
}

// heapSize counts too, since unpacking a zstd kernel can take 128 MiB of it.
func heapSize() int64 {
	kib, _ := number(root, "proc/self/status", "RssAnon:")
	return kib << 10
}
