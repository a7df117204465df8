package main

import (
	"os"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/linux/kmod/kmodtest"
)

const (
	nodeModules   = "node/usr/lib/modules/" + kmodtest.Release
	vendorModules = "/lib/modules/6.1.0-older/extra/ofa/"
	fromRoot      = "-ibboot usr/bin/ibboot -shell=false -root node "
)

// installNode adds a node image in Rocky's layout. Its mlx5 driver is a vendor's,
// built for a kernel that has since been removed.
func installNode(t *testing.T) {
	kernel := install(t)
	kmodtest.Kernel().Write(t, nodeModules)
	older := "vermagic=6.1.0-older SMP"
	kmodtest.Files{
		nodeModules + "/vmlinuz":                     kernel,
		nodeModules + "/kernel/ib_ipoib.ko.zst":      kmodtest.Module("parmtype=recv_queue_size:int", "parm=send_queue_size:Descriptors"),
		nodeModules + "/modules.builtin":             "kernel/fs/efivarfs.ko\n",
		"node/usr" + vendorModules + "mlx5_core.ko":  kmodtest.Module(older, "version=24.10", "depends=mlx_compat"),
		"node/usr" + vendorModules + "mlx5_ib.ko.xz": kmodtest.Module(older, "depends=mlx5_core"),
		"node/usr" + vendorModules + "mlx_compat.ko": kmodtest.Module(older),
		"node/usr/lib/firmware/intel/sbus.fw.xz":     "the node's",
		"node/etc/modprobe.d/ib.conf":                "options ib_ipoib recv_queue_size=256 send_queue_size=128\noptions nouveau modeset=0\n",
	}.Write(t, ".")
	kmodtest.Links{"node/lib": "/usr/lib", "node/usr/lib/firmware/hfi1_sbus.fw.xz": "/lib/firmware/intel/sbus.fw.xz"}.Write(t, ".")
	for _, name := range []string{"mlx5_core.ko", "mlx5_ib.ko.xz", "mlx_compat.ko"} {
		kmodtest.Links{"weak-updates/ofa/" + name: vendorModules + name}.Write(t, nodeModules)
	}
}

func TestRoot(t *testing.T) {
	installNode(t)
	report, remarks := mkibboot(t, 0, fromRoot+"-drivers mlx5,hfi1 -set IB-IPoIB.recv_queue_size=1024 -list -o image")
	matches(t, report, `^image: initramfs for Linux 6.1.0-test `, `^  kernel: /.*/`+nodeModules+`/vmlinuz$`,
		`^  vendor drivers in weak-updates: mlx5_core 24.10, mlx5_ib, mlx_compat$`, `^  in-box drivers: hfi1, ib_ipoib, ib_umad$`,
		`^ +10 B +/lib/firmware/hfi1_sbus.fw$`, `/etc/modprobe.d/ibboot.conf$`,
		`^  module parameters: ib_ipoib.recv_queue_size=256 ib_ipoib.send_queue_size=128 ib_ipoib.recv_queue_size=1024$`)
	matches(t, remarks, `\Amkibboot: warning: hfi1 may need firmware that is not in .*/node/usr/lib/firmware: hfi1_pcie.fw\n\z`)
	// Parameters need no site.json, and so no new version of it.
	if strings.Contains(report, "site.json") {
		t.Errorf("the image has settings:\n%s", report)
	}
	report, _ = mkibboot(t, 0, fromRoot+"-firmware usr/lib/firmware -o image.efi")
	matches(t, report, `^  kernel .*`+nodeModules+`/vmlinuz$`, `^  firmware .*/hfi1_pcie.fw$`)
}

