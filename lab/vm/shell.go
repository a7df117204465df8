package vm

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/internal/wire"
)

// Shell is a guest that runs commands. It has busybox, iproute2 and
// infiniband-diags, and its drivers are loaded.
type Shell struct {
	*Guest
	agent *agent
}

// Shell starts a running system that also has ibboot. Its interfaces are down.
func (f *Fabric) Shell(m Machine) *Shell {
	f.t.Helper()
	ibboot := fixture.ReadFile(f.t, fixture.Program(f.t, "./cmd/ibboot"))
	s := f.System(f.complete(m, "shell"))
	s.Write(Files{"/usr/bin/ibboot": ibboot})
	return s
}

// agentBus is the device that carries the agent's serial port.
const agentBus = "virtio-serial-pci,max_ports=2"

// System is Shell without ibboot.
func (f *Fabric) System(m Machine) *Shell {
	t := f.t
	t.Helper()
	m = f.complete(m, "system")
	m.Kernel, m.Initrd = fixture.Must(t, vmlinux), systemImage(t)
	stock := m.Args == "" && len(m.QEMU) == 0 && m.ConnectX == nil
	// Unlike a node, a system has RDRAND: its servers would wait for entropy.
	m.QEMU = append([]string{"-cpu", "qemu64,+rdrand"}, m.QEMU...)
	drivers, load := m.drivers(t)

	cmd := m.command(t)
	if stock {
		resume(t, cmd, snapshot(t, m))
	}
	conn, fd := socket(t, cmd)
	t.Cleanup(func() { fixture.Check(t, conn.Close()) })
	cmd.Args = append(cmd.Args, "-chardev", fmt.Sprintf("socket,id=agent,fd=%d", fd),
		"-device", agentBus, "-device", "virtserialport,chardev=agent")
	s := &Shell{Guest: f.start(m, cmd)}
	s.agent = fixture.Must(t, func() (*agent, error) { return greet(conn, s.Timeout) })
	s.Write(drivers)
	s.Write(hostPrograms(t, m.Programs))
	s.Write(m.Files)
	s.Run(fmt.Sprintf("set -e; hostname %s; date -s @%d; %s", m.Name, time.Now().Unix(), load))
	return s
}

// drivers returns the modules that a system lacks for this machine, and the
// commands that bring its cards to life.
func (m Machine) drivers(t T) (files Files, commands string) {
	t.Helper()
	loaded, err := Debian(t).withDependencies(systemModules...)
	fixture.Check(t, err)
	names := slices.Concat(systemModules, m.cardModules(), m.Modules)
	if m.ConnectX != nil {
		names = append(names, "mlx5_ib")
	}
	modules, err := Debian(t).withDependencies(names...)
	fixture.Check(t, err)
	files = Files{}
	load := func(module string, parameters ...string) {
		path := "/modules/" + filepath.Base(module)
		files[path] = fixture.ReadFile(t, module)
		commands += fmt.Sprintf("insmod %s %s\n", path, strings.Join(parameters, " "))
	}
	for _, module := range modules[len(loaded):] {
		load(module)
	}
	if m.hasSoftAdapter() {
		load(Adapter(t), m.adapterParameters()...)
	}
	if m.NIC != "" {
		// The card of a resumed system has its template's address.
		commands += "ip link set eth0 address " + m.MAC
	}
	return files, commands
}

// For returns the same guest for use by a subtest.
func (s *Shell) For(t T) *Shell { return &Shell{s.Guest.For(t), s.agent} }

// Try runs a shell command. It returns standard output and standard error
// together, and the exit status.
func (s *Shell) Try(command string) (output string, status int) {
	s.t.Helper()
	reply, err := s.agent.call(wire.Request{Command: command}, s.Timeout)
	if err != nil {
		s.t.Fatalf("%s: %s: %v", s.name, command, err)
	}
	return reply.Output, reply.Status
}

// Run is Try for a command that must succeed.
func (s *Shell) Run(command string) string {
	s.t.Helper()
	output, status := s.Try(command)
	if status != 0 {
		s.t.Fatalf("%s: %s: exit status %d\n%s", s.name, command, status, output)
	}
	return output
}

// Until repeats a command until it succeeds, and returns its output.
func (s *Shell) Until(command string) string {
	s.t.Helper()
	for deadline := time.Now().Add(s.Timeout); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		if output, status := s.Try(command); status == 0 {
			return output
		}
	}
	return s.Run(command)
}

// Spawn starts a command on the console, where Wait and Type reach it, and
// returns. When it ends, the line "exit status N" follows.
func (s *Shell) Spawn(command string) {
	s.t.Helper()
	s.Run("{ (" + command + "\n); echo \"exit status $?\"; } </dev/console >/dev/console 2>&1 &")
}

// Write puts files in the guest.
func (s *Shell) Write(files Files) {
	s.t.Helper()
	const chunk = 256 << 10
	for path, content := range files {
		for offset := 0; offset == 0 || offset < len(content); offset += chunk {
			data := []byte(content[offset:min(offset+chunk, len(content))])
			if _, err := s.agent.call(wire.Request{Path: path, Offset: int64(offset), Data: data}, s.Timeout); err != nil {
				s.t.Fatalf("%s: writing %s: %v", s.name, path, err)
			}
		}
	}
}

// WaitCarrier waits until an interface that is up, such as ib0, has carrier.
func (s *Shell) WaitCarrier(name string) {
	s.t.Helper()
	s.Until("read carrier </sys/class/net/" + name + "/carrier && [ $carrier = 1 ]")
}
