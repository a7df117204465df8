// Package netns gives tests network namespaces of their own, with real servers
// in them. It needs no root, and nothing in it can reach the host's network, or
// finds the host's disks.
//
// A test binary that uses it calls [Isolate] first in TestMain.
package netns

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// isolated marks the environment of a process that Isolate started.
const isolated = "IBBOOT_NETNS_ISOLATED"

// Isolate runs the program again in an empty network namespace, where it is
// root, and exits with its status. In that second run it returns.
func Isolate() {
	if state := os.Getenv(isolated); state == "fresh" {
		if err := errors.Join(hideDisks(), os.Setenv(isolated, "ready")); err != nil {
			fmt.Fprintf(os.Stderr, "cannot hide the host's disks: %v\n", err)
			os.Exit(1)
		}
		return
	} else if state != "" {
		return
	}
	cmd := exec.Command("/proc/self/exe")
	cmd.Args = os.Args
	cmd.Env = append(os.Environ(), isolated+"=fresh", "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		fmt.Fprintf(os.Stderr, "cannot make a network namespace, which takes root or user namespaces: %v\n", err)
		os.Exit(1)
	}
	os.Exit(cmd.ProcessState.ExitCode())
}

// hideDisks covers the PCI devices, behind which a dry run would look for a system
// when its server sends it to a disk.
func hideDisks() error {
	const devices = "/sys/bus/pci/devices"
	if _, err := os.Stat(devices); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil { // or the host would get the cover too
		return err
	}
	return unix.Mount("none", devices, "tmpfs", unix.MS_RDONLY, "")
}

// A Namespace is a machine's network stack. It lasts until its test ends.
type Namespace struct {
	t     testing.TB
	file  *os.File
	own   bool
	ports int // of bridges
}

// New returns a namespace that has only its loopback interface.
func New(t testing.TB) *Namespace {
	t.Helper()
	return open(t, func() error { return unix.Unshare(unix.CLONE_NEWNET) })
}

// Own returns the namespace of the test process itself, for code under test
// that opens sockets on several goroutines. Parallel tests cannot share it.
func Own(t testing.TB) *Namespace {
	t.Helper()
	n := open(t, func() error { return nil })
	n.own = true
	return n
}

func open(t testing.TB, enter func() error) *Namespace {
	t.Helper()
	if os.Getenv(isolated) == "" {
		t.Fatal("TestMain must call netns.Isolate")
	}
	n := &Namespace{t: t}
	n.check(visit(enter, func() (err error) {
		n.file, err = current()
		return err
	}))
	t.Cleanup(func() { n.check(n.file.Close()) })
	// A new namespace inherits the host's filter, which would hide DHCP replies.
	n.Sysctl("ipv4/conf/all/rp_filter", "0")
	n.Sysctl("ipv4/conf/default/rp_filter", "0")
	n.Up("lo")
	return n
}

func current() (*os.File, error) { return os.Open("/proc/thread-self/ns/net") }

func setns(f *os.File) error { return unix.Setns(int(f.Fd()), unix.CLONE_NEWNET) }

// visit runs f on a thread that enter has moved, and moves the thread back.
func visit(enter, f func() error) (err error) {
	runtime.LockOSThread()
	home, err := current()
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer func() {
		stranded := setns(home)
		if stranded == nil { // otherwise the thread must end with its goroutine
			runtime.UnlockOSThread()
		}
		err = errors.Join(err, stranded, home.Close())
	}()
	if err := enter(); err != nil {
		return fmt.Errorf("entering a network namespace: %w", err)
	}
	return f()
}

func (n *Namespace) check(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

// Do runs f in the namespace. Sockets that f opens and programs that it starts
// stay there, but goroutines that it starts are not there at all.
func (n *Namespace) Do(f func() error) error {
	return visit(func() error { return setns(n.file) }, f)
}

// Start starts cmd in the namespace. It is ended if the test process dies.
func (n *Namespace) Start(cmd *exec.Cmd) error {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = unix.SIGTERM
	return n.Do(cmd.Start)
}

// Exec runs a program in the namespace to its end, or to the end of the test.
func (n *Namespace) Exec(program string, args ...string) (stdout, stderr string, err error) {
	var out, log bytes.Buffer
	cmd := exec.CommandContext(n.t.Context(), program, args...)
	cmd.Stdout, cmd.Stderr = &out, &log
	if err = n.Start(cmd); err == nil {
		err = cmd.Wait()
	}
	return out.String(), log.String(), err
}

// Run is Exec for a program that must succeed. It returns the standard output.
func (n *Namespace) Run(program string, args ...string) string {
	n.t.Helper()
	stdout, stderr, err := n.Exec(program, args...)
	if err != nil {
		n.t.Fatalf("%s %q: %v\n%s%s", program, args, err, stdout, stderr)
	}
	return stdout
}
