package menus

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/script/grub/grubtest"
	"github.com/ibboot/ibboot/lab/fixture"
)

// The node and its server.
const mac, address, server = grubtest.MAC, grubtest.Address, grubtest.Server

// machine returns QEMU's arguments for a node that boots a loader from root, or
// else its disk. iPXE stands in for a PXE ROM, without DHCP, which would take seconds.
func machine(t *testing.T, root, loader, stub, network string) []string {
	disk := fixture.TempFile(t, stub+strings.Repeat("\x00", 1<<20-len(stub)))
	firmware := "set net0/ip " + address + " && set net0/netmask 255.255.255.0 && set net0/next-server " + server +
		" && set net0/filename " + loader + " && ifopen && chain tftp://" + server + "/" + loader + " ; sanboot --no-describe"
	return []string{
		"-nodefaults", "-accel", "tcg", "-m", "64", "-no-reboot", "-display", "none", "-vga", "std",
		"-kernel", fixture.Tool(t, "/boot/ipxe.lkrn"), "-append", firmware,
		"-drive", "format=raw,if=virtio,snapshot=on,file=" + disk,
		"-netdev", "user,id=net,ipv6=off,net=192.0.2.0/24,host=" + server + ",tftp=" + root + "," + network,
		"-device", "virtio-net-pci,netdev=net,romfile=,mac=" + mac,
	}
}

// Waits are counted in the BIOS's ticks, 18.2 to a second. A guest that is kept
// from running loses ticks, so a busy host cannot cut a wait short.
const (
	// quietTicks without a packet outlast any timeout in a generated config.
	quietTicks = 36
	// endlessTicks are enough for a config that goes round in circles to show it.
	endlessTicks = 150
)

// A guest is a machine that runs PXELINUX from QEMU's own TFTP server.
type guest struct {
	commands io.Writer
	answers  *bufio.Reader
	packets  string // a capture, which only serves to show activity
}

// bootPXELINUX boots from the files in root, and presses Enter the given number
// of times, each once PXELINUX has come to rest. Unless wantBoot is set, it gives
// up soon, and returns "".
func bootPXELINUX(t *testing.T, root, stub string, enters int, wantBoot bool) string {
	dir := t.TempDir()
	console := filepath.Join(dir, "console")
	g := &guest{packets: filepath.Join(dir, "packets")}

	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	defer cancel()
	qemu := exec.CommandContext(ctx, qemuPath(t), append(machine(t, root, "pxelinux.0", stub, "restrict=on"),
		"-monitor", "stdio", "-debugcon", "file:"+console, "-device", "isa-debug-exit,iobase=0xf4",
		"-object", "filter-dump,id=dump,netdev=net,maxlen=64,file="+g.packets)...)
	var stderr strings.Builder
	qemu.Stderr = &stderr
	g.commands = fixture.Must(t, qemu.StdinPipe)
	g.answers = bufio.NewReader(fixture.Must(t, qemu.StdoutPipe))
	fixture.Check(t, qemu.Start())

	left, gaveUp := g.watch(enters, wantBoot)
	timedOut := ctx.Err() != nil
	cancel()
	err := qemu.Wait()
	output, readErr := os.ReadFile(console)
	switch {
	case timedOut || len(output) == 0 && !gaveUp:
		t.Errorf("QEMU ended without a boot: %v\n%s", cmp.Or(readErr, err), &stderr)
	case left > 0:
		t.Errorf("PXELINUX did not wait for a key")
	}
	if cmdline, files, ok := strings.Cut(string(output), "\x00"); ok {
		_, cmdline, _ = strings.Cut(cmdline, " ") // BOOT_IMAGE=
		return describe(files, cmdline)
	}
	return string(output)
}

// watch returns when QEMU ends, or when there is no point in waiting longer.
func (g *guest) watch(enters int, wantBoot bool) (entersLeft int, gaveUp bool) {
	// The capture passes this size while pxelinux.0 is being fetched.
	const loaderFetched = 2000
	var size, began, lastActive int64
	for ; ; time.Sleep(100 * time.Millisecond) {
		now, err := g.ticks()
		if err != nil {
			return enters, false
		}
		if info, err := os.Stat(g.packets); err == nil && info.Size() != size {
			size, lastActive = info.Size(), now
		}
		if size < loaderFetched {
			began = now
			continue
		}
		quiet := now - lastActive
		switch {
		case enters > 0 && quiet > quietTicks:
			// Ctrl-L only redraws the screen, or makes a hidden menu show itself.
			if _, err := fmt.Fprintln(g.commands, "sendkey ctrl-l\nsendkey ret"); err != nil {
				return enters, false
			}
			enters, lastActive = enters-1, now
		case enters == 0 && !wantBoot && (quiet > quietTicks || now-began > endlessTicks), now-began > 8*endlessTicks:
			return enters, true
		}
	}
}

var memoryLine = regexp.MustCompile(`^0*46c: (0x[0-9a-f]+)`)

// ticks reads the BIOS's clock. It fails once QEMU has ended.
func (g *guest) ticks() (int64, error) {
	if _, err := fmt.Fprintln(g.commands, "xp /1wx 0x46c"); err != nil {
		return 0, err
	}
	for {
		line, err := g.answers.ReadString('\n')
		if err != nil {
			return 0, err
		}
		if match := memoryLine.FindStringSubmatch(line); match != nil {
			return strconv.ParseInt(match[1], 0, 64)
		}
	}
}

// assembleStub returns the stand-in kernel, up to its mark.
func assembleStub(t *testing.T) string {
	dir := t.TempDir()
	for _, command := range [][]string{
		{"as", "--64", "-o", dir + "/kernel.o", "testdata/kernel.s"},
		{"objcopy", "-O", "binary", "-j", ".text", dir + "/kernel.o", dir + "/kernel"},
	} {
		_, err := fixture.Exec("", command[0], command[1:]...)
		fixture.Check(t, err)
	}
	return fixture.ReadFile(t, dir+"/kernel")
}
