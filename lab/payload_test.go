package lab_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/lab"
	"github.com/ibboot/ibboot/lab/ibswitch"
)

// One node meets each fault in turn, and boots once the last is mended.
func TestBrokenFilesAreNotBooted(t *testing.T) {
	t.Parallel()
	f := lab.New(t)
	node := f.Node(lab.Machine{})
	head := f.Head(lab.Servers{Without: []lab.Service{lab.Nginx}})
	head.Run("mv /srv/kernel /srv/moved")
	head.Start(lab.Nginx)

	contains(t, node.Fault("fetch-failed"), lab.HeadURL+"/kernel", "404")

	head.Publish(lab.Files{"kernel": "<!DOCTYPE html>\n<html><body>Please sign in.</body></html>\n"})
	contains(t, node.Fault("not-a-kernel"), lab.HeadURL+"/kernel", "HTML")

	// The server stalls in the middle of the initrd, and then dies.
	head.Restart(lab.Nginx, "location = /initrd { limit_rate_after 1m; limit_rate 1; }")
	midway := f.Next(ibswitch.After(len(lab.Target(t))+1<<20, ibswitch.To(node.Adapter)))
	head.Run("mv /srv/moved /srv/kernel")
	node.Await("half of the initrd", midway)
	node.CatchUp()
	head.Stop(lab.Nginx)
	contains(t, node.Fault("fetch-failed"), lab.HeadURL+"/initrd")
	node.Never(`starting the kernel`)

	head.Restart(lab.Nginx, "")
	node.Boots(lab.Cmdline)
	node.Never(`the boot ended`)
}

func TestKernelFaultsAreNamed(t *testing.T) {
	t.Parallel()
	f := lab.New(t)
	kernel := lab.Target(t)
	head := f.Head(lab.Servers{Publish: lab.Files{
		"half":  kernel[:len(kernel)/2],
		"arm64": string(sample.Image()),
	}})
	head.Run("truncate -s 100M /srv/100M && truncate -s 5G /srv/5G")
	shell := f.Shell(lab.Machine{})

	// The last two cannot be undone, so the order matters.
	for _, c := range []struct {
		name, prepare, script string
		want                  []string
	}{
		{"unknown command", "", "kernel kernel\nintird initrd", []string{"bad-script: ", "fault.ipxe line 3", "intird"}},
		{"truncated kernel", "", "kernel half", []string{"not-a-kernel: ", "/half", "truncated"}},
		{"foreign kernel", "", "kernel arm64", []string{"not-a-kernel: ", "arm64"}},
		{"more than memory", "", "kernel kernel\ninitrd 100M", []string{"too-large: ", "needs 300.0 MiB", "is free"}},
		{"more than kexec", "", "kernel kernel\ninitrd 5G", []string{"too-large: ", "5.00 GiB", "4.00 GiB"}},
		{
			"lockdown", "mount -t securityfs none /sys/kernel/security && echo integrity >/sys/kernel/security/lockdown",
			"kernel kernel", []string{"kexec-refused: ", "lockdown", "not signed"},
		},
		{"kexec off", "sysctl -w kernel.kexec_load_disabled=1", "kernel kernel", []string{"kexec-refused: ", "kexec_load_disabled"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			head.For(t).Publish(lab.Files{"fault.ipxe": "#!ipxe\n" + c.script + "\nboot\n"})
			shell := shell.For(t)
			if c.prepare != "" {
				shell.Run(c.prepare)
			}
			output, status := shell.Try("ibboot boot -on-fail poweroff -url " + lab.HeadURL + "/fault.ipxe")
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
	f := lab.New(t)
	node := f.Node(lab.Machine{})

	files, marks := lab.Files{}, map[string]string{}
	script := "#!ipxe\nkernel kernel " + lab.Cmdline + "\ninitrd initrd\n"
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
			add("after-"+part, lab.Archive(t, lab.Files{"marks/after-" + part: "plain"}), "plain")
		}
	}
	files["boot.ipxe"] = script + "boot\n"
	f.Head(lab.Servers{Publish: files})

	report := node.Boots(lab.Cmdline)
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
		mark = lab.Hash(name)[:size+1]
		compress := exec.Command("sh", "-c", command)
		compress.Stdin = strings.NewReader(lab.Archive(t, lab.Files{"marks/" + name: mark}))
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
