package scenario

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// One node meets each fault in turn, and boots once the last is mended.
func TestBrokenFilesAreNotBooted(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	node := f.Node(vm.Machine{})
	head := f.Head(vm.Servers{Without: []vm.Service{vm.Nginx}})
	head.Run("mv /srv/kernel /srv/moved")
	head.Start(vm.Nginx)

	contains(t, node.Fault("fetch-failed"), vm.HeadURL+"/kernel", "404")

	head.Publish(vm.Files{"kernel": "<!DOCTYPE html>\n<html><body>Please sign in.</body></html>\n"})
	contains(t, node.Fault("not-a-kernel"), vm.HeadURL+"/kernel", "HTML")

	// The server stalls in the middle of the initrd, and then dies.
	head.Restart(vm.Nginx, "location = /initrd { limit_rate_after 1m; limit_rate 1; }")
	midway := f.Next(ibswitch.After(len(vm.Target(t))+1<<20, ibswitch.To(node.Adapter)))
	head.Run("mv /srv/moved /srv/kernel")
	node.Await("half of the initrd", midway)
	node.CatchUp()
	head.Stop(vm.Nginx)
	contains(t, node.Fault("fetch-failed"), vm.HeadURL+"/initrd")
	node.Never(`starting the kernel`)

	head.Restart(vm.Nginx, "")
	node.Boots(vm.Cmdline)
	node.Never(`the boot ended`)
}

func TestKernelFaultsAreNamed(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	kernel := vm.Target(t)
	head := f.Head(vm.Servers{Publish: vm.Files{
		"half":  kernel[:len(kernel)/2],
		"arm64": string(sample.Image()),
	}})
	head.Run("truncate -s 100M /srv/100M && truncate -s 5G /srv/5G")
	shell := f.Shell(vm.Machine{})

	// Lockdown and the sysctl cannot be undone, so the order matters.
	for _, c := range []struct {
		name, prepare, script string
		want                  []string
	}{
		{"unknown command", "", "kernel kernel\nintird initrd", []string{"bad-script: ", "fault.ipxe line 3", "intird"}},
		{"truncated kernel", "", "kernel half", []string{"not-a-kernel: ", "/half", "truncated"}},
		{"foreign kernel", "", "kernel arm64", []string{"not-a-kernel: ", "arm64"}},
		{"more than memory", "", "kernel kernel\ninitrd 100M", []string{"too-large: ", "needs 200.0 MiB", "is free"}},
		{"more than kexec", "", "kernel kernel\ninitrd 5G", []string{"too-large: ", "5.00 GiB", "half of the memory"}},
		{
			"lockdown", "mount -t securityfs none /sys/kernel/security && echo integrity >/sys/kernel/security/lockdown && umount /sys/kernel/security",
			"kernel kernel", []string{"kexec-refused: ", "lockdown", "not signed"},
		},
		{"refused before its initrd", "", "kernel kernel\ninitrd 5G", []string{"kexec-refused: ", "5G: not fetched", "not signed"}},
		{"too large under lockdown", "", "initrd 5G\nkernel kernel", []string{"too-large: ", "5.00 GiB", "4.00 GiB", "lockdown", "two stages"}},
		{"kexec off", "sysctl -w kernel.kexec_load_disabled=1", "kernel kernel", []string{"kexec-refused: ", "kexec_load_disabled"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			head.For(t).Publish(vm.Files{"fault.ipxe": "#!ipxe\n" + c.script + "\nboot\n"})
			shell := shell.For(t)
			if c.prepare != "" {
				shell.Run(c.prepare)
			}
			output, status := shell.Try("ibboot boot -on-fail poweroff -url " + vm.HeadURL + "/fault.ipxe")
			if status != 1 {
				t.Errorf("exit status %d, want 1", status)
			}
			contains(t, output, append(c.want, "next: ")...)
		})
	}
	if output := shell.Run("dmesg"); strings.Contains(output, "Out of memory") {
		t.Errorf("the OOM killer ran:\n%s", output)
	}
}

// The kernel reads an uncompressed archive only at a multiple of four bytes, and
// needs zeros after LZ4, so each compressed part is followed by a plain one.
func TestJoinedInitrdsAllUnpack(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	node := f.Node(vm.Machine{})

	files, marks := vm.Files{}, map[string]string{}
	script := "#!ipxe\nkernel kernel " + vm.Cmdline + "\ninitrd initrd\n"
	add := func(name, archive, mark string) {
		files[name], marks[name] = archive, mark
		script += "initrd " + name + "\n"
	}
	for name, command := range map[string]string{
		"gzip": "gzip", "bzip2": "bzip2 -1", "lzma": "xz -0 --format=lzma", "xz": "xz -0 --check=crc32",
		"lzo": "lzop", "lz4": "lz4 -l", "zstd": "zstd",
	} {
		for excess := range 4 {
			if name == "xz" && excess > 0 {
				break // The format pads itself.
			}
			part := fmt.Sprint(name, "-", excess)
			archive, mark := packedInitrd(t, command, part, excess)
			add(part, archive, mark)
			add("after-"+part, fixture.Archive(t, vm.Files{"marks/after-" + part: "plain"}), "plain")
		}
	}
	files["boot.ipxe"] = script + "boot\n"
	f.Head(vm.Servers{Publish: files})

	report := node.Boots(vm.Cmdline)
	for name, want := range marks {
		if got := report.Marks[name]; got != want {
			t.Errorf("the file from %s holds %q, want %q", name, got, want)
		}
	}
}

// packedInitrd returns a compressed archive of marks/NAME whose length is excess
// above a multiple of four, and what that file holds.
func packedInitrd(t *testing.T, command, name string, excess int) (archive, mark string) {
	t.Helper()
	for size := range 64 {
		mark = fixture.Hash(name)[:size+1]
		compress := exec.Command("sh", "-c", command)
		compress.Stdin = strings.NewReader(fixture.Archive(t, vm.Files{"marks/" + name: mark}))
		packed, err := compress.Output()
		if err != nil {
			t.Fatalf("%s: %v", command, err)
		}
		if len(packed)%4 == excess {
			return string(packed), mark
		}
	}
	t.Fatalf("%s gave no length that is %d modulo 4", command, excess)
	return "", ""
}
