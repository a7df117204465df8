// Package running tells a machine that runs a system from one that is still
// booting. A boot takes over the network and then replaces the kernel, with no
// shutdown, which only the latter can bear.
package running

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/report"
)

// Refuse returns a fault if a system is running on this machine, or if that
// cannot be ruled out. It only reads.
func Refuse() error {
	sign, err := machine{"/", os.Getpid()}.sign()
	if err != nil {
		return report.NewFault(report.RunningSystem, fmt.Sprintf("not booting, since a system may be running here: %v", err),
			"run ibboot as root, with /proc mounted")
	}
	if sign != "" {
		return report.NewFault(report.RunningSystem, "not booting, since a system is running here, and would not be shut down: "+sign,
			"to shut the system down into its next boot, run ibboot reboot; to only try a boot from here, run ibboot boot -dry-run")
	}
	return nil
}

// A machine is seen through /proc and /run under root, by the process self.
type machine struct {
	root string
	self int
}

func (m machine) path(name string) string { return filepath.Join(m.root, name) }

// sign returns what shows that a system is running, or "".
func (m machine) sign() (string, error) {
	if m.ownsInit() {
		return "", nil
	}
	// A diskless node may stay in its initramfs, so the mounts alone do not tell.
	if _, err := os.Stat(m.path("run/systemd/system")); err == nil {
		return "systemd manages it", nil
	}
	if sign, err := m.mountSign(); sign != "" || err != nil {
		return sign, err
	}
	return m.daemonSign()
}

// ownsInit reports whether the machine's first process is this very program, as in
// ibboot's image and in a u-root busybox. A container's first process is not it.
func (m machine) ownsInit() bool {
	const firstNamespace = "pid:[4026531836]" // Linux fixes this number
	if namespace, err := os.Readlink(m.path("proc/self/ns/pid")); err == nil && namespace != firstNamespace {
		return false
	}
	first, firstErr := os.Stat(m.path("proc/1/exe"))
	self, selfErr := os.Stat(m.path("proc/self/exe"))
	return firstErr == nil && selfErr == nil && os.SameFile(first, self)
}

// volatile are the file systems that hold nothing which outlasts the kernel.
var volatile = strings.Fields(`rootfs tmpfs ramfs devtmpfs devpts proc sysfs cgroup cgroup2 hugetlbfs mqueue
	bpf configfs debugfs efivarfs pstore securityfs selinuxfs tracefs`)

// mountSign looks for storage that can be written, and for a root other than the
// initramfs. A container and a chroot have such a root, and hide the rest.
func (m machine) mountSign() (string, error) {
	mounts, err := os.ReadFile(m.path("proc/self/mounts"))
	if err != nil {
		return "", err
	}
	inInitramfs := false
	for line := range strings.Lines(string(mounts)) {
		fields := strings.Split(line, " ")
		if len(fields) < 4 {
			return "", fmt.Errorf("/proc/self/mounts has the line %q", line)
		}
		// The source is not shown, since that of a network's share may hold a password.
		dir, kind, options := fields[1], fields[2], strings.Split(fields[3], ",")
		if !slices.Contains(volatile, kind) && slices.Contains(options, "rw") {
			return fmt.Sprintf("%q (%s) is mounted read-write", dir, kind), nil
		}
		if dir == "/" {
			inInitramfs = kind == "rootfs"
		}
	}
	if !inInitramfs {
		return "the root file system is not the initramfs", nil
	}
	return "", nil
}

// daemonSign looks for a process in a session that neither this process nor any
// of its ancestors is in. Every service manager starts its services so.
func (m machine) daemonSign() (string, error) {
	all, err := m.processes()
	if err != nil {
		return "", err
	}
	own := map[int]bool{}
	for pid, seen := m.self, 0; pid != 0 && seen <= len(all); seen++ {
		at := slices.IndexFunc(all, func(p process) bool { return p.pid == pid })
		if at < 0 {
			return "", fmt.Errorf("/proc does not show process %d", pid)
		}
		own[all[at].session], pid = true, all[at].parent
	}
	for _, p := range all {
		// The kernel's threads have no session, and a zombie has ended.
		if p.session > 0 && !own[p.session] && p.state != "Z" {
			return fmt.Sprintf("%q (process %d) runs as a service", p.name, p.pid), nil
		}
	}
	return "", nil
}