func TestRootWarnings(t *testing.T) {
	for want, change := range map[string]kmodtest.Files{
		`modules.dep or depmod.d prefers to these: weak-updates/ofa/mlx5_core.ko$`: {nodeModules + "/modules.dep": "kernel/net/mlx5_core.ko.xz:\n"},
		`in-box modules need a vendor's, .*: mlx5_ib$`:                             {nodeModules + "/modules.dep": "kernel/mlx5_ib.ko:\n"},
		`a.conf:2: ignoring "install ib_ipoib"`:                                    {"node/etc/modprobe.d/a.conf": "install other true\ninstall ib_ipoib true\n"},
		`a.conf:1: ignoring the line, .*"option" is no command`:                    {"node/etc/modprobe.d/a.conf": "option ib_ipoib a=1\n"},
		`a.conf:1: ignoring the line: .*U\+00A0`:                                   {"node/etc/modprobe.d/a.conf": "options ib_ipoib\u00a0a=1\n"},
		`a.conf:1: .*efivarfs is built into the kernel`:                            {"node/etc/modprobe.d/a.conf": "options efivarfs a=1\n"},
		`lists no parameter "recv_queue"; the nearest is recv_queue_size`:          {"node/etc/modprobe.d/a.conf": "options ib_ipoib recv_queue=1\n"},
		`needs CONFIG_KEXEC_FILE, which .*/node/boot/config-`:                      {"node/boot/config-" + kmodtest.Release: "CONFIG_DEVTMPFS=y\nCONFIG_RD_ZSTD=y\n"},
	} {
		t.Run(want, func(t *testing.T) {
			installNode(t)
			change.Write(t, ".")
			_, remarks := mkibboot(t, 0, fromRoot+"-drivers mlx5 -o image")
			matches(t, remarks, want)
		})
	}
}

func TestAbsoluteLinksNeedTheRoot(t *testing.T) {
	installNode(t)
	_, remarks := mkibboot(t, 0, "-ibboot usr/bin/ibboot -drivers mlx5 -o image -modules "+nodeModules)
	matches(t, remarks, `took in-box modules .* use -root: weak-updates/ofa/mlx5_core.ko, `)
}

func TestRootWithSeveralKernels(t *testing.T) {
	installNode(t)
	kmodtest.Files{"node/usr/lib/modules/6.2.0/kernel/ib_core.ko": kmodtest.Module(), "node/usr/lib/modules/6.0.0/modules.dep": ""}.Write(t, ".")
	_, remarks := mkibboot(t, 1, fromRoot+"-o image")
	matches(t, remarks, `has several kernels; choose one with -release: 6.1.0-test, 6.2.0$`)
	report, _ := mkibboot(t, 0, fromRoot+"-o image -release "+kmodtest.Release)
	matches(t, report, `for Linux 6.1.0-test `)
}

func TestRootAndParameterErrors(t *testing.T) {
	installNode(t)
	must(t, os.MkdirAll("chroot/rootfs/lib/modules", 0o755))
	for _, c := range []struct {
		status     int
		args, want string
	}{
		{2, "-modules x", "-root and -modules both"},
		{2, "-root=", "-root needs a directory"},
		{2, `-set ib_ipoib.a=b"c`, "holds a quote"},
		{1, "-root absent", "the node image: .*absent: no such file"},
		{1, "-root motd", "motd is not a directory"},
		{1, "-root chroot", "has no lib/modules; did you mean /.*/chroot/rootfs"},
		{1, "-root chroot/rootfs", "has no kernel in lib/modules"},
		{1, "-release 6.1.0-older", "has no Linux 6.1.0-older, only 6.1.0-test$"},
		{1, "-release ../modules/6.1.0-test", "has no Linux"},
		{1, "-set ipoib.a=1", "no module ipoib; the nearest is ib_ipoib"},
		{1, "-set efivarfs.a=1", "built into the kernel, so give this as a kernel argument"},
	} {
		_, remarks := mkibboot(t, c.status, fromRoot+"-o image "+c.args)
		matches(t, remarks, c.want)
	}
	_, remarks := mkibboot(t, 2, "-release 6.1 -o image")
	matches(t, remarks, "the node image that -root names")
}
