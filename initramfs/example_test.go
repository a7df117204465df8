package initramfs_test

import (
	"bytes"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/ibboot/ibboot/initramfs"
	"github.com/ibboot/ibboot/internal/linux/kmod/kmodtest"
)

// The smallest image for ConnectX-4 and later, which boots on one partition.
func Example() {
	var image bytes.Buffer
	report, err := initramfs.Build(context.Background(), &image, initramfs.Spec{
		Program:     "build/ibboot",
		Modules:     "build/modules",
		Drivers:     []string{"mlx5"},
		Defaults:    []string{"pkey=0x8010"},
		Compression: "xz",
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, warning := range report.Warnings {
		log.Print(warning)
	}
	if err := os.WriteFile("ibboot.img", image.Bytes(), 0o644); err != nil {
		log.Fatal(err)
	}
}

// What an image would hold for a kernel that has its drivers built in.
func ExampleBuild() {
	program, modules, remove := standIns("ib_umad.ko ib_ipoib.ko mlx5_core.ko mlx5_ib.ko")
	defer remove()

	spec := initramfs.Spec{Program: program, Modules: modules, Defaults: []string{"on-fail=reboot"}}
	report, err := initramfs.Build(context.Background(), io.Discard, spec)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("Linux", report.Release, "with", report.Drivers)
	for _, part := range report.Parts {
		for _, file := range part.Files {
			fmt.Println(part.Name, file.Path)
		}
	}
	// Output:
	// Linux 6.12.0 with [mlx5]
	// settings /etc/ibboot/site.json
	// ibboot /init
	// modules /lib/modules/6.12.0/modules.builtin
}

// standIns makes a program and a module folder for an example to read.
func standIns(builtin string) (program, modules string, remove func()) {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	dir, err := os.MkdirTemp("", "example")
	check(err)
	program, modules = filepath.Join(dir, "ibboot"), filepath.Join(dir, "lib/modules/6.12.0")
	check(errors.Join(
		os.WriteFile(program, []byte(kmodtest.ELF(elf.EM_X86_64)), 0o755),
		os.MkdirAll(modules, 0o755),
		os.WriteFile(filepath.Join(modules, "modules.builtin"), []byte(builtin), 0o644),
	))
	return program, modules, func() { check(os.RemoveAll(dir)) }
}
