package vm

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/ibboot/ibboot/internal/unpack"
	"github.com/ibboot/ibboot/lab/fabric/connectx"
	"github.com/ibboot/ibboot/lab/fixture"
)

// FastBoot holds kernel arguments that spare an emulated Debian kernel work of
// no use to the lab. Every guest that the lab gives a kernel starts with them.
const FastBoot = "console=ttyS0 quiet panic=-1 no_timer_check mitigations=off cryptomgr.notests " +
	"rodata=off noreplace-smp init_on_alloc=0 initcall_blacklist=" +
	"btf_module_init,cubictcp_register,init_blk_tracer,tracer_init_tracefs,trace_eval_init," +
	"init_kprobe_trace,init_kprobes,slab_sysfs_init,crypto_kdf108_init"

// Kernel is Debian's kernel package, unpacked.
type Kernel struct {
	Release string
	Image   string // the path of its bzImage
	Config  string // the path of its configuration
	Modules string // the path of lib/modules/RELEASE
}

// Debian returns the kernel that make unpacked into build/kernel.
func Debian(t T) Kernel {
	t.Helper()
	return fixture.Must(t, debian)
}

// OldDebian returns Debian 12's Linux 6.1, which make test-all unpacks.
func OldDebian(t T) Kernel {
	t.Helper()
	return fixture.Must(t, func() (Kernel, error) { return unpackedKernel("build/kernel-6.1") })
}

var debian = sync.OnceValues(func() (Kernel, error) { return unpackedKernel("build/kernel") })

func unpackedKernel(target string) (k Kernel, err error) {
	if k.Image, err = made(target, "boot/vmlinuz-*"); err != nil {
		return k, err
	}
	k.Release = strings.TrimPrefix(filepath.Base(k.Image), "vmlinuz-")
	k.Config = filepath.Join(filepath.Dir(k.Image), "config-"+k.Release)
	k.Modules, err = made(target, "lib/modules/*", "usr/lib/modules/*")
	return k, err
}

// made returns the one file in a target of make that any of the patterns matches.
func made(target string, patterns ...string) (string, error) {
	dir, err := fixture.Checkout()
	if err != nil {
		return "", err
	}
	var found []string
	for _, pattern := range patterns {
		matches, err := filepath.Glob(filepath.Join(dir, target, pattern))
		if err != nil {
			return "", err
		}
		found = append(found, matches...)
	}
	if len(found) != 1 {
		return "", fmt.Errorf("%s holds %d of %s, not one: run make %[1]s", target, len(found), patterns[0])
	}
	return found[0], nil
}

// vmlinux is Debian's kernel unpacked, which QEMU enters by PVH. That saves
// every guest an emulated decompression.
var vmlinux = sync.OnceValues(func() (string, error) {
	k, err := debian()
	if err != nil {
		return "", err
	}
	return cachedFrom("vmlinux", []string{k.Image}, func(output string) error {
		image, err := os.ReadFile(k.Image)
		if err != nil {
			return err
		}
		const setupSectors, payloadOffset = 0x1f1, 0x248
		payload := image[(int(image[setupSectors])+1)*512+int(binary.LittleEndian.Uint32(image[payloadOffset:])):]
		format, _ := unpack.ByMagic(payload)
		unpacked, err := io.ReadAll(format.Reader(bytes.NewReader(payload)))
		if err != nil {
			return fmt.Errorf("unpacking %s: %w", k.Image, err)
		}
		return os.WriteFile(output, unpacked, 0o644)
	})
})

// mlx5Layouts are those of Debian's kernel. They serve for any other kernel
// too, since they describe the firmware.
var mlx5Layouts = sync.OnceValues(func() (*connectx.Layouts, error) {
	dir, err := made("build/headers", "usr/src/*-common/include/linux/mlx5")
	if err != nil {
		return nil, err
	}
	return connectx.ReadLayouts(dir)
})

// Adapter returns the path of ibsoft.ko, built for Debian's kernel.
func Adapter(t T) string {
	t.Helper()
	return fixture.Must(t, adapter)
}

var adapter = sync.OnceValues(func() (string, error) {
	k, err := debian()
	if err != nil {
		return "", err
	}
	dir, err := fixture.Checkout()
	if err != nil {
		return "", err
	}
	common, err := made("build/headers", "usr/src/*-common")
	if err != nil {
		return "", err
	}
	dir = filepath.Join(dir, "lab/fabric/adapter")
	sources, err := filepath.Glob(dir + "/*.[ch]")
	if err != nil {
		return "", err
	}
	sources = append(sources, dir+"/Kbuild")
	built, err := cachedFrom("adapter", append([]string{k.Image}, sources...), func(output string) error {
		scratch := filepath.Dir(output)
		if _, err := fixture.Exec("", "cp", append(sources, scratch)...); err != nil {
			return err
		}
		// The headers' own Makefile looks for the common one in /usr/src. BTF would need pahole.
		if _, err := fixture.Exec(strings.TrimSuffix(common, "-common")+"-amd64", "make", "-j2", "-f", common+"/Makefile",
			"M="+scratch, "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules"); err != nil {
			return err
		}
		if err := os.Mkdir(output, 0o755); err != nil {
			return err
		}
		_, err := fixture.Exec(scratch, "strip", "--strip-debug", "-o", output+"/ibsoft.ko", "ibsoft.ko")
		return err
	})
	return filepath.Join(built, "ibsoft.ko"), err
})
