package vm

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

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
	Modules string // the path of lib/modules/RELEASE
}

// Debian returns the kernel that make unpacked into build/kernel.
func Debian(t T) Kernel {
	t.Helper()
	return fixture.Must(t, debian)
}

var debian = sync.OnceValues(func() (Kernel, error) {
	dir, err := fixture.Checkout()
	if err != nil {
		return Kernel{}, err
	}
	dir = filepath.Join(dir, "build/kernel")
	images, err := filepath.Glob(dir + "/boot/vmlinuz-*")
	if err != nil {
		return Kernel{}, err
	}
	if len(images) != 1 {
		return Kernel{}, fmt.Errorf("%s holds %d kernels, not one: run make lab-ready", dir, len(images))
	}
	release := strings.TrimPrefix(filepath.Base(images[0]), "vmlinuz-")
	return Kernel{release, images[0], filepath.Join(dir, "lib/modules", release)}, nil
})

// vmlinux is Debian's kernel unpacked, which QEMU enters by PVH. That saves
// every guest the seconds of an emulated xz.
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
		start := (int(image[setupSectors])+1)*512 + int(binary.LittleEndian.Uint32(image[payloadOffset:]))
		xz := exec.Command("xz", "--decompress", "--single-stream")
		xz.Stdin = bytes.NewReader(image[start:])
		unpacked, err := xz.Output()
		if err != nil {
			return fmt.Errorf("unpacking %s with xz: %w", k.Image, err)
		}
		return os.WriteFile(output, unpacked, 0o644)
	})
})

// mlx5Layouts are those of Debian's kernel. They serve for any other kernel
// too, since they describe the firmware.
var mlx5Layouts = sync.OnceValues(func() (*connectx.Layouts, error) {
	k, err := debian()
	if err != nil {
		return nil, err
	}
	common := k.Release[:strings.LastIndex(k.Release, "-")] + "-common"
	layouts, err := connectx.ReadLayouts(filepath.Join("/usr/src", "linux-headers-"+common, "include/linux/mlx5"))
	if err != nil {
		return nil, fmt.Errorf("%w: run make lab-ready", err)
	}
	return layouts, nil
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
		if _, err := fixture.Exec("", "make", "-j2", "-C", "/usr/src/linux-headers-"+k.Release, "M="+scratch, "modules"); err != nil {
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

// withDependencies returns the files of the named modules and of all that they
// need, in an order in which they can be loaded.
func (k Kernel) withDependencies(names ...string) ([]string, error) {
	order, err := os.ReadFile(k.Modules + "/modules.order")
	if err != nil {
		return nil, err
	}
	canonical := strings.NewReplacer("-", "_", ".ko", "").Replace
	index := map[string]string{}
	for _, path := range strings.Fields(string(order)) {
		index[canonical(filepath.Base(path))] = filepath.Join(k.Modules, path)
	}
	var files []string
	var add func(name string) error
	add = func(name string) error {
		file, ok := index[canonical(name)]
		if !ok {
			return fmt.Errorf("kernel %s has no module %s", k.Release, name)
		}
		if slices.Contains(files, file) {
			return nil
		}
		needs, err := dependencies(file)
		for _, need := range needs {
			err = errors.Join(err, add(need))
		}
		files = append(files, file)
		return err
	}
	for _, name := range names {
		if err := add(name); err != nil {
			return nil, err
		}
	}
	return files, nil
}

var dependsField = regexp.MustCompile(`depends=([\w,-]*)\x00`)

// dependencies returns the names of the modules that a module needs.
func dependencies(file string) ([]string, error) {
	module, err := elf.Open(file)
	if err != nil {
		return nil, err
	}
	info, err := module.Section(".modinfo").Data()
	var names []string
	if match := dependsField.FindSubmatch(info); match != nil {
		names = strings.Fields(strings.ReplaceAll(string(match[1]), ",", " "))
	}
	return names, errors.Join(err, module.Close())
}
