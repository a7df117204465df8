package kexec

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/internal/report"
)

func node(mode Mode, release string, ram, free int64) machine {
	m := anyMachine(mode, "amd64")
	m.release, m.ram, m.free = parseVersion(release), ram, func() int64 { return free }
	return m
}

func large(mode Mode, release string) machine { return node(mode, release, 64*gib, 60*gib) }

func locked(m machine) machine {
	m.barred = Loader{SecureBoot: func() bool { return true }}.barred
	return m
}

// withoutCall has a kernel that was built without CONFIG_KEXEC.
func withoutCall(m machine) machine {
	m.barred = func() *RefusedError { return explainDirect(unix.ENOSYS, policy{}) }
	return m
}

func withMap(entries int, m machine) machine {
	m.e820 = func() int { return entries }
	return m
}

func withTPM(m machine) machine {
	m.exposedTPMLog = func() bool { return true }
	return m
}

func withGaps(m machine) machine {
	m.longestRange = func() int64 { return 4 * gib }
	return m
}

// verdict is an error with its code and advice, or "".
func verdict(err error) string {
	if err == nil {
		return ""
	}
	fault := report.Explain(err)
	return fmt.Sprintf("%s: %v; %s", fault.Code, err, strings.Join(fault.Next, "; "))
}

// says reports whether s has each of the parts of want, between "...". Only ""
// says "".
func says(s, want string) bool {
	for part := range strings.SplitSeq(want, "...") {
		if !strings.Contains(s, part) {
			return false
		}
	}
	return (s == "") == (want == "")
}

func TestAnnouncedSize(t *testing.T) {
	for _, c := range []struct {
		on   machine
		size int64
		says string
	}{
		{large(File, "5.15.0-1"), 2*gib - 1, ""},
		{large(File, "5.15.0-1"), 2 * gib, "too-large...before Linux 6.0; this is Linux 5.15"},
		{large(File, "6.0-rc1"), 4 * gib, ""},
		{large(File, "odd"), 4*gib + 1, "4294967296 bytes...set kexec=auto"},
		{large(File, "6.1.0"), 1<<63 - 1, "kexec_file_load takes in one file"},
		{node(File, "6.1.0", 2*gib, 2*gib), gib + 1, "half of the memory"},
		{node(File, "6.1.0", 4*gib, 3*gib), gib, ""},
		{node(File, "6.1.0", 4*gib, 2*gib), gib, "needs 3.00 GiB of memory, and only 2.00 GiB is free"},

		{large(Auto, "5.15.0-1"), 5 * gib, ""},
		{large(Auto, "6.1.0"), 1<<63 - 1, "half of the memory"},
		{node(Auto, "6.1.0", 4*gib, 2*gib), gib, ""},
		{node(Auto, "6.1.0", 12*gib, 9*gib), 5 * gib, "too-large...5.00 GiB...needs 10.00 GiB of memory, and only 9.00 GiB is free...two stages"},
		{node(Direct, "6.1.0", 8*gib, 8*gib), 5 * gib, "5.00 GiB, over the 4.00 GiB that kexec allows"},
		{withGaps(large(Auto, "6.1.0")), 5 * gib, "5.00 GiB, over the 4.00 GiB that the longest unbroken range"},

		{locked(large(Auto, "6.1.0")), 3 * gib, ""},
		{locked(large(Auto, "6.1.0")), 5 * gib, "too-large...5.00 GiB, over the 4.00 GiB...Secure Boot forbids...two stages"},
		{locked(large(Direct, "6.1.0")), 5 * gib, "too-large...two stages"},
		{locked(node(Auto, "6.1.0", 4*gib, 2*gib)), gib, "needs 3.00 GiB...two stages"},
		{locked(large(Direct, "6.1.0")), 8 * mib, "kexec-refused: Secure Boot forbids kexec=direct"},
		{locked(large(Direct, "6.1.0")), 100, ""}, // a script, which may boot from disk
	} {
		if got := verdict(c.on.checkSize("the initrd", c.size)); !says(got, c.says) {
			t.Errorf("%s, %d bytes: got %q, want %q", c.on.mode, c.size, got, c.says)
		}
	}
}

// tryLoad loads an initrd of the given size, with a kexec_file_load that returns
// fileErr. It returns the calls that were made, and what was logged and returned.
func tryLoad(t *testing.T, m machine, initrd int64, fileErr error) (calls, words string) {
	m.fileLoad = func(_, _ *os.File, _ string) error {
		calls += " file"
		return fileErr
	}
	m.directLoad = func(context.Context, []byte, []byte, string) error {
		calls += " direct"
		return nil
	}
	e := payload.Entry{Kernel: file(t, sample.BzImage()), Initrds: []payload.Initrd{{File: hollow(t, initrd)}}}
	err := m.load(t.Context(), e, report.Lines(func(line string) { words += line }))
	return strings.TrimSpace(calls), words + verdict(err)
}

