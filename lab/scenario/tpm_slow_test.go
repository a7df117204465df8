//go:build slow

package scenario

import (
	"errors"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// softwareTPM starts swtpm, and returns QEMU's arguments for it.
func softwareTPM(t *testing.T) []string {
	dir := t.TempDir()
	socket := filepath.Join(dir, "socket")
	tpm := exec.Command("swtpm", "socket", "--tpm2", "--tpmstate", "dir="+dir, "--ctrl", "type=unixio,path="+socket)
	tpm.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(t, tpm.Start())
	t.Cleanup(func() { t.Log("swtpm: ", errors.Join(tpm.Process.Kill(), tpm.Wait())) })
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		conn, err := net.Dial("unix", socket)
		if err == nil {
			check(t, conn.Close())
			return []string{"-chardev", "socket,id=tpm,path=" + socket, "-tpmdev", "emulator,id=tpm,chardev=tpm", "-device", "tpm-tis,tpmdev=tpm"}
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// The node has so little memory that the top of it, where both paths load, is also
// where the firmware has left the log. Debian's kernel disregards that log after any
// kexec, so the test looks at where the kernel and its initrd have been put.
func TestTheKernelIsLoadedClearOfTheTPMsLog(t *testing.T) {
	const show = `busybox mkdir -p /proc; busybox mount -t proc none /proc
		busybox dmesg | busybox grep -e TPMEventLog -e RAMDISK; busybox grep 'Kernel code' /proc/iomem; busybox sleep 1000`
	server := vm.NewHostServer(t, vm.Files{
		"boot.ipxe": bootScript("kernel", vm.FastBoot+" nokaslr rdinit=/bin/sh", "large", "show"),
		"kernel":    fixture.ReadFile(t, vm.Debian(t).Image), "show": fixture.Archive(t, inspection(t, show)),
	})
	server.PublishLarge("large", 64<<20)
	m := uefiMachine(t, softwareTPM(t))
	m.Memory, m.Reboots, m.Kernel = 768, false, vm.Debian(t).Image
	node := server.Node(m, "boot.ipxe")

	node.Wait(`using kexec=direct, since .* the TPM's event log`)
	address := func(pattern string) uint64 {
		n, err := strconv.ParseUint(node.Wait(pattern).Match[1], 16, 64)
		check(t, err)
		return n
	}
	log, end, start := address(`TPMEventLog=0x(\w+)`), address(`RAMDISK: .*-0x(\w+)`), address(`(\w+)-\w+ : Kernel code`)
	if t.Logf("the log is at %#x, and the kernel with its initrd at %#x to %#x", log, start, end); start > end || start <= log && log <= end {
		t.Error("the log has been overwritten")
	}
}
