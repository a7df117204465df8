package vm

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/internal/wire"
)

// snapshot returns the path of the saved state of a system like m that has
// booted and not yet touched its cards. Resuming that takes a tenth of the time
// of a boot. Nodes never start this way, since their start is under test.
func snapshot(t T, m Machine) string {
	t.Helper()
	template := Machine{
		Name: "template", Memory: m.Memory, Ports: min(m.Ports, 1), NIC: m.NIC,
		Kernel: m.Kernel, Initrd: m.Initrd, QEMU: m.QEMU,
	}
	cmd := template.command(t)
	inputs := slices.Concat(cmd.Args, fixture.Must(t, qemuVersion), []string{template.NIC})
	path, err := cached("snapshot", inputs, func(output string) error {
		if !Run(func(t T) { New(t).save(template, cmd, output) }) {
			return fmt.Errorf("could not save a system for %s", m.Name)
		}
		return nil
	})
	fixture.Check(t, err)
	return path
}

// save boots m as far as its agent, and writes its state to a file.
func (f *Fabric) save(m Machine, cmd *exec.Cmd, path string) {
	monitor, fd := socket(f.t, cmd)
	f.t.Cleanup(func() { fixture.Check(f.t, monitor.Close()) })
	cmd.Args = append(cmd.Args, "-chardev", fmt.Sprintf("socket,id=monitor,fd=%d", fd), "-mon", "monitor")
	// With nobody at the other end, the agent's greeting waits for the resumption.
	cmd.Args = append(cmd.Args, "-device", agentBus, "-device", "virtserialport")
	g := f.start(f.complete(m, m.Name), cmd)
	g.Wait(wire.Listening)
	_, err := fmt.Fprintf(monitor, "migrate_set_parameter max-bandwidth 100G\nmigrate %q\nquit\n", "exec:cat >'"+path+"'")
	fixture.Check(f.t, err)
	_, err = io.Copy(io.Discard, monitor)
	fixture.Check(f.t, err)
	g.WaitExit()
}

// resume makes cmd start from a snapshot.
func resume(t T, cmd *exec.Cmd, snapshot string) {
	t.Helper()
	state, err := os.Open(snapshot)
	fixture.Check(t, err)
	cmd.ExtraFiles = append(cmd.ExtraFiles, state)
	cmd.Args = append(cmd.Args, "-incoming", fmt.Sprint("fd:", 2+len(cmd.ExtraFiles)))
}

var qemuVersion = sync.OnceValues(func() ([]string, error) {
	version, err := fixture.Exec("", "qemu-system-x86_64", "-version")
	return []string{version}, err
})