func TestChoiceOfPath(t *testing.T) {
	for _, c := range []struct {
		on         machine
		initrd     int64
		path, says string
	}{
		{node(Auto, "6.1.0", gib, 265*mib), 100 * mib, "file", ""},
		{node(Direct, "6.1.0", gib, 265*mib), 100 * mib, "direct", ""},
		{node(Auto, "6.1.0", gib, 263*mib), 100 * mib, "direct", "using kexec=direct...needs 264.0 MiB"},
		{node(File, "6.1.0", gib, 263*mib), 100 * mib, "", "needs 264.0 MiB of memory, and only 263.0 MiB is free"},
		{node(Auto, "6.1.0", gib, 163*mib), 100 * mib, "", "needs 164.0 MiB of memory, and only 163.0 MiB is free"},
		{node(Auto, "6.1.0", gib, gib), 449 * mib, "", "the loaded kernel with its initrd...half of the memory"},
		{large(Auto, "6.16.0"), 5 * gib, "direct", "using kexec=direct...takes in one file"},
		{large(Auto, "5.15.0"), 3 * gib, "direct", "before Linux 6.0"},
		{large(File, "6.1.0"), 5 * gib, "", "takes in one file"},
		{large(Auto, "6.1.0"), 2*gib - 1, "file", ""},
		{large(Auto, "6.1.0"), 2 * gib, "direct", "using kexec=direct...crashes"},
		{large(Auto, "6.15.9"), 3 * gib, "direct", "crashes"},
		{large(Auto, "6.16.0"), 3 * gib, "file", ""},
		{large(File, "6.1.0"), 3 * gib, "file", "warning...crashes"},
		{locked(large(Auto, "6.1.0")), 3 * gib, "file", "warning...crashes"},
		{locked(large(Auto, "6.1.0")), 5 * gib, "", "too-large...two stages"},
		{locked(large(Direct, "6.1.0")), mib, "", "kexec-refused...Secure Boot"},

		{withMap(128, large(Auto, "6.1")), mib, "file", ""},
		{withMap(129, large(Auto, "6.1")), mib, "direct", "using kexec=direct...lose memory...129 entries"},
		{withMap(129, large(File, "6.1")), mib, "file", "warning...129 entries...set kexec=auto"},
		{withMap(129, locked(large(Auto, "6.1"))), mib, "file", "warning...129 entries...Secure Boot forbids"},
		{withTPM(large(Auto, "6.1")), mib, "direct", "using kexec=direct...TPM"},
		{withTPM(locked(large(Auto, "6.1"))), mib, "file", "warning...TPM"},
		{withTPM(withGaps(large(Auto, "6.16"))), 4 * gib, "file", "warning...TPM...unbroken range"},
		{node(Auto, "6.1", 8*gib, 3*gib), gib, "file", ""},
		{node(Auto, "6.1", 8*gib, 3*gib-1), gib, "direct", "using kexec=direct...minutes"},
		{node(Auto, "6.1", gib, 360*mib), 128 * mib, "file", ""},
		{locked(node(Auto, "6.1", 8*gib, 3*gib-1)), gib, "file", "warning...minutes"},

		{withoutCall(large(Auto, "6.12")), mib, "file", ""},
		{withoutCall(large(Auto, "6.12")), 3 * gib, "file", "warning...crashes...no kexec_load"},
		{withoutCall(large(Auto, "6.12")), 5 * gib, "", "too-large...no kexec_load...two stages"},
		{withoutCall(large(Direct, "6.12")), mib, "", "kexec-refused...no kexec_load...set kexec=auto"},
	} {
		e := entryDemand(sampleKernel(t), c.initrd)
		path, words := "", ""
		direct, err := c.on.choose(e, report.Lines(func(line string) { words += line }))
		if err == nil {
			path = map[bool]string{false: "file", true: "direct"}[direct]
		}
		if words += verdict(err); path != c.path || !says(words, c.says) {
			t.Errorf("%s, %d bytes on Linux %s: path %q, saying %q; want %q, %q", c.on.mode, c.initrd, c.on.release, path, words, c.path, c.says)
		}
	}
}

func TestDirectFollowsOnlyAFailureOfSize(t *testing.T) {
	for errno := range unix.Errno(134) {
		want := "file"
		if errno == unix.ENOSYS || errno == unix.EFBIG || errno == unix.ENOMEM || errno == unix.EADDRNOTAVAIL {
			want = "file direct"
		}
		if calls, _ := tryLoad(t, large(Auto, "6.1"), 1, errno); calls != want {
			t.Errorf("after %v the calls are %q, want %q", errno, calls, want)
		}
	}
	for _, m := range []machine{large(File, "6.1"), locked(large(Auto, "6.1"))} {
		if calls, words := tryLoad(t, m, 1, unix.ENOMEM); calls != "file" || !says(words, "kexec-refused") {
			t.Errorf("%s: the calls are %q, saying %q", m.mode, calls, words)
		}
	}
}

