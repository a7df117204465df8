package vm

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// cached returns the path of an artefact in the user's cache, calling build to
// write it first unless one was already made from the same inputs. Build may
// use the folder of its output as scratch space.
func cached(name string, inputs []string, build func(output string) error) (string, error) {
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "ibboot-lab", name+"-"+Hash(fmt.Sprintf("%q", inputs))[:24])
	return path, locked(path, func() error {
		if _, err := os.Stat(path); err == nil {
			return nil
		}
		scratch := path + ".tmp"
		if err := errors.Join(os.RemoveAll(scratch), os.Mkdir(scratch, 0o755)); err != nil {
			return err
		}
		output := filepath.Join(scratch, "output")
		err := build(output)
		if err == nil {
			err = os.Rename(output, path)
		}
		return errors.Join(err, os.RemoveAll(scratch))
	})
}

// locked calls do while no other goroutine or process does so for path.
func locked(path string, do func() error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	lock, err := os.Create(path + ".lock")
	if err != nil {
		return err
	}
	if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err == nil {
		err = do()
	}
	return errors.Join(err, lock.Close())
}

// hashFiles returns a digest of each file's content.
func hashFiles(paths ...string) ([]string, error) {
	var sums []string
	for _, path := range paths {
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		h := sha256.New()
		_, err = io.Copy(h, f)
		if err = errors.Join(err, f.Close()); err != nil {
			return nil, err
		}
		sums = append(sums, fmt.Sprintf("%x", h.Sum(nil)))
	}
	return sums, nil
}

// cachedFrom is cached for an artefact whose inputs are files.
func cachedFrom(name string, files []string, build func(output string) error) (string, error) {
	sums, err := hashFiles(files...)
	if err != nil {
		return "", err
	}
	return cached(name, sums, build)
}

// host runs a program of the host in dir and returns its output.
func host(dir, program string, args ...string) (string, error) {
	path, err := lookPath(program)
	if err != nil {
		return "", err
	}
	var stderr strings.Builder
	cmd := exec.Command(path, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	// A build started under "make test" is not part of that make.
	cmd.Env = append(cmd.Environ(), "MAKEFLAGS=", "MAKELEVEL=")
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

// lookPath also finds programs that only root has on its PATH.
func lookPath(program string) (string, error) {
	for _, dir := range []string{"", "/usr/sbin/", "/sbin/"} {
		if path, err := exec.LookPath(dir + program); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed: run make lab-ready", program)
}

// must returns what get does, or ends the scenario.
func must[V any](t T, get func() (V, error)) V {
	t.Helper()
	v, err := get()
	check(t, err)
	return v
}

func check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("lab: %v", err)
	}
}
