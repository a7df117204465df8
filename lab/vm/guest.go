package vm

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/ibboot/ibboot/internal/text"
	"github.com/ibboot/ibboot/lab/fabric/connectx"
	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
	"github.com/ibboot/ibboot/lab/fixture"
)

// Guest is a running virtual machine. Its methods end the scenario when they
// fail, so call them from the scenario's own goroutine.
type Guest struct {
	// Machine is what the guest was started as, with the defaults filled in.
	Machine Machine
	// Adapter is its place in the fabric, for ibswitch.From and the like.
	Adapter *ibswitch.Node
	// Timeout bounds each wait.
	Timeout time.Duration

	t        T
	name     string
	cables   []*ibswitch.Cable
	card     *connectx.Card // only with Machine.ConnectX
	console  *console
	keyboard io.Writer
	monitor  io.Writer // only with Machine.HotPlug
	process  *os.Process
	exited   chan struct{}
}

// Cable returns the cable in the adapter's port, counted from 1. A node takes
// seconds to find its adapter, so it never sees a cable that is pulled at once.
func (g *Guest) Cable(port int) *ibswitch.Cable { return g.cables[port-1] }

// adapterCable is QEMU's name for the cable of a guest's adapter.
const adapterCable = "infiniband"

// InsertAdapter plugs the adapter of a Machine with HotPlug into its PCI bus.
func (g *Guest) InsertAdapter() {
	g.t.Helper()
	_, err := fmt.Fprintf(g.monitor, `{"execute": "qmp_capabilities"}
		{"execute": "device_add", "arguments": {"driver": %q, "netdev": %q, "romfile": ""}}`, Virtio, adapterCable)
	fixture.Check(g.t, err)
}

// For returns the same guest for use by a subtest.
func (g *Guest) For(t T) *Guest {
	guest := *g
	guest.t = t
	return &guest
}

// launch starts QEMU, and stops it when the scenario ends.
func (g *Guest) launch(cmd *exec.Cmd) {
	g.t.Helper()
	g.keyboard = fixture.Must(g.t, cmd.StdinPipe)
	cmd.Stdout, cmd.Stderr = g.console, g.console
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	g.exited = make(chan struct{})
	started := make(chan error)
	go func() {
		// The signal comes when the starting thread ends, so hold on to it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(g.exited)
		defer g.console.end()
		err := cmd.Start()
		started <- err
		if err == nil {
			if err := cmd.Wait(); err != nil && cmd.ProcessState.Exited() {
				g.t.Errorf("%s: %s: %v", g.name, cmd, err)
			}
		}
	}()
	err := <-started
	for _, f := range cmd.ExtraFiles {
		err = errors.Join(err, f.Close())
	}
	fixture.Check(g.t, err)
	g.process = cmd.Process
	g.t.Cleanup(func() {
		g.PowerOff()
		if g.t.Failed() {
			g.t.Logf("console of %s:\n%s", g.name, g.transcript())
		}
	})
}

// transcript is the end of the console, with the time of day on each line so
// that several guests' can be compared.
func (g *Guest) transcript() string {
	const most = 200
	var b strings.Builder
	lines := g.console.all()
	if len(lines) > most {
		fmt.Fprintf(&b, "(%d earlier lines; LAB_CONSOLE=1 shows all)\n", len(lines)-most)
		lines = lines[len(lines)-most:]
	}
	for _, line := range lines {
		b.WriteString(line.stamped() + "\n")
	}
	return b.String()
}

func (l Line) stamped() string {
	return l.Time.Format("04:05.00 ") + text.Escape(l.Text)
}

// Await waits for a packet from [ibswitch.Fabric.Next]. What names it.
func (g *Guest) Await(what string, next <-chan ibswitch.Packet) ibswitch.Packet {
	g.t.Helper()
	select {
	case packet := <-next:
		return packet
	case <-time.After(g.Timeout):
		g.t.Fatalf("%s: waiting for %s: not seen in %v", g.name, what, g.Timeout)
		return ibswitch.Packet{}
	}
}

// PowerOff cuts the guest's power.
func (g *Guest) PowerOff() {
	if err := g.process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		g.t.Errorf("%s: %v", g.name, err)
	}
	<-g.exited
}

// WaitExit waits for the guest to power off or, unless Machine.Reboots is set,
// to reboot.
func (g *Guest) WaitExit() {
	g.t.Helper()
	select {
	case <-g.exited:
	case <-time.After(g.Timeout):
		g.t.Fatalf("%s: still running after %v", g.name, g.Timeout)
	}
}