func TestAutoGoesBackWhenTheDirectPathFails(t *testing.T) {
	for _, failure := range []error{
		explainDirect(unix.ENOSYS, policy{}), explainDirect(unix.EPERM, policy{}), explainDirect(unix.EACCES, policy{}),
		unreadable("the firmware's state", os.ErrNotExist),
	} {
		for name, c := range map[string]struct {
			on     machine
			initrd int64
			back   bool
		}{
			"auto":      {withTPM(large(Auto, "6.1")), 1, true},
			"direct":    {withTPM(large(Direct, "6.1")), 1, false},
			"too large": {node(Auto, "6.1", gib, 80*mib), 10 * mib, false},
		} {
			back := false
			c.on.fileLoad = func(_, _ *os.File, _ string) error { back = true; return nil }
			c.on.directLoad = func(context.Context, []byte, []byte, string) error { return failure }
			e := payload.Entry{Kernel: file(t, sample.BzImage()), Initrds: []payload.Initrd{{File: hollow(t, c.initrd)}}}
			if err := c.on.load(t.Context(), e, report.Lines(nil)); back != c.back || (err == nil) != back {
				t.Errorf("%s, after %v: kexec_file_load is called: %t, and the error is %v", name, failure, back, err)
			}
		}
	}
}

func TestNeitherCallUnderSecureBoot(t *testing.T) {
	if _, words := tryLoad(t, locked(large(Auto, "6.1")), 1, unix.ENOSYS); !says(words, "no kexec_file_load, and Secure Boot forbids...CONFIG_KEXEC_FILE") {
		t.Errorf("got %q", words)
	}
}

func TestRulesHoldOnAnyMachine(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	kernel := sampleKernel(t)
	for range 5000 {
		ram, size := random.Int64N(20*gib), smallestKernel+random.Int64N(6*gib)
		release, free := []string{"5.15", "6.1", "6.16"}[random.IntN(3)], random.Int64N(ram+1)
		choose := func(m machine) (bool, error) {
			m.free = func() int64 { return free - size } // after the download
			return m.choose(entryDemand(kernel, size), report.Lines(nil))
		}
		_, fileErr := choose(node(File, release, ram, free))
		for _, mode := range []Mode{Auto, File, Direct} {
			m := node(mode, release, ram, free)
			direct, err := choose(m)
			lockedDirect, lockedErr := choose(locked(m))
			harmful := release == "6.1" && size > oldFileLimit || size >= slowFrom && free < 4*size
			for rule, broken := range map[string]bool{
				"under lockdown, nothing goes direct":                   lockedDirect || mode == Direct && lockedErr == nil,
				"only auto changes path":                                err == nil && mode != Auto && direct != (mode == Direct),
				"auto keeps kexec_file_load where that is safe":         mode == Auto && fileErr == nil && !harmful && direct,
				"what kexec_file_load takes, every mode takes":          fileErr == nil && err != nil,
				"what can be loaded is not refused before the download": err == nil && m.checkSize("it", size) != nil,
			} {
				if broken {
					t.Fatalf("%s, %d bytes, %d free of %d, Linux %s: broken: %s", mode, size, free, ram, release, rule)
				}
			}
		}
	}
}

func TestMemoryNeededIsWhatALoadAsksFor(t *testing.T) {
	const initrd = 8 * mib
	e := payload.Entry{Kernel: file(t, sample.BzImage()), Initrds: []payload.Initrd{{File: hollow(t, initrd)}}}
	for _, mode := range []Mode{Auto, File, Direct} {
		need, err := unlocked(mode).MemoryNeeded(e)
		must(t, err)
		left := need - initrd - e.Kernel.Size()
		must(t, node(mode, "6.1", gib, left).check(e, report.Lines(nil)))
		if !errs.Has[*payload.TooLargeError](node(mode, "6.1", gib, left-1).check(e, report.Lines(nil))) {
			t.Errorf("%s: a byte less than %d is enough", mode, need)
		}
	}
}

func TestATmpfsThatIsTooSmallIsRefused(t *testing.T) {
	for _, c := range []struct {
		initrd        int64
		cmdline, says string
	}{
		{4 * gib, "", ""},
		{5 * gib, "", "too-large...at least 5.00 GiB, over the 3.52 GiB...rootfstype=ramfs"},
		{5 * gib, "root=x rootfstype=tmpfs", "too-large"},
		{5 * gib, "initramfs_options=size=90%", ""},
		{5 * gib, "rootfstype=ramfs", ""},
		{5 * gib, "root=initramfs", ""},
	} {
		e := payload.Entry{Kernel: file(t, sample.BzImage()), Initrds: []payload.Initrd{{File: hollow(t, c.initrd)}}, Cmdline: c.cmdline}
		if words := verdict(node(Direct, "6.1", 12*gib, 7*gib).check(e, report.Lines(nil))); !says(words, c.says) {
			t.Errorf("%d bytes with %q: got %q, want %q", c.initrd, c.cmdline, words, c.says)
		}
	}
}

func TestParseMode(t *testing.T) {
	for s, want := range map[string]Mode{"": Auto, "auto": Auto, "file": File, "direct": Direct, "fast": ""} {
		if got, err := ParseMode(s); got != want || (err != nil) != (want == "") {
			t.Errorf("%q gives %q, %v", s, got, err)
		}
	}
}
