package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ibboot/ibboot/initramfs"
	"github.com/ibboot/ibboot/internal/linux/sysfs"
)

const (
	rescueName  = "ibboot-rescue"
	hostModules = "/lib/modules"
	stubPath    = "usr/lib/systemd/boot/efi"
)

var stubNames = map[string]string{"amd64": "linuxx64.efi.stub", "arm64": "linuxaa64.efi.stub"}

// first returns the first of the paths that exists, or "".
func first(paths ...string) string {
	for _, path := range paths {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// locateParts finds what the flags left out, in a build directory or as installed.
func (j *job) locateParts() error {
	if j.spec.Program == "" {
		self, err := os.Executable()
		if err != nil {
			return err
		}
		if j.spec.Program = first(filepath.Join(filepath.Dir(self), "ibboot")); j.spec.Program == "" {
			return fmt.Errorf("there is no ibboot beside %s; name it with -ibboot", self)
		}
	}
	program, err := filepath.EvalSymlinks(j.spec.Program)
	if err != nil {
		return err
	}
	dir := filepath.Dir(program)
	if j.shell {
		installed := filepath.Join(dir, "../lib/ibboot")
		if j.spec.Shell = first(filepath.Join(dir, rescueName), filepath.Join(installed, rescueName)); j.spec.Shell == "" {
			return fmt.Errorf("the rescue shell, %s, is in neither %s nor %s; run make, or use -shell=false", rescueName, dir, installed)
		}
	}
	if j.swarm || j.defaults.Swarm != "" {
		if j.spec.Swarm = first(filepath.Join(dir, "ibboot-swarm")); j.spec.Swarm == "" {
			return fmt.Errorf("there is no ibboot-swarm beside %s; run make", program)
		}
	}
	if j.spec.Root != "" {
		return nil
	}
	if j.spec.Modules = cmp.Or(j.spec.Modules, first(filepath.Join(dir, "modules"))); j.spec.Modules == "" {
		j.spec.Modules, err = hostKernel()
	}
	return err
}

// hostKernel returns the running kernel's module directory or, as in a container,
// the only one that is installed.
func hostKernel() (string, error) {
	if release := sysfs.Kernel.Text("osrelease"); release != "" && first(filepath.Join(hostModules, release)) != "" {
		return filepath.Join(hostModules, release), nil
	}
	installed, err := filepath.Glob(hostModules + "/*/kernel")
	if len(installed) != 1 {
		return "", errors.Join(err, fmt.Errorf("%s has no modules for the running kernel; name a lib/modules/RELEASE folder with -modules", hostModules))
	}
	return filepath.Dir(installed[0]), nil
}

// locateBootParts finds the kernel and the stub that go with an initramfs.
func (j *job) locateBootParts(image *initramfs.Report) error {
	if j.kernel = cmp.Or(j.kernel, image.Kernel); j.kernel == "" {
		return fmt.Errorf("the kernel is neither boot/vmlinuz-%s nor vmlinuz beside its modules; name it with -kernel", image.Release)
	}
	stub := filepath.Join("/", stubPath, stubNames[image.Arch])
	unpacked := filepath.Join(filepath.Dir(j.spec.Program), "stub", stub) // by make, which installs nothing
	if j.stub = cmp.Or(j.stub, first(unpacked, stub)); j.stub == "" {
		return fmt.Errorf("there is no %s; install systemd's EFI stub (Debian and Ubuntu: systemd-boot-efi; Rocky: systemd-boot-unsigned) or name it with -stub", stub)
	}
	return nil
}
