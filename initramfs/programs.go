package initramfs

import (
	"bytes"
	"debug/elf"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/u-root/u-root/pkg/cpio"
)

// rescueCommands are in the busybox, which the Makefile builds from this list.
//
//go:embed rescue.txt
var rescueCommands string

var architectures = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}

// checkArch requires each program and module to have the architecture of the first.
func (b *builder) checkArch(name string, content []byte) error {
	file, err := elf.NewFile(bytes.NewReader(content))
	if err != nil {
		return fmt.Errorf("%s is not a whole Linux program or module: %w", name, err)
	}
	arch := architectures[file.Machine]
	switch {
	case arch == "":
		return fmt.Errorf("%s is for %v; ibboot runs on amd64 and arm64", name, file.Machine)
	case b.report.Arch != "" && arch != b.report.Arch:
		return fmt.Errorf("%s is for %s, but %s is for %s", name, arch, b.Program, b.report.Arch)
	case slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }):
		return fmt.Errorf("%s needs shared libraries, and an image has none; build it with CGO_ENABLED=0", name)
	}
	b.report.Arch = arch
	return nil
}

func (b *builder) addExecutable(source, name string) error {
	content, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	if err := b.checkArch(source, content); err != nil {
		return err
	}
	return b.file(name, content, 0o755)
}

func (b *builder) addProgram() error {
	b.begin("ibboot").linked = true
	return errors.Join(
		b.mkdir("proc"), b.mkdir("sys"), b.mkdir("run"), b.mkdir("etc"),
		b.add(cpio.Directory("tmp", 0o1777)),
		// Both are opened before anything can mount /dev.
		b.add(cpio.CharDev("dev/console", 0o600, 5, 1)),
		b.add(cpio.CharDev("dev/null", 0o666, 1, 3)),
		b.link("bin/ibboot", "../init"),
		b.addExecutable(b.Program, "init"),
	)
}

// addSwarm puts the engine beside ibboot, which is /init.
func (b *builder) addSwarm() error {
	if b.Swarm == "" {
		return nil
	}
	b.begin("swarm").linked = true
	return b.addExecutable(b.Swarm, "ibboot-swarm")
}

func (b *builder) addShell() error {
	if b.Shell == "" {
		return nil
	}
	if len(b.Keys) > 0 {
		return errors.New("an image with keys cannot hold a rescue shell, which could boot anything")
	}
	b.begin("shell").linked = true
	errs := []error{b.addExecutable(b.Shell, "bin/bb"), b.link("bin/sh", "gosh")}
	for _, command := range strings.Fields(rescueCommands) {
		errs = append(errs, b.link("bin/"+command, "bb"))
	}
	return errors.Join(errs...)
}
