package main

import (
	"bytes"
	"context"
	"debug/elf"
	"debug/pe"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/ibboot/ibboot/internal/linux/kmod/kmodtest"
	"github.com/ibboot/ibboot/internal/version"
	"github.com/ibboot/ibboot/lab/fixture"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	must(t, err)
	return string(data)
}

// install moves into a new root with ibboot and a kernel installed in it, and
// returns the kernel, which is systemd's stub with a banner.
func install(t *testing.T) string {
	stubFile := filepath.Join("stub", stubPath, stubNames["amd64"])
	stub := read(t, fixture.Root(t, "build/"+stubFile))
	t.Chdir(t.TempDir())
	kernel := stub + "Linux version " + kmodtest.Release + " (builder)"
	kmodtest.Kernel().Write(t, "usr/lib/modules/"+kmodtest.Release)
	kmodtest.Files{
		"usr/bin/ibboot": kmodtest.ELF(elf.EM_X86_64), "usr/lib/ibboot/ibboot-rescue": kmodtest.ELF(elf.EM_X86_64),
		"usr/lib/firmware/hfi1_pcie.fw": "pcie", "boot/vmlinuz-" + kmodtest.Release: kernel, "boot/Image.gz": kernel,
		"boot/other": strings.Replace(kernel, kmodtest.Release, "6.12.0", 1), "motd": "hello", "usr/bin/" + stubFile: stub,
	}.Write(t, ".")
	return kernel
}

const parts = "-ibboot usr/bin/ibboot -modules usr/lib/modules/" + kmodtest.Release + " "

// mkibboot runs the command, and returns what it printed on each stream.
func mkibboot(t *testing.T, want int, args string) (stdout, stderr string) {
	t.Helper()
	var out, remarks strings.Builder
	if status := run(t.Context(), strings.Fields(args), &out, &remarks); status != want {
		t.Errorf("mkibboot %s: status %d, want %d\n%s%s", args, status, want, &out, &remarks)
	}
	return out.String(), remarks.String()
}

func matches(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("no `%s` in:\n%s", pattern, text)
		}
	}
}

func TestReport(t *testing.T) {
	install(t)
	report, remarks := mkibboot(t, 0, parts+"-drivers hfi1,MLX5 -add-module e1000 -set ibboot.pkey=8010 -set create-group -file motd:/etc/ -list -o image")
	const weights = ` +[\d.]+ (Ki)?B +[\d.]+ (Ki)?B  `
	matches(t, report, `^image: initramfs for Linux 6.1.0-test on amd64, [\d.]+ KiB$`,
		`^  ibboot`+weights+`usr/bin/ibboot$`, `^  shell`+weights, `^  settings`+weights+`defaults pkey=8010,create-group=$`,
		`^  modules`+weights+`drivers mlx5,hfi1; always e1000$`, `^  firmware`+weights+`/lib/firmware/hfi1_pcie.fw$`,
		`^ +5 B +/etc/motd$`, `/mlx5_ib.ko$`)
	matches(t, remarks, `^mkibboot: warning: hfi1 may need firmware .*: hfi1_sbus.fw$`)
}

func TestSwarm(t *testing.T) {
	install(t)
	_, remarks := mkibboot(t, 1, parts+"-swarm -o image")
	matches(t, remarks, "no ibboot-swarm beside")
	kmodtest.Files{"usr/bin/ibboot-swarm": kmodtest.ELF(elf.EM_X86_64)}.Write(t, ".")
	for _, option := range []string{"-swarm", "-set swarm=head"} {
		report, _ := mkibboot(t, 0, parts+option+" -o image")
		matches(t, report, `^  swarm .* /ibboot-swarm$`)
	}
	_, remarks = mkibboot(t, 2, parts+"-swarm=false -set swarm=head -o image")
	matches(t, remarks, "needs ibboot-swarm")
}

