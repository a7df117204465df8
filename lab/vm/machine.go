package vm

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
	"github.com/ibboot/ibboot/lab/fixture"
)

// NoAdapter is the Machine.Ports of a guest without InfiniBand.
const NoAdapter = -1

// Ethernet cards for Machine.NIC.
const (
	E1000  = "e1000"
	Virtio = "virtio-net-pci" // not beside an adapter, which claims every virtio card
)

// Machine describes a guest. The zero value has one InfiniBand port.
type Machine struct {
	// Name labels its console.
	Name string
	// Memory is in MiB; the default is 256, or 512 with a ConnectX.
	Memory int

	// ConnectX makes the adapter an emulated Mellanox card under the kernel's
	// own mlx5 driver, in place of the software adapter. &ConnectX{} is a
	// healthy one. Each port is a PCI function and a device of its own: mlx5_0
	// and mlx5_1. A node then runs the image that make ships.
	ConnectX *ConnectX
	// GUID is the adapter's node GUID; port N has GUID+N. The default is unique
	// in the fabric.
	GUID uint64
	// Ports counts the adapter's ports, or is NoAdapter. The default is 1, or
	// no adapter if there is a NIC and no ConnectX. A ConnectX may have up to
	// 14, on cards of two ports each. Guest.Adapter is then the first card.
	Ports int
	// At names where the ports are cabled to, in place of the fabric's Switch.
	At []*ibswitch.Port
	// Adapter holds further parameters of ibsoft, such as "refuse=local rc=0".
	Adapter string
	// HotPlug keeps the adapter out of the machine until Guest.InsertAdapter.
	HotPlug bool

	// NIC is an Ethernet card on the fabric's hub, with any QEMU properties
	// after a comma. It has no boot ROM unless they name a romfile.
	NIC string
	// MAC is the card's address. The default is unique in the fabric.
	MAC string

	// Args are further kernel arguments.
	Args string
	// Modules are further modules of Debian's kernel to load.
	Modules []string
	// Files are added to its root file system.
	Files Files
	// Programs are further programs of the host, for a head or a shell.
	Programs []string
	// Image holds further flags for mkibboot, for a node.
	Image []string

	// Kernel and Initrd are paths to boot instead of the lab's own.
	Kernel, Initrd string
	// Arch is "amd64", the default, or "arm64".
	Arch string
	// QEMU holds further arguments: firmware, disks, devices.
	QEMU []string
	// Watch is called with each line of the console.
	Watch func(Line)
	// Reboots lets the guest start again when it resets, instead of stopping.
	Reboots bool
}

// PortGUID returns the GUID of the adapter's port, counted from 1.
func (m Machine) PortGUID(port int) uint64 { return m.GUID + uint64(port) }

// hasSoftAdapter reports whether m needs the module ibsoft.
func (m Machine) hasSoftAdapter() bool {
	return m.ConnectX == nil && (m.Ports > 0 || m.Ports == 0 && m.NIC == "")
}

// adapterParameters are ibsoft's, each as NAME=VALUE.
func (m Machine) adapterParameters() []string {
	return strings.Fields(fmt.Sprintf("guid=%#016x ports=%d %s", m.GUID, m.Ports, m.Adapter))
}

// command returns QEMU's command line, short of the cables.
func (m Machine) command(t T) *exec.Cmd {
	t.Helper()
	program, args, kernelArgs := "qemu-system-x86_64", []string{"-cpu", "qemu64"}, FastBoot
	switch {
	case m.Arch == "arm64":
		program, args = "qemu-system-aarch64", []string{"-machine", "virt", "-cpu", "cortex-a57"}
		kernelArgs = strings.Replace(FastBoot, "ttyS0", "ttyAMA0", 1)
	case m.ConnectX != nil:
		args = append(args, m.connectXMachine()...)
	case fixture.Must(t, kvmWorks):
		args = append(args, "-accel", "kvm")
	}
	args = append(args, bare...)
	args = append(args, "-m", strconv.Itoa(m.memory()))
	if !m.Reboots {
		args = append(args, "-no-reboot")
	}
	if m.Kernel != "" {
		if m.hasSoftAdapter() {
			kernelArgs += " ibsoft." + strings.Join(m.adapterParameters(), " ibsoft.")
		}
		args = append(args, "-kernel", m.Kernel, "-append", strings.TrimSpace(kernelArgs+" "+m.Args))
	}
	if m.Initrd != "" {
		args = append(args, "-initrd", m.Initrd)
	}
	path, err := fixture.LookPath(program)
	fixture.Check(t, err)
	return exec.Command(path, append(args, m.QEMU...)...)
}

