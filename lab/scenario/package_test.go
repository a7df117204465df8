package scenario

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/version"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// buildTools are all that make install may run: Go, make, and what even the
// smallest Rocky or Ubuntu has.
const buildTools = "go make sh sed awk cat cp dirname install mkdir mktemp mv rm sha256sum uname"

// TestInstalled installs from a fresh clone in each way, and removes the clone.
func TestInstalled(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	output := runIn(t, dir, "sh", "-ec", `
		export GIT_CONFIG_GLOBAL=/dev/null DPKG_DEB_COMPRESSOR_TYPE=none
		git init -q --bare origin
		git --git-dir=origin --work-tree="$1" add --all
		git --git-dir=origin --work-tree="$1" -c user.name=lab -c user.email=lab@localhost commit -qm 'The files under test'
		git clone -q "file://$PWD/origin" clone
		mkdir tools rpm
		for tool in $2; do ln -s "$(command -v $tool)" tools; done
		PATH=$PWD/tools make -C clone programs install PREFIX=/opt/ibboot DESTDIR="$PWD/staged root"
		cp -R "staged root" removed
		PATH=$PWD/tools make -C clone uninstall PREFIX=/opt/ibboot DESTDIR="$PWD/removed"
		make -C clone deb rpm
		dpkg-deb --extract clone/build/ibboot_*.deb deb
		cat clone/build/ibboot-*.rpm | rpm2archive - | tar -C rpm -xz
		diff -r deb rpm
		test ! -e clone/build/kernel
		rm -rf origin clone`, "sh", fixture.Root(t, ""), buildTools)
	if strings.Contains(output, "not found") {
		t.Errorf("the build missed a tool:\n%s", output)
	}
	if left := runIn(t, dir, "find", "removed", "-type", "f"); left != "" {
		t.Errorf("make uninstall left:\n%s", left)
	}

	// The Debian package holds the same files as the RPM, and so needs no boot of its own.
	f := vm.New(t)
	f.Head(vm.Servers{})
	for name, prefix := range map[string]string{"rpm": "rpm/usr", "make install": "staged root/opt/ibboot"} {
		t.Run(name, func(t *testing.T) {
			prefix := filepath.Join(dir, prefix)
			release := version.Release + " ("
			if name == "make install" { // which had no git to name the commit
				release = version.Release + "\n"
			}
			for _, program := range []string{"ibboot", "mkibboot"} {
				contains(t, runIn(t, "/", filepath.Join(prefix, "bin", program), "-version"), program+" "+release)
			}
			installedManuals(t, prefix)

			image := filepath.Join(t.TempDir(), "image")
			runIn(t, "/", slices.Concat([]string{prefix + "/bin/mkibboot"}, vm.ImageFlags(t, vm.Machine{}), []string{"-shell", "-o", image})...)
			f.For(t).Node(vm.Machine{Initrd: image}).Boots(vm.Cmdline)
		})
	}
}

// installedManuals checks the manual pages and completion against the help.
func installedManuals(t *testing.T, prefix string) {
	complete := func(words ...string) string {
		t.Helper()
		return strings.TrimSpace(runIn(t, prefix, append([]string{"bash", "-c", `
			PATH=$PWD/bin:$PATH COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
			. "share/bash-completion/completions/$1"
			_ibboot "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
			echo "${COMPREPLY[@]}"`, "bash"}, words...)...))
	}
	if got := complete("mkibboot", "-compress", "=", "z"); got != "zstd" {
		t.Errorf("-compress=z completes to %q", got)
	}
	commands := [][]string{{"mkibboot"}}
	for _, name := range strings.Fields(complete("ibboot", "")) {
		if !slices.Contains([]string{"-help", "-version", "help", "version"}, name) {
			commands = append(commands, []string{"ibboot", name})
		}
	}
	if !slices.ContainsFunc(commands, func(c []string) bool { return slices.Contains(c, "plan") }) {
		t.Errorf("ibboot's commands complete to %q", commands[1:])
	}

	for _, command := range commands {
		manual := runIn(t, prefix, "env", "LC_ALL=C", "MANWIDTH=500", "man", "--warnings", "-M", "share/man", command[0])
		contains(t, manual, strings.Join(command, " "))
		if strings.Contains(manual, "warning:") {
			t.Errorf("the manual page is not well formed:\n%s", manual)
		}
		completions := strings.Fields(complete(append(command, "-")...))
		help := runIn(t, prefix, slices.Concat([]string{"bin/" + command[0]}, command[1:], []string{"-help"})...)
		options := regexp.MustCompile(`(?m)^  (-\S+).*\n +\t(.*)`).FindAllStringSubmatch(help, -1)
		if len(options) == 0 || len(options) != len(completions) {
			t.Errorf("%s has %d options, and completes to %q", command, len(options), completions)
		}
		for _, option := range options {
			contains(t, strings.Join(strings.Fields(manual), " "), option[1]+" ", option[2])
		}
	}
	_, err := os.Stat(filepath.Join(prefix, "share/doc/ibboot/docs/deployment.md"))
	check(t, err)
}
