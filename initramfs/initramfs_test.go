package initramfs

import (
	"bytes"
	"context"
	"debug/elf"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/u-root/u-root/pkg/cpio"

	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/linux/kmod/kmodtest"
)

type files = kmodtest.Files

const moduleDir = "lib/modules/" + kmodtest.Release

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// setUp moves into a new folder with the programs, a kernel's modules and the
// other files, and returns the plainest Spec for them.
func setUp(t *testing.T, modules, other files) Spec {
	t.Chdir(t.TempDir())
	modules.Write(t, moduleDir)
	files{"ibboot": kmodtest.ELF(elf.EM_X86_64, "program"), "rescue": kmodtest.ELF(elf.EM_X86_64, "shell"), "lib/firmware/other.fw": ""}.Write(t, ".")
	other.Write(t, ".")
	return Spec{Program: "ibboot", Modules: moduleDir, Compression: "gzip"}
}

type built struct {
	*Report
	packed  []byte
	content map[string]string
	modes   map[string]uint64
}

// build makes an image and unpacks it with the compression's own program.
func build(t *testing.T, spec Spec) built {
	t.Helper()
	var packed bytes.Buffer
	report, err := Build(t.Context(), &packed, spec)
	must(t, err)
	im := built{report, packed.Bytes(), map[string]string{}, map[string]uint64{}}
	unpack := exec.Command(spec.Compression, "--decompress", "--stdout")
	unpack.Stdin = &packed
	plain, err := unpack.Output()
	must(t, err)
	must(t, cpio.ForEachRecord(cpio.Newc.Reader(bytes.NewReader(plain)), func(r cpio.Record) error {
		if dir := path.Dir(r.Name); dir != "." && im.modes[dir]&cpio.S_IFDIR == 0 {
			t.Errorf("%s comes before its folder, so the kernel would drop it", r.Name)
		}
		content, err := io.ReadAll(io.NewSectionReader(r, 0, int64(r.FileSize)))
		im.content[r.Name], im.modes[r.Name] = string(content), r.Mode
		return err
	}))
	return im
}

// below returns the names in one of the image's folders.
func (im built) below(dir string) string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(im.content)) {
		if path.Dir(name) == dir {
			names = append(names, strings.TrimSuffix(path.Base(name), ".ko"))
		}
	}
	return strings.Join(names, " ")
}

