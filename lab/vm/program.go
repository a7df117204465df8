package vm

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

var root = sync.OnceValues(func() (string, error) {
	mod, err := host("", "go", "env", "GOMOD")
	return filepath.Dir(mod), err
})

// Root returns the path of a file in the checkout.
func Root(t T, name string) string {
	t.Helper()
	return filepath.Join(must(t, root), name)
}

// Program builds a Go command, such as "./cmd/ibboot", as a static program for
// the guests and returns its path. All such programs lie in one folder.
func Program(t T, pkg string) string {
	t.Helper()
	return ProgramFor(t, "amd64", pkg)
}

var programs sync.Map

// ProgramFor is Program for another GOARCH.
func ProgramFor(t T, arch, pkg string) string {
	t.Helper()
	dir := Root(t, "")
	path := filepath.Join(dir, "build/lab", arch, filepath.Base(pkg))
	args := []string{"build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", path}
	if strings.HasPrefix(pkg, "./cmd/") { // a shipped program is built as the Makefile builds it
		args = append(args, strings.Fields(ReadFile(t, Root(t, "cmd/packaging/build-flags")))...)
	}
	build, _ := programs.LoadOrStore(path, sync.OnceValue(func() error {
		return locked(path, func() error {
			cmd := exec.Command("go", append(args, pkg)...)
			cmd.Dir = dir
			cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOARCH="+arch)
			if out, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("building %s: %w\n%s", pkg, err, out)
			}
			return nil
		})
	}))
	check(t, build.(func() error)())
	return path
}