func TestHelpAndVersion(t *testing.T) {
	help, _ := mkibboot(t, 0, "-help")
	matches(t, help, `^Usage: mkibboot`, `^  -compress zstd\|xz\|gzip$`)
	if _, bare := mkibboot(t, 2, ""); bare != help {
		t.Errorf("with no arguments it printed %q", bare)
	}
	printed, _ := mkibboot(t, 0, "--version")
	matches(t, printed, "^mkibboot "+version.Release+"$")
}

func TestWrongUsage(t *testing.T) {
	t.Chdir(t.TempDir())
	for args, want := range map[string]string{
		"-drivers mlx5":                        "name the image with -o",
		"-o x -driver mlx5":                    "the nearest is -drivers",
		"-o x -shell false":                    "as in -shell=false",
		"-o x extra":                           `unexpected argument "extra"`,
		"-o x -drivers ,":                      "the list is empty",
		"-o x -file a:":                        "not SOURCE or SOURCE:PATH",
		"-o x -format floppy":                  `unknown format "floppy"`,
		"-o x -cmdline quiet":                  "only for a UEFI executable",
		"-o x.efi -cmdline a\x1b":              "one line of text",
		"-o x.efi -uki y.efi":                  "only for making an ISO",
		"-o x.iso -uki y -drivers rxe":         "-drivers cannot change the finished executable",
		"-o x -set pkye=1":                     `the nearest is "pkey"`,
		"-o x -set mtu=1":                      "option mtu: .* from 576",
		"-o x -shell=false -set on-fail=shell": "needs the rescue shell",
		"-o x -key k -shell":                   "cannot hold the rescue shell",
		"-o x -key k -https-scripts":           "needs both -key and -ca",
	} {
		_, remarks := mkibboot(t, 2, args)
		matches(t, remarks, `\Amkibboot: .*`+want+`.*\n\z`)
	}
}

func TestFailureLeavesTheEarlierImage(t *testing.T) {
	install(t)
	kmodtest.Files{"out/image": "earlier"}.Write(t, ".")
	must(t, errors.Join(os.Chmod("out/image", 0o640), os.Symlink("out/image", "link")))
	for args, want := range map[string]string{
		"-add-module absent":             `has no module "absent"`,
		"-file absent":                   "adding absent",
		"-format uki -kernel motd":       "the kernel is not a UEFI executable",
		"-format iso -kernel boot/other": "boot/other is Linux 6.12.0, but the modules are for 6.1.0-test",
		"-o out":                         "cannot write out: it is not a regular file",
		"-o absent/image":                "cannot write absent/image",
	} {
		_, remarks := mkibboot(t, 1, parts+"-o link "+args)
		matches(t, remarks, want)
	}
	if got := read(t, "out/image"); got != "earlier" {
		t.Fatalf("the image became %q", got)
	}

	// A server that is sending the earlier image goes on with that one.
	sending, err := os.Open("link")
	must(t, err)
	mkibboot(t, 0, parts+"-o link")
	sent, err := io.ReadAll(sending)
	must(t, errors.Join(err, sending.Close()))
	entries, err := os.ReadDir("out")
	must(t, err)
	info, err := entries[0].Info()
	must(t, err)
	if string(sent) != "earlier" || len(entries) != 1 || info.Mode() != 0o640 || info.Size() < 1000 {
		t.Errorf("the server sent %q; the folder holds %v, the first with mode %v and %d bytes", sent, entries, info.Mode(), info.Size())
	}
}