func same[V comparable](t *testing.T, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func TestEveryCompression(t *testing.T) {
	spec := setUp(t, kmodtest.Kernel(), nil)
	spec.Shell = "rescue"
	for _, spec.Compression = range []string{"zstd", "xz", "gzip"} {
		im := build(t, spec)
		same(t, "/init", im.content["init"], kmodtest.ELF(elf.EM_X86_64, "program"))
		same(t, "its mode", im.modes["init"], cpio.S_IFREG|0o755)
		same(t, "the console's mode", im.modes["dev/console"], cpio.S_IFCHR|0o600)
		same(t, "the shell", im.content["bin/"+im.content["bin/"+im.content["bin/sh"]]], kmodtest.ELF(elf.EM_X86_64, "shell"))
		same(t, "an unpacked module", im.content[moduleDir+"/mlx5_core.ko"], kmodtest.Kernel()["kernel/net/mlx5_core.ko.xz"])
		_, whole := image.Identify(bytes.NewReader(im.packed))
		_, headless := image.Identify(bytes.NewReader(im.packed[256:]))
		same(t, "recognised as ibboot's", whole, true)
		same(t, "recognised without its first part", headless, false)

		same(t, "the size", im.Size, int64(len(im.packed)))
		unexplained := im.Size
		for _, part := range im.Parts {
			unexplained -= part.Packed
			for _, file := range part.Files {
				same(t, "the size of "+file.Path, file.Size, int64(len(im.content[file.Path[1:]])))
			}
		}
		if unexplained < 0 || unexplained > 256 {
			t.Errorf("the parts' weights leave %d bytes unexplained", unexplained)
		}
	}
}

func TestKeyboardComesWithTheShell(t *testing.T) {
	kernel := kmodtest.Kernel() // with ehci_pci built in, and no uhci_hcd or ohci_pci
	maps.Copy(kernel, files{
		"kernel/usbcore.ko": kmodtest.Module(), "kernel/xhci-pci.ko": kmodtest.Module("depends=usbcore"),
		"kernel/hid.ko": kmodtest.Module(), "kernel/hid-generic.ko": kmodtest.Module("depends=hid"),
		"kernel/usbhid.ko": kmodtest.Module("depends=hid,usbcore"), "modules.builtin": "kernel/ehci-pci.ko\n",
	})
	spec := setUp(t, kernel, nil)
	spec.Drivers = []string{"none"}
	same(t, "without a shell", build(t, spec).below(moduleDir), "ib_cm ib_core ib_ipoib ib_umad modules.builtin")
	spec.Shell = "rescue"
	im := build(t, spec)
	same(t, "with one", im.below(moduleDir), "hid.ko.zst hid_generic.ko.zst ib_cm ib_core ib_ipoib ib_umad modules.builtin usbcore.ko.zst usbhid.ko.zst xhci_pci.ko.zst")
	same(t, "loaded before the adapter", im.below(kmod.AlwaysDir), "")
	same(t, "warnings", len(im.Warnings), 0)
}

func TestDrivers(t *testing.T) {
	spec := setUp(t, kmodtest.Kernel(), nil)
	for drivers, want := range map[string]string{
		"none":     "ib_cm ib_core ib_ipoib ib_umad modules.builtin",
		"MLX5":     "ib_cm ib_core ib_ipoib ib_umad mlx5_core mlx5_ib modules.builtin pci_hyperv_intf",
		"rxe mlx4": "crc32_generic.ko.zst ib_cm ib_core ib_ipoib ib_umad mlx4_core mlx4_en mlx4_ib modules.builtin rdma_rxe.ko.zst",
	} {
		spec.Drivers = strings.Fields(drivers)
		same(t, drivers, build(t, spec).below(moduleDir), want)
	}
	spec.Drivers = nil
	same(t, "the default", strings.Join(build(t, spec).Drivers, " "), "mlx5 mlx4 hfi1 rxe")
}

func TestDiskDrivers(t *testing.T) {
	kernel := kmodtest.Kernel()
	maps.Copy(kernel, files{
		"kernel/nvme.ko.xz": kmodtest.Module("depends=nvme-core,pci-hyperv-intf"), "kernel/nvme-core.ko": kmodtest.Module(),
		"kernel/loop.ko": kmodtest.Module(), "modules.builtin": "kernel/ext4.ko\n",
	})
	spec := setUp(t, kernel, nil)
	same(t, "the default", strings.Join(build(t, spec).Drivers, " "), "mlx5 mlx4 hfi1 rxe disk")
	spec.Drivers = []string{"mlx5"}
	same(t, "left out", strings.Contains(build(t, spec).below(moduleDir), "nvme"), false)
	spec.Drivers = []string{"mlx5", "Disk"}
	im := build(t, spec)
	same(t, "packed unless an adapter needs them", im.below(moduleDir),
		"ib_cm ib_core ib_ipoib ib_umad loop.ko.zst mlx5_core mlx5_ib modules.builtin nvme.ko.zst nvme_core.ko.zst pci_hyperv_intf")
	same(t, "built in", im.content[moduleDir+"/modules.builtin"], "ext4.ko\n")
	must(t, os.WriteFile("nvme.ko.zst", []byte(im.content[moduleDir+"/nvme.ko.zst"]), 0o644))
	content, err := kmod.ReadFile("nvme.ko.zst")
	must(t, err)
	same(t, "the content", string(content), kernel["kernel/nvme.ko.xz"])
}

func TestBuiltInDrivers(t *testing.T) {
	spec := setUp(t, files{
		"modules.builtin":         "kernel/ib_umad.ko\nkernel/ib_ipoib.ko\nkernel/hfi1.ko\nkernel/ext4.ko\n",
		"modules.builtin.modinfo": "hfi1.firmware=hfi1_pcie.fw\x00",
	}, files{"lib/firmware/hfi1_pcie.fw": "pcie"})
	im := build(t, spec)
	same(t, "drivers", strings.Join(im.Drivers, " "), "hfi1")
	same(t, "the list", im.content[moduleDir+"/modules.builtin"], "ib_umad.ko\nib_ipoib.ko\nhfi1.ko\n")
	same(t, "firmware", im.content["lib/firmware/hfi1_pcie.fw"], "pcie")
}

func TestAddedModules(t *testing.T) {
	spec := setUp(t, kmodtest.Kernel(), files{"own/card.ko.zst": kmodtest.Module("name=own_card", "depends=mlx4_core", "vermagic=5.0 SMP")})
	spec.Drivers, spec.AddModules = []string{"none"}, []string{"own/card.ko.zst", "E1000.ko"}
	im := build(t, spec)
	same(t, "modules", im.below(moduleDir), "e1000 ib_cm ib_core ib_ipoib ib_umad mlx4_core modules.builtin own_card")
	same(t, "loaded at boot", im.content[kmod.AlwaysDir+"/ibboot.conf"], "own_card\ne1000\n")
	same(t, "warnings", strings.Join(im.Warnings, "\n"), "own_card was built for Linux 5.0, and may not load into 6.1.0-test")
}

func TestFirmware(t *testing.T) {
	spec := setUp(t, kmodtest.Kernel(), files{
		"lib/firmware/hfi1_pcie.fw.xz": "pcie", "lib/firmware/hfi1_platform.dat": "board",
		"site/hfi1_pcie.fw": "newer", "site/updates/hfi1_sbus.fw.zst": "sbus",
	})
	im := build(t, spec)
	same(t, "files", im.below("lib/firmware"), "hfi1_pcie.fw hfi1_platform.dat")
	same(t, "unpacked", im.content["lib/firmware/hfi1_pcie.fw"], "pcie")
	if w := im.Warnings; len(w) != 1 || !strings.HasPrefix(w[0], "hfi1 may need firmware") || !strings.HasSuffix(w[0], ": hfi1_sbus.fw") {
		t.Errorf("warnings: %q", w)
	}
	spec.Firmware = "site"
	im = build(t, spec)
	same(t, "files from the named folder", im.below("lib/firmware"), "hfi1_pcie.fw hfi1_sbus.fw")
	same(t, "warnings", len(im.Warnings), 0)
}

func TestKernelConfiguration(t *testing.T) {
	spec := setUp(t, kmodtest.Kernel().Without("hfi1"), files{
		"boot/config-" + kmodtest.Release: "CONFIG_RD_GZIP=y\n# CONFIG_KEXEC_FILE is not set\nCONFIG_DEVTMPFS=y\n",
	})
	if w := build(t, spec).Warnings; len(w) != 1 || !strings.Contains(w[0], "needs CONFIG_KEXEC_FILE") {
		t.Errorf("warnings: %q", w)
	}
	spec.Compression = ""
	refused(t, spec, "does not set CONFIG_RD_ZSTD")
}

func TestAKernelWithoutKexecLoad(t *testing.T) {
	spec := setUp(t, kmodtest.Kernel().Without("hfi1"), files{
		"boot/config-" + kmodtest.Release: "CONFIG_RD_GZIP=y\nCONFIG_KEXEC_FILE=y\n# CONFIG_KEXEC is not set\nCONFIG_DEVTMPFS=y\n",
	})
	if w := build(t, spec).Warnings; len(w) != 1 || !strings.Contains(w[0], "does not set CONFIG_KEXEC, so this image has only kexec=file") {
		t.Errorf("warnings: %q", w)
	}
}

func TestFiles(t *testing.T) {
	spec := setUp(t, kmodtest.Kernel(), files{"motd": "hello", "tree/sub/run": "script"})
	must(t, errors.Join(os.Chmod("tree/sub/run", 0o700), os.Symlink("sub/run", "tree/link"), os.Symlink("motd", "alias")))
	spec.Files = []File{{"motd", "/etc/"}, {"alias", "../../top"}, {"tree", "opt/site"}}
	im := build(t, spec)
	same(t, "into a folder", im.content["etc/motd"], "hello")
	same(t, "through a link", im.content["top"], "hello")
	same(t, "a program's mode", im.modes["opt/site/sub/run"], cpio.S_IFREG|0o755)
	same(t, "a link in a folder", im.content["opt/site/link"], "sub/run")
}

func TestSameInputSameBytes(t *testing.T) {
	for _, compression := range []string{"zstd", "xz", "gzip"} {
		var images [2][]byte
		for i, mode := range []os.FileMode{0o644, 0o660} {
			spec := setUp(t, kmodtest.Kernel(), files{"tree/a": "a", "tree/b": "b"})
			spec.Compression, spec.Shell, spec.Files = compression, "rescue", []File{{"tree", "etc"}}
			date := time.Unix(int64(i)<<30, 0)
			must(t, errors.Join(os.Chmod("tree/a", mode), os.Chtimes("tree/a", date, date)))
			t.Setenv("XZ_OPT", []string{"", "--block-size=100"}[i])
			images[i] = build(t, spec).packed
		}
		same(t, compression+" images are identical", bytes.Equal(images[0], images[1]), true)
	}
}

func refused(t *testing.T, spec Spec, want string) {
	t.Helper()
	var out bytes.Buffer
	if _, err := Build(t.Context(), &out, spec); err == nil || !strings.Contains(err.Error(), want) || out.Len() > 0 {
		t.Errorf("got %d bytes and the error %v, want none and %q", out.Len(), err, want)
	}
}

func TestRefusals(t *testing.T) {
	good := setUp(t, kmodtest.Kernel(), files{"arm.ko": kmodtest.ELF(elf.EM_AARCH64), "ppc": kmodtest.ELF(elf.EM_PPC64), "text.ko": "text", "huge": ""})
	kmodtest.Kernel().Without("ib_cm").Write(t, "partial")
	must(t, errors.Join(os.Truncate("huge", 4<<30), syscall.Mkfifo("pipe", 0o600)))
	for want, spoil := range map[string]func(*Spec){
		"needs a program":                       func(s *Spec) { s.Program = "" },
		"text.ko is not a whole Linux program":  func(s *Spec) { s.Program = "text.ko" },
		"ibboot runs on amd64 and arm64":        func(s *Spec) { s.Program = "ppc" },
		"needs shared libraries":                func(s *Spec) { s.Program = "/bin/sh" },
		"is for amd64, but arm.ko is for arm64": func(s *Spec) { s.Program = "arm.ko" },
		`unknown compression "lz4"`:             func(s *Spec) { s.Compression = "lz4" },
		"the module folder: ":                   func(s *Spec) { s.Modules = "absent" },
		"did you mean ":                         func(s *Spec) { s.Modules = "lib/modules" },
		"a kernel with InfiniBand support":      func(s *Spec) { s.Modules = "lib/firmware" },
		"ib_ipoib needs ib_cm: no such module":  func(s *Spec) { s.Modules = "partial" },
		"the nearest is mthca":                  func(s *Spec) { s.Drivers = []string{"mthac"} },
		"has no ib_qib, which the qib driver":   func(s *Spec) { s.Drivers = []string{"qib"} },
		"has no loop, which the disk drivers":   func(s *Spec) { s.Drivers = []string{"disk"} },
		"cannot be listed with others":          func(s *Spec) { s.Drivers = []string{"none", "mlx5"} },
		`the nearest is "e1000"`:                func(s *Spec) { s.AddModules = []string{"e100"} },
		"text.ko: not a whole":                  func(s *Spec) { s.AddModules = []string{"./text.ko"} },
		"arm.ko is for arm64":                   func(s *Spec) { s.AddModules = []string{"./arm.ko"} },
		"the firmware folder":                   func(s *Spec) { s.Firmware = "absent" },
		"already has /init":                     func(s *Spec) { s.Files = []File{{"ppc", "init"}} },
		"already has /bin/ibboot":               func(s *Spec) { s.Files = []File{{"ppc", "bin/ibboot/x"}} },
		"site.json is reserved":                 func(s *Spec) { s.Files = []File{{"ppc", "etc/ibboot/site.json"}} },
		"must be under 4 GiB":                   func(s *Spec) { s.Files = []File{{"huge", "huge"}} },
		"is not a file, folder or link":         func(s *Spec) { s.Files = []File{{"pipe", "pipe"}} },
		"is not NAME=VALUE":                     func(s *Spec) { s.Defaults = []string{"pkey"} },
		"too large for keys or certificates":    func(s *Spec) { s.CA = []string{"huge"} },
		"needs both a CA and keys":              func(s *Spec) { s.HTTPSScripts = true },
	} {
		spec := good
		spoil(&spec)
		refused(t, spec, want)
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Build(ctx, io.Discard, good)
	same(t, "cancelled", errors.Is(err, context.Canceled), true)

	t.Setenv("PATH", filepath.Join(t.TempDir(), "empty"))
	good.Compression = "xz"
	refused(t, good, "needs the xz program")
}
