package menus

import (
	"bufio"
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/script/grub"
	"github.com/ibboot/ibboot/internal/script/grub/grubtest"
	"github.com/ibboot/ibboot/lab/fixture"
)

var moduleFlag = flag.String("grub-modules", "", "the `FOLDER` of the GRUB for BIOS to judge by, with its kernel.img (default: Debian 12's)")

const (
	grubModules = "pxe tftp http biosdisk serial terminal read normal configfile boot linux chain minicmd reboot halt " +
		"echo true sleep test regexp tr eval loadenv search cpuid memdisk tar syslinuxcfg"
	onSerial = "serial\nterminal_input serial\nterminal_output serial\n"
	// pause stops GRUB before it reads its config, for the snapshot.
	pause = "echo [ready]\nread\n"
	// silence is how long a guest may say nothing, on a host that is very busy.
	silence = 2 * time.Minute
)

// A grubGuest is a machine in which GRUB is about to read its config. Each case
// starts from a snapshot of that, and ends on what GRUB prints, so it takes a
// fraction of a second.
type grubGuest struct {
	root    string   // of the TFTP server
	configs []string // that the last case has put there
	// resume are the keys that end the pause, and resumed is what GRUB then prints.
	resume, resumed string
	// left is what the firmware prints when GRUB exits.
	left     string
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

// buildGRUB returns a GRUB for BIOS.
func buildGRUB(t *testing.T, prefix, early string, options ...string) string {
	path, modules := filepath.Join(t.TempDir(), "grub.0"), strings.Fields(grubModules)
	folder := cmp.Or(*moduleFlag, fixture.Tool(t, "/usr/lib/grub/i386-pc"))
	for _, name := range []string{"increment", "linux16"} { // which only some builds have
		if _, err := os.Stat(filepath.Join(folder, name+".mod")); err == nil {
			modules = append(modules, name)
		}
	}
	options = append(options, "-d", folder, "-O", "i386-pc-pxe", "-p", prefix, "-c", fixture.TempFile(t, early), "-o", path)
	_, err := fixture.Exec("", "grub-mkimage", append(options, modules...)...)
	fixture.Check(t, err)
	return fixture.ReadFile(t, path)
}

func dialectOf(t *testing.T, binary string) grub.Dialect {
	build, _ := sniff.ReadGRUB(strings.NewReader(binary), int64(len(binary)))
	d := grub.DialectOf(build)
	if d == (grub.Dialect{}) {
		t.Fatal("the GRUB's dialect is not known")
	}
	return d
}

// newGRUBGuest returns a guest that has its kernels and initrds, and has not started.
func newGRUBGuest(t *testing.T) *grubGuest {
	g, stub := &grubGuest{root: t.TempDir()}, assembleStub(t)
	for _, name := range grubtest.Kernels {
		writeKernel(t, g.root, name, stub)
	}
	for _, name := range grubtest.Initrds {
		writeInitrd(t, g.root, name)
	}
	return g
}

// startGRUB boots a GRUB for BIOS from a path on the server, up to its early config.
func startGRUB(t *testing.T, path, prefix, early string, options ...string) *grubGuest {
	g := newGRUBGuest(t)
	// GRUB echoes the line, which sets a case's output apart from the last one's.
	g.resume, g.resumed, g.left = "[go]\r", "[go]", grubtest.LocalBoot
	write(t, g.root, path, buildGRUB(t, prefix, onSerial+pause+early, options...))
	// The guest may reach this process's loopback, in a namespace that has no more.
	g.start(t, machine(t, g.root, path, assembleStub(t), "restrict=off"))
	return g
}

// start runs QEMU until GRUB pauses, and takes the snapshot.
func (g *grubGuest) start(t *testing.T, args []string) {
	ctx, cancel := context.WithCancel(context.Background())
	qemu := exec.CommandContext(ctx, qemuPath(t), append(args,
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
		anyKey, menu           = "Press any key to continue", "keys to select which"
		failed, prompt         = "Failed to boot both", "grub> "
	)
	g.command(t, "loadvm ready")
	g.press(t, g.resume)
	g.console.until(t, g.resumed)
	var log string
	defer func() {
		if result == grubtest.Nothing {
			t.Logf("GRUB printed %q", log)
		}
	}()
	for {
		end, output := g.console.until(t, kernelStart, g.left, anyKey, menu, failed, prompt)
		log += output
		switch {
		case end == kernelStart:
			_, report := g.console.until(t, kernelEnd)
			cmdline, files, _ := strings.Cut(report, "\x00")
			for _, match := range mark.FindAllStringSubmatch(files, -1) {
				result += match[1] + " "
			}
			return result + "| " + cmdline, pressed
		case end == g.left:
			return grubtest.LocalBoot, pressed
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
