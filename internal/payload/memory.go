package payload

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/text"
)

// headroom is the memory left to the kernel's buffers and to this program.
const headroom = 24 << 20

// A TooLargeError reports something that memory or a stated limit cannot hold.
type TooLargeError struct {
	What        string // such as "the initrd"
	Size, Limit int64
	// Reason names the limit, such as "a config may have". Empty means the
	// free memory.
	Reason string
	// Partial means that the full size is unknown, and no less than Size.
	Partial bool
	// Next replaces the usual advice.
	Next string
}

func (e *TooLargeError) Error() string {
	size, limit := text.Size(e.Size), text.Size(e.Limit)
	if size == limit {
		size, limit = fmt.Sprintf("%d bytes", e.Size), fmt.Sprintf("%s (%d bytes)", limit, e.Limit)
	}
	if e.Partial {
		size = "at least " + size
	}
	if e.Reason == "" {
		return fmt.Sprintf("%s needs %s of memory, and only %s is free", e.What, size, limit)
	}
	return fmt.Sprintf("%s is %s, over the %s that %s", e.What, size, limit, e.Reason)
}

// Advice implements report.Advisor.
func (e *TooLargeError) Advice() (string, []string) {
	if e.Next != "" {
		return report.TooLarge, []string{e.Next}
	}
	if e.Reason == "" {
		return report.TooLarge, []string{"make the image smaller or add memory: a node needs at least twice the initrd's size"}
	}
	if e.Reason == budgetReason {
		return report.TooLarge, []string{"check that the URL names the right file; if it does, plan on a machine with more free memory"}
	}
	return report.TooLarge, []string{"make it smaller; if it should not be this large, check that the URL names the right file"}
}

// CheckMemory returns a *TooLargeError unless size more bytes fit in memory.
func CheckMemory(what string, size int64) error {
	if free, reason := room(); size > free {
		return &TooLargeError{What: what, Size: size, Limit: free, Reason: reason}
	}
	return nil
}

// Available returns how many more bytes may be held without waking the OOM
// killer, of the machine or of this process's control group.
func Available() int64 { return available(root) }

// Installed returns the machine's memory, and what would be available of it if
// only the files in memory stayed, as on a node whose jobs have ended.
func Installed() (total, whenIdle int64) {
	totalKiB, _ := number(root, "proc/meminfo", "MemTotal:")
	filesKiB, _ := number(root, "proc/meminfo", "Shmem:")
	return totalKiB << 10, max((totalKiB-filesKiB)<<10-headroom, 0)
}

// room is Available within the budget. The reason is for a TooLargeError.
func room() (size int64, reason string) {
	free := Available()
	if left := leftInBudget(); left < free {
		return left, budgetReason
	}
	return free, ""
}

// root is replaced by tests that need a small machine.
var root = os.DirFS("/")

func available(root fs.FS) int64 {
	free := int64(math.MaxInt64 / 2)
	if kib, ok := number(root, "proc/meminfo", "MemAvailable:"); ok {
		free = kib << 10
	}
	bound := func(dir, limitFile, usedFile, cacheKey string) {
		if limit, ok := number(root, path.Join(dir, limitFile), ""); ok {
			used, _ := number(root, path.Join(dir, usedFile), "")
			idle, _ := number(root, path.Join(dir, "memory.stat"), cacheKey+"inactive_file ")
			busy, _ := number(root, path.Join(dir, "memory.stat"), cacheKey+"active_file ")
			free = min(free, limit-max(used-idle-busy, 0))
		}
	}
	group, _ := field(root, "proc/self/cgroup", "0::")
	for dir := path.Join("/", group); ; dir = path.Dir(dir) {
		bound("sys/fs/cgroup"+dir, "memory.max", "memory.current", "")
		if dir == "/" {
			break
		}
	}
	bound("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
	return max(free-headroom, 0)
}

// field returns the word after key, on the first line that starts with key.
func field(root fs.FS, name, key string) (string, bool) {
	data, err := fs.ReadFile(root, name)
	if err != nil {
		return "", false
	}
	for line := range strings.Lines(string(data)) {
		if rest, ok := strings.CutPrefix(line, key); ok {
			word, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			return word, true
		}
	}
	return "", false
}

func number(root fs.FS, name, key string) (int64, bool) {
	word, ok := field(root, name, key)
	n, err := strconv.ParseInt(word, 10, 64)
	return n, ok && err == nil
}
