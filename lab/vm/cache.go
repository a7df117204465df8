package vm

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/ibboot/ibboot/lab/fixture"
)

// cached returns the path of an artefact in the user's cache, calling build to
// write it first unless one was already made from the same inputs. Build may
// use the folder of its output as scratch space.
func cached(name string, inputs []string, build func(output string) error) (string, error) {
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "ibboot-lab", name+"-"+fixture.Hash(fmt.Sprintf("%q", inputs))[:24])
	return path, fixture.Locked(path, func() error {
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
