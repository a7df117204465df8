package vm

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/ibboot/ibboot/lab/fixture"
)

// A RunningNode describes a Debian node that has ibboot installed, for scenarios
// about a node in service.
type RunningNode struct {
	// Name tells one image from another. The node prints it in its Up line.
	Name string
	// Start holds shell commands for each start, once the head is in reach.
	Start string
	// Modules, Programs and Files are as in Machine. The files lie under /lab.
	Modules, Programs []string
	Files             Files
}

// RunningArgs are the kernel arguments of a RunningNode, beside its root's.
const RunningArgs = FastBoot + " nokaslr rd.live.overlay.overlayfs=1 systemd.wants=NetworkManager.service " +
	"systemd.run=/lab/start systemd.run_success_action=none systemd.run_failure_action=none " +
	"systemd.unit=multi-user.target systemd.wants=kernel-command-line.service"

// Up matches the line that a RunningNode prints when it is usable: with its Name,
// the address from which it has reached the head, and its kernel's lab.boot=.
const Up = `lab: up with image (\S+) at (\S+), boot (\S*)`

const runningStart = `#!/bin/sh
set -e
cp -rsn /lab/usr /
for module in /lab/modules/*; do [ ! -e $module ] || insmod $module 2>/dev/null || true; done
address=$(curl -sS --retry 120 --retry-all-errors --retry-delay 1 -o /dev/null -w '%%{local_ip}' %s/up 2>/dev/null)
%s
echo "lab: up with image %s at $address, boot $(sed -n 's/.*lab.boot=\([^ ]*\).*/\1/p' /proc/cmdline)" >/dev/console
`

// Image returns the node's root image, which the initrd Live mounts.
func (n RunningNode) Image(t T) string {
	t.Helper()
	files := Files{"start": fmt.Sprintf(runningStart, HeadURL, n.Start, n.Name)}
	for name, content := range hostPrograms(t, append([]string{fixture.Program(t, "./cmd/ibboot")}, n.Programs...)) {
		files[filepath.Join("usr", strings.TrimPrefix(strings.TrimPrefix(name, "/"), "usr/"))] = content
	}
	modules, err := Debian(t).withDependencies(n.Modules...)
	fixture.Check(t, err)
	for i, module := range modules {
		files[fmt.Sprintf("modules/%02d-%s", i, filepath.Base(module))] = fixture.ReadFile(t, module)
	}
	maps.Copy(files, n.Files)

	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, "added/lab", name)
		fixture.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		fixture.Check(t, os.WriteFile(path, []byte(content), 0o755))
	}
	image := fixture.TempFile(t, DistroInitrd(t, NodeImage))
	_, err = fixture.Exec(dir, "mksquashfs", "added", image, "-quiet", "-no-progress", "-no-recovery", "-all-root") // it appends
	fixture.Check(t, err)
	return fixture.ReadFile(t, image)
}

// SlurmRoot returns a squashfs that holds Debian's Slurm and MUNGE.
func SlurmRoot(t T) string {
	t.Helper()
	script := fixture.Root(t, "lab/setup/slurm-root")
	path, err := cachedFrom("slurm", []string{script, fixture.Root(t, "lab/setup/unpack-root")}, func(output string) error {
		_, err := fixture.Exec("", script, output)
		return err
	})
	fixture.Check(t, err)
	return fixture.ReadFile(t, path)
}
