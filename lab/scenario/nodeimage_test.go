//go:build slow

package scenario

import (
	"path/filepath"
	"regexp"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// nodeImage starts a script that lays out Linux 6.1 as another distribution
// would. The in-box mlx5 is damaged, so that only the vendor's copy can boot.
const nodeImage = `
	modules=$1 kernel=$2 release=$3 dir=usr/lib/modules/$3
	mkdir -p $dir/kernel boot etc/modprobe.d etc/depmod.d vendor
	ln -s usr/lib lib
	for name in ib_core ib_cm ib_umad ib_uverbs ib_ipoib mlxfw psample pci-hyperv-intf; do
		find "$modules/" -name $name.ko -exec cp -t $dir/kernel {} +
	done
	find "$modules/" -name 'mlx5_*.ko' -exec cp -t vendor {} +
	echo damaged | tee $dir/kernel/mlx5_core.ko >$dir/kernel/mlx5_ib.ko
	echo options ib_ipoib recv_queue_size=512 send_queue_size=256 >etc/modprobe.d/ib_ipoib.conf
`

const rockyLayout = `
	cp "$kernel" $dir/vmlinuz
	xz -0 --check=crc32 $dir/kernel/*.ko vendor/*
	mkdir -p $dir/weak-updates/vendor lib/modules/older/extra
	mv vendor lib/modules/older/extra
	echo search updates extra built-in weak-updates >etc/depmod.d/dist.conf
	for name in mlx5_core mlx5_ib; do
		ln -s /lib/modules/older/extra/vendor/$name.ko.xz $dir/weak-updates/vendor
		echo "override $name * weak-updates/vendor" >>etc/depmod.d/vendor.conf
	done
`

const ubuntuLayout = `
	cp "$kernel" boot/vmlinuz-$release
	zstd -q --rm $dir/kernel/*.ko vendor/*
	mkdir $dir/updates
	mv vendor $dir/updates/dkms
	echo search updates ubuntu built-in >etc/depmod.d/ubuntu.conf
`

func TestImageFromNodeImage(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	f.Head(vm.Servers{Publish: vm.Files{"inspect.ipxe": inspectionScript}})
	for _, c := range []struct{ name, layout, vendor string }{
		{"Rocky", rockyLayout, "weak-updates"},
		{"Ubuntu", ubuntuLayout, "updates"},
	} {
		t.Run(c.name, func(t *testing.T) {
			root, image, debian := t.TempDir(), filepath.Join(t.TempDir(), "image"), vm.OldDebian(t)
			runIn(t, root, "sh", "-ec", nodeImage+c.layout, "sh", debian.Modules, debian.Image, debian.Release)
			report := runIn(t, "/", fixture.Program(t, "./cmd/mkibboot"), "-ibboot", fixture.Program(t, "./cmd/ibboot"),
				"-root", root, "-shell=false", "-set", "ib_ipoib.recv_queue_size=1024", "-o", image)
			t.Log(report)
			contains(t, report, "vendor drivers in "+c.vendor+": mlx5_core, mlx5_ib\n", "in-box drivers: ib_ipoib, ib_umad\n")
			kernel := regexp.MustCompile(`kernel: (/.*)`).FindStringSubmatch(report)
			if kernel == nil {
				t.Fatal("the report names no kernel")
			}

			node := f.For(t).Node(vm.Machine{
				ConnectX: &vm.ConnectX{}, Kernel: kernel[1], Initrd: image, Args: "nokaslr ibboot.url=" + inspectionURL,
				Files: inspection(t, `cd /sys/module/ib_ipoib/parameters; echo found: $(busybox cat recv_queue_size send_queue_size)`),
			})
			contains(t, inspect(node), "1024 256")
			node.Boots(vm.Cmdline)
		})
	}
}
