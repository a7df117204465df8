package tty

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A machine is a root directory whose terminals are pseudo-terminals.
type machine struct {
	root            string
	masters, slaves map[string]*os.File
}

func newMachine(t *testing.T, active string, names ...string) machine {
	m := machine{t.TempDir(), map[string]*os.File{}, map[string]*os.File{}}
	sys := filepath.Join(m.root, "sys/class/tty/console")
	must(t, errors.Join(os.MkdirAll(sys, 0o755), os.Mkdir(m.root+"/dev", 0o755), os.WriteFile(sys+"/active", []byte(active), 0o644)))
	for _, name := range names {
		master, slave, err := OpenPTY()
		must(t, err)
		must(t, errors.Join(master.SetDeadline(time.Now().Add(time.Minute)), os.Symlink(slave.Name(), m.root+"/dev/"+name)))
		m.masters[name], m.slaves[name] = master, slave
	}
	return m
}

func (m machine) open(t *testing.T, kernelArgs string) *Consoles {
	c, err := open(m.root, strings.Fields(kernelArgs))
	must(t, err)
	return c
}

func (m machine) settings(t *testing.T, name string) unix.Termios {
	settings, err := unix.IoctlGetTermios(int(m.slaves[name].Fd()), unix.TCGETS2)
	must(t, err)
	return *settings
}

func (m machine) expect(t *testing.T, name, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(m.masters[name], got); err != nil || string(got) != want {
		t.Errorf("%s shows %q (%v), want %q", name, got, err, want)
	}
}

func TestEachConsoleShowsOutputOnce(t *testing.T) {
	m := newMachine(t, "tty1 ttyS0\n", "tty1", "ttyS0", "ttyS1")
	must(t, os.Symlink("tty1", m.root+"/dev/tty0"))
	before := m.settings(t, "ttyS0")
	c := m.open(t, "console=tty1 console=ttyS0,57600 console=ttyS1,115200 console=ttyS2,115200")
	for _, text := range []string{"one\n", "two\n"} {
		_, err := c.Write([]byte(text))
		must(t, err)
		c.Drain()
	}
	for name := range m.masters {
		m.expect(t, name, "one\ntwo\n")
	}
	if got := m.settings(t, "ttyS1").Ospeed; got != 115200 || m.settings(t, "ttyS0") != before {
		t.Errorf("ttyS1 runs at %d baud, or the kernel's own console was changed", got)
	}
}

func TestAFullTerminalDoesNotBlockTheOthers(t *testing.T) {
	m := newMachine(t, "ttyS0\n", "ttyS0", "tty0")
	c := m.open(t, "")
	text := strings.Repeat(line(0), 100)
	for range 100 { // far more than ttyS0 and its queue hold
		_, err := c.Write([]byte(text))
		must(t, err)
		m.expect(t, "tty0", text)
	}
	c.Drain()
}

func TestOpenWithoutAConsole(t *testing.T) {
	m := newMachine(t, "ttyS0\n")
	if c, err := open(m.root, nil); c != nil || err != nil {
		t.Errorf("with no device: %v, %v", c, err)
	}
	must(t, os.WriteFile(m.root+"/dev/ttyS0", nil, 0o644))
	if c, err := open(m.root, nil); c != nil || err == nil || !strings.Contains(err.Error(), "the console ttyS0") {
		t.Errorf("with a plain file: %v, %v", c, err)
	}
}

func TestKeysComeFromEveryConsole(t *testing.T) {
	m := newMachine(t, "ttyS0 hvc0\n", "ttyS0", "hvc0", "tty0")
	k, before := m.open(t, "").Keyboard, m.settings(t, "tty0")
	must(t, k.Raw(false))
	press := func(name, key string) {
		t.Helper()
		_, err := m.masters[name].WriteString(key)
		must(t, err)
		if got, err := k.ReadKey(t.Context()); err != nil || got != key[0] {
			t.Errorf("%q on %s gives %q, %v", key, name, got, err)
		}
	}
	press("hvc0", "a")
	press("ttyS0", "\x03")
	must(t, m.masters["ttyS0"].Close())
	press("tty0", "b")

	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if _, err := k.ReadKey(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with no key and one console hung up: %v", err)
	}
	if must(t, k.Restore()); m.settings(t, "tty0") != before {
		t.Error("the settings were not restored")
	}
	must(t, errors.Join(m.masters["hvc0"].Close(), m.masters["tty0"].Close()))
	if _, err := k.ReadKey(t.Context()); err == nil || k.Raw(false) == nil {
		t.Error("no error with every console hung up")
	}
}

func TestListPorts(t *testing.T) {
	for _, c := range []struct{ active, args, want string }{
		{"tty0\n", "", "[{tty0 }]"},
		{"ttyAMA0\n", "quiet", "[{ttyAMA0 } {tty0 }]"},
		{"ttyS0 tty0\n", "console=tty0 console=ttyS0,115200 console=ttyS1,57600n8r", "[{ttyS0 } {tty0 } {ttyS1 57600n8r}]"},
		{"ttyS1\n", "console=uart8250,io,0x2f8,115200", "[{ttyS1 } {tty0 }]"},
		{"", "console= console=null console=tty console=tty/../sda1 netconsole=tty3 -- console=ttyS3", "[{tty0 }]"},
	} {
		if got := fmt.Sprint(listPorts(c.active, strings.Fields(c.args))); got != c.want {
			t.Errorf("%q and %q give %s, want %s", c.active, c.args, got, c.want)
		}
	}
}

func TestSerialOptions(t *testing.T) {
	for options, want := range map[string]struct{ speed, flags uint32 }{
		"115200":     {115200, unix.CS8},
		"57600n8r":   {57600, unix.CS8 | unix.CRTSCTS},
		"9600E7":     {9600, unix.CS7 | unix.PARENB},
		"19200o8":    {19200, unix.CS8 | unix.PARENB | unix.PARODD},
		"":           {},
		"0n8":        {},
		"keep":       {},
		"9" + digits: {},
	} {
		var got unix.Termios
		applyOptions(&got, options)
		if flags := got.Cflag & (unix.CSIZE | unix.PARENB | unix.PARODD | unix.CRTSCTS); got.Ospeed != want.speed || flags != want.flags {
			t.Errorf("%q gives %d baud and flags %#o, want %+v", options, got.Ospeed, flags, want)
		}
	}
}

func FuzzConsoleArgument(f *testing.F) {
	f.Add("ttyS1,115200n8r")
	f.Add("tty1/../sda,0")
	f.Fuzz(func(t *testing.T, value string) {
		for _, p := range listPorts("", []string{"console=" + value}) {
			var settings unix.Termios
			hangsUp := applyOptions(&settings, p.options) && settings.Ospeed == 0
			if hangsUp || !strings.HasPrefix(p.name, "tty") || filepath.Base(p.name) != p.name {
				t.Errorf("%q gives %+v", value, p)
			}
		}
	})
}
