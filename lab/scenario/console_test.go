package scenario

import (
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/lab/vm"
)

// A qemuSocket is the test's end of one of a guest's character devices.
type qemuSocket struct {
	t        *testing.T
	listener *net.UnixListener
	conn     net.Conn
	received chan string // closed when the connection ends
	unread   string
}

func newQEMUSocket(t *testing.T) *qemuSocket {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(t.TempDir(), "socket")})
	check(t, err)
	t.Cleanup(func() { check(t, listener.Close()) })
	return &qemuSocket{t: t, listener: listener}
}

// name is the socket as QEMU's options spell it.
func (s *qemuSocket) name() string { return "unix:" + s.listener.Addr().String() }

// accept takes the guest's connection, and bounds all use of it.
func (s *qemuSocket) accept(g *vm.Guest) {
	deadline := time.Now().Add(2 * g.Timeout)
	check(s.t, s.listener.SetDeadline(deadline))
	conn, err := s.listener.Accept()
	check(s.t, err)
	s.t.Cleanup(func() { check(s.t, conn.Close()) })
	check(s.t, conn.SetDeadline(deadline))
	// QEMU holds a serial port up after a few hundred unread bytes.
	s.conn, s.received = conn, make(chan string, 1<<16)
	go func() {
		defer close(s.received)
		for buffer := make([]byte, 4096); ; {
			n, err := conn.Read(buffer)
			if err != nil {
				return
			}
			s.received <- string(buffer[:n])
		}
	}()
}

func (s *qemuSocket) send(text string) {
	s.t.Helper()
	_, err := io.WriteString(s.conn, text)
	check(s.t, err)
}

// sees reads past text, or to the end of the connection if text never comes.
func (s *qemuSocket) sees(text string) bool {
	for !strings.Contains(s.unread, text) {
		more, open := <-s.received
		if !open {
			return false
		}
		s.unread += more
	}
	_, s.unread, _ = strings.Cut(s.unread, text)
	return true
}

func (s *qemuSocket) wait(text string) {
	s.t.Helper()
	if !s.sees(text) {
		s.t.Fatalf("%q never came, after:\n%s", text, s.unread)
	}
}

// A server is a guest with what a BMC offers: a second serial port, a screen,
// and a USB keyboard.
type server struct {
	*vm.Guest
	ttyS1, monitor *qemuSocket
}

func startServer(t *testing.T, start func(vm.Machine) *vm.Guest, m vm.Machine) server {
	s := server{ttyS1: newQEMUSocket(t), monitor: newQEMUSocket(t)}
	m.QEMU = append(m.QEMU, "-machine", "i8042=off", "-device", "VGA", "-device", "qemu-xhci", "-device", "usb-kbd",
		"-serial", s.ttyS1.name(), "-monitor", s.monitor.name())
	s.Guest = start(m)
	s.ttyS1.accept(s.Guest)
	s.monitor.accept(s.Guest)
	return s
}

// checkConsoles uses the rescue shell from ttyS1 and from the USB keyboard.
// Both ttyS1 and the screen must show a fault with this code.
func (s server) checkConsoles(code string) {
	s.ttyS1.wait(code + ": ")
	s.ttyS1.wait("$ ")
	s.ttyS1.send("cat /dev/vcs; until grep -q Handlers=.*kbd.*leds /proc/bus/input/devices; do sleep 0.2; done; echo keyboard $((1+1))\r")
	s.ttyS1.wait(code + ": ")
	s.ttyS1.wait("keyboard 2")
	s.ttyS1.wait("$ ")
	for _, key := range []string{"u", "n", "a", "m", "e", "ret"} {
		s.monitor.send(fmt.Sprintf("sendkey %s 1\n", key))
	}
	s.Wait(`^Linux$`)
}

// The node runs the shipped image, so the USB drivers load while mlx5 does.
func TestRescueShellOnEveryConsole(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	node := startServer(t, f.Node, vm.Machine{ConnectX: &vm.ConnectX{}, Args: "console=ttyS1,115200 console=ttyS2,115200 ibboot.on-fail=shell"})
	head := f.Head(vm.Servers{Publish: vm.Files{"boot.ipxe": "#!ipxe\nkernel missing\nboot\n"}})

	node.Fault("fetch-failed")
	node.checkConsoles("fetch-failed")

	// The kernel took only the first serial port, and ttyS2 has no UART.
	node.Prompt(`\$ `)
	node.Type("cat /sys/class/tty/console/active; ibboot status\n")
	node.Wait(`^ttyS0$`)
	node.Wait(fmt.Sprintf("%#016x", node.Machine.PortGUID(1)))
	node.Never(`warning: .*(console|keyboard)`)

	// Ctrl-C ends a command, and leaves the operator in a shell.
	node.Prompt(`\$ `)
	node.Type("cat /proc/version -\n")
	node.Wait(`^Linux version`)
	node.ttyS1.send("\x03")

	// PID 1 outlives the death of every other process, and says so everywhere.
	node.Prompt(`\$ `)
	node.Never(`the boot ended|trying again`)
	node.Type("/bin/kill -9 -1\n")
	node.Wait(`the boot ended by signal \(killed\); starting again`)
	node.ttyS1.wait("the boot ended by signal")
	node.Fault("fetch-failed")

	// XOFF stalls ttyS1 for the rest of the boot.
	head.Publish(vm.Files{"boot.ipxe": vm.Script})
	node.Prompt(`\$ `)
	node.ttyS1.send("\x13exit\r")
	node.Wait(`starting the kernel`)
	node.Boots(vm.Cmdline)
	node.PowerOff()
	if node.ttyS1.sees("starting the kernel") {
		t.Error("ttyS1 was not stalled")
	}
}