// bare gives a machine nothing but a serial console on standard I/O.
var bare = []string{"-nodefaults", "-no-user-config", "-display", "none", "-serial", "stdio"}

// socket gives cmd one end of a new connection. It returns the other end, and
// the number by which cmd knows its own.
func socket(t T, cmd *exec.Cmd) (net.Conn, int) {
	t.Helper()
	ours, theirs := socketPair(t)
	cmd.ExtraFiles = append(cmd.ExtraFiles, theirs)
	return connection(t, ours), 2 + len(cmd.ExtraFiles)
}

func socketPair(t T) (a, b *os.File) {
	t.Helper()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	fixture.Check(t, err)
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket")
}

// connection takes over a socket.
func connection(t T, socket *os.File) net.Conn {
	t.Helper()
	conn, err := net.FileConn(socket)
	fixture.Check(t, err)
	fixture.Check(t, socket.Close())
	return conn
}

// addCard gives cmd a network card and returns the far end of its cable.
func addCard(t T, cmd *exec.Cmd, id, model string) net.Conn {
	t.Helper()
	if !strings.Contains(model, "romfile=") {
		model += ",romfile="
	}
	cmd.Args = append(cmd.Args, "-device", model+",netdev="+id)
	return addCable(t, cmd, id)
}

// addCable gives cmd a cable for a card, and returns its far end.
func addCable(t T, cmd *exec.Cmd, id string) net.Conn {
	t.Helper()
	conn, fd := socket(t, cmd)
	cmd.Args = append(cmd.Args, "-netdev", fmt.Sprintf("stream,id=%s,server=off,addr.type=fd,addr.str=%d", id, fd))
	return conn
}

// addMonitor gives cmd a QMP monitor, and returns where to send its commands.
func addMonitor(t T, cmd *exec.Cmd) io.Writer {
	t.Helper()
	conn, fd := socket(t, cmd)
	t.Cleanup(func() { fixture.Check(t, conn.Close()) })
	cmd.Args = append(cmd.Args, "-chardev", fmt.Sprintf("socket,id=monitor,fd=%d", fd), "-mon", "monitor,mode=control")
	return conn
}

// kvmWorks tries a boot, because under some hypervisors /dev/kvm opens and then
// runs nothing. The verdict is kept until the host's kernel changes.
var kvmWorks = sync.OnceValues(func() (bool, error) {
	const readWrite = 6
	if usable := syscall.Access("/dev/kvm", readWrite) == nil; !usable {
		return false, nil
	}
	kernel, err := vmlinux()
	if err != nil {
		return false, err
	}
	qemu, err := fixture.LookPath("qemu-system-x86_64")
	if err != nil {
		return false, err
	}
	path, err := cachedFrom("kvm", []string{"/proc/version"}, func(output string) error {
		ctx, cancel := context.WithTimeout(context.Background(), 4*time.Second)
		defer cancel()
		trial := exec.CommandContext(ctx, qemu, "-accel", "kvm", "-no-reboot", "-kernel", kernel, "-append", FastBoot)
		trial.Args = append(trial.Args, bare...)
		trial.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		out, err := trial.Output()
		works := err == nil && strings.Contains(string(out), "Unable to mount root")
		return os.WriteFile(output, []byte(strconv.FormatBool(works)), 0o644)
	})
	if err != nil {
		return false, err
	}
	verdict, err := os.ReadFile(path)
	return string(verdict) == "true", err
})