func TestASignalEndsAReadThatBlocks(t *testing.T) {
	install(t)
	kmodtest.Files{"out/image": "earlier"}.Write(t, ".")
	for i, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		pipe, writer := fmt.Sprint("pipe", i), make(chan *os.File, 1)
		must(t, syscall.Mkfifo(pipe, 0o600))
		go func() {
			w, err := os.OpenFile(pipe, os.O_WRONLY, 0) // which waits for mkibboot to open it
			if err = errors.Join(err, syscall.Kill(os.Getpid(), signal)); err != nil {
				t.Error(err)
			}
			writer <- w
		}()
		_, remarks := mkibboot(t, 1, parts+"-o out/image "+[]string{"-key ", "-ca ", "-format uki -kernel "}[i]+pipe)
		matches(t, remarks, signal.String())
		must(t, (<-writer).Close())
	}
	stopped, stop := context.WithCancel(t.Context())
	stop()
	if err := replace(stopped, "out/image", []byte("later")); !errors.Is(err, context.Canceled) {
		t.Errorf("an interrupted write gives %v", err)
	}
	if entries, err := os.ReadDir("out"); err != nil || len(entries) != 1 || read(t, "out/image") != "earlier" {
		t.Errorf("the directory holds %v, %v", entries, err)
	}
}

func TestTheReportHidesPasswords(t *testing.T) {
	install(t)
	report, _ := mkibboot(t, 0, parts+"-o image -set proxy=root:hunter2@head -set url=http://head/?key=hunter2")
	matches(t, report, regexp.QuoteMeta("defaults proxy=***@head,url=http://head/?key=***")+"$")
}

func TestUEFIFormats(t *testing.T) {
	kernel := install(t)
	mkibboot(t, 0, parts+"-o image")
	report, _ := mkibboot(t, 0, parts+"-o boot.EFI")
	matches(t, report, `^boot.EFI: uki `, `^  kernel .*boot/vmlinuz-6.1.0-test$`, `^  kernel arguments: .*console=ttyS0`)
	executable := read(t, "boot.EFI")
	file, err := pe.NewFile(strings.NewReader(executable))
	must(t, err)
	for name, want := range map[string]string{".initrd": read(t, "image"), ".linux": kernel, ".uname": kmodtest.Release} {
		if s := file.Section(name); s == nil || executable[s.Offset:][:s.VirtualSize] != want {
			t.Errorf("the section %s is wrong", name)
		}
	}

	mkibboot(t, 0, parts+"-kernel boot/Image.gz -o whole.iso")
	mkibboot(t, 0, "-uki boot.EFI -o wrapped.iso")
	if disc := read(t, "whole.iso"); !strings.Contains(disc, executable) || disc != read(t, "wrapped.iso") {
		t.Error("the discs do not both hold the executable")
	}
}

func TestAPanicReboots(t *testing.T) {
	for _, c := range []struct{ arch, flag, want string }{
		{"amd64", "-list", "panic=10 console=tty0 console=ttyS0,115200 console=ttyS1,115200"},
		{"arm64", "-list", "panic=10"},
		{"amd64", "-cmdline=console=ttyS1 softlockup_panic=1", "panic=10 console=ttyS1 softlockup_panic=1"},
		{"amd64", "-cmdline=quiet panic=0", "quiet panic=0"},
	} {
		j, err := parseFlags([]string{"-o", "boot.efi", c.flag})
		must(t, err)
		if got := j.kernelArgs(c.arch); got != c.want {
			t.Errorf("%s on %s gives %q, want %q", c.flag, c.arch, got, c.want)
		}
	}
}

func bzImage(version string) []byte {
	kernel := append(make([]byte, 0x300), version...)
	copy(kernel[0x202:], "HdrS")
	binary.LittleEndian.PutUint16(kernel[0x20e:], 0x100)
	return kernel
}

func TestReleaseOfBzImage(t *testing.T) {
	for version, want := range map[string]string{"6.1.0-9-amd64 (builder) #1 SMP": "6.1.0-9-amd64", "": "", "x Linux version 5 (": ""} {
		if got := releaseOf(bzImage(version)); got != want {
			t.Errorf("%q: got %q, want %q", version, got, want)
		}
	}
}

func FuzzReleaseOf(f *testing.F) {
	f.Add(bzImage("6.1 (builder)"))
	f.Fuzz(func(t *testing.T, kernel []byte) {
		if release := releaseOf(kernel); release != "" && !bytes.Contains(kernel, []byte(release+" (")) {
			t.Errorf("found the release %q", release)
		}
	})
}
