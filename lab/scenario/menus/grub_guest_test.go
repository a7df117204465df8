package menus

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/script/grub/grubtest"
	"github.com/ibboot/ibboot/lab/fixture"
)

const (
	pausedGRUB  = "paused.0"
	grubModules = "pxe tftp http biosdisk serial terminal read normal configfile boot linux chain minicmd reboot halt " +
		"echo true sleep test regexp tr eval loadenv search cpuid"
	// earlyConfig stops GRUB before it reads its config, for the snapshot.
	earlyConfig = "serial\nterminal_input serial\nterminal_output serial\necho [ready]\nread\nnormal $prefix/grub.cfg\n"
	// silence is how long a guest may say nothing, on a host that is very busy.
	silence = time.Minute
)

// A grubGuest is a machine in which Debian's GRUB is about to read its config. Each
// case starts from a snapshot of that, and ends on what GRUB prints, so it takes a
// fraction of a second.
type grubGuest struct {
	root     string   // of the TFTP server
	configs  []string // that the last case has put there
	keyboard io.Writer
	console  stream
	monitor  stream
}

// A stream is the host's end of a guest's device.
type stream struct {
	*os.File
	reader *bufio.Reader
}

// until reads up to one of the given texts, and returns it and all that was read.
func (s stream) until(t *testing.T, ends ...string) (end, all string) {
	t.Helper()
	fixture.Check(t, s.SetReadDeadline(time.Now().Add(silence)))
	var read strings.Builder
	for {
		c, err := s.reader.ReadByte()
		if err != nil {
			t.Fatalf("waiting for %q: %v, after:\n%q", ends, err, read.String())
		}
		read.WriteByte(c)
		for _, end := range ends {
			if strings.HasSuffix(read.String(), end) {
				return end, read.String()
			}
		}
	}
}

func buildGRUB(t *testing.T, path string, options ...string) {
	_, err := fixture.Exec("", "grub-mkimage", slices.Concat([]string{"-O", "i386-pc-pxe", "-p", "/grub", "-o", path}, options, strings.Fields(grubModules))...)
	fixture.Check(t, err)
}

func startGRUB(t *testing.T) *grubGuest {
	g, stub := &grubGuest{root: t.TempDir()}, assembleStub(t)
	buildGRUB(t, filepath.Join(g.root, pausedGRUB), "-c", fixture.TempFile(t, earlyConfig))
	for _, name := range grubtest.Kernels {
		writeKernel(t, g.root, name, stub)
	}
	for _, name := range grubtest.Initrds {
		writeInitrd(t, g.root, name)
	}

	// The guest may reach this process's loopback, in a namespace that has no more.
	ctx, cancel := context.WithCancel(context.Background())
	qemu := exec.CommandContext(ctx, "qemu-system-x86_64", append(machine(t, g.root, pausedGRUB, stub, "restrict=off"),
		"-serial", "stdio", "-debugcon", "file:/dev/stdout", "-chardev", "socket,id=monitor,fd=3", "-mon", "monitor")...)
	console, guestConsole, err := os.Pipe()
	fixture.Check(t, err)
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_NONBLOCK|syscall.SOCK_CLOEXEC, 0)
	fixture.Check(t, err)
	monitor, guestMonitor := os.NewFile(uintptr(pair[0]), "monitor"), os.NewFile(uintptr(pair[1]), "monitor")
	g.console, g.monitor = stream{console, bufio.NewReader(console)}, stream{monitor, bufio.NewReader(monitor)}
	g.keyboard = fixture.Must(t, qemu.StdinPipe)
	qemu.Stdout, qemu.Stderr, qemu.ExtraFiles = guestConsole, os.Stderr, []*os.File{guestMonitor}
	fixture.Check(t, qemu.Start())
	fixture.Check(t, guestConsole.Close())
	fixture.Check(t, guestMonitor.Close())
	t.Cleanup(func() {
		cancel()
		t.Logf("QEMU has ended: %v", qemu.Wait())
		fixture.Check(t, console.Close())
		fixture.Check(t, monitor.Close())
	})

	g.monitor.until(t, "(qemu) ")
	g.console.until(t, "[ready]")
	g.command(t, "savevm ready")
	return g
}

func (g *grubGuest) command(t *testing.T, command string) {
	_, err := fmt.Fprintln(g.monitor, command)
	fixture.Check(t, err)
	if _, answer := g.monitor.until(t, "(qemu) "); strings.Contains(answer, "Error") {
		t.Fatalf("%s: %q", command, answer)
	}
}

func (g *grubGuest) press(t *testing.T, keys string) {
	_, err := io.WriteString(g.keyboard, keys)
	fixture.Check(t, err)
}

// publish puts configs in the place of the last case's.
func (g *grubGuest) publish(t *testing.T, configs map[string]string) {
	for _, name := range g.configs {
		fixture.Check(t, os.Remove(filepath.Join(g.root, name)))
	}
	g.configs = nil
	for name, content := range configs {
		write(t, g.root, name, content)
		g.configs = append(g.configs, name)
	}
}

// boot returns what GRUB does with the published configs, as a grubtest.Case's Want.
// It presses Enter at up to so many menus, and returns how often it has.
func (g *grubGuest) boot(t *testing.T, enters int) (result string, pressed int) {
	const (
		kernelStart, kernelEnd = "\x02", "\x03"
		anyKey, menu           = "Press any key to continue", "Use the ^ and v keys"
		failed, prompt         = "Failed to boot both", "grub> "
	)
	g.command(t, "loadvm ready")
	// GRUB echoes the line, which sets this case's output apart from the last one's.
	g.press(t, "[go]\r")
	g.console.until(t, "[go]")
	var log string
	defer func() {
		if result == grubtest.Nothing {
			t.Logf("GRUB printed %q", log)
		}
	}()
	for {
		end, output := g.console.until(t, kernelStart, grubtest.LocalBoot, anyKey, menu, failed, prompt)
		log += output
		switch {
		case end == kernelStart:
			_, report := g.console.until(t, kernelEnd)
			cmdline, files, _ := strings.Cut(report, "\x00")
			for _, match := range mark.FindAllStringSubmatch(files, -1) {
				result += match[1] + " "
			}
			return result + "| " + cmdline, pressed
		case end == grubtest.LocalBoot:
			return end, pressed
		case end == anyKey:
			g.press(t, " ")
		case end == menu && pressed < enters:
			g.press(t, "\r")
			pressed++
		case end == menu:
			return grubtest.Waits, pressed
		default:
			return grubtest.Nothing, pressed
		}
	}
}
