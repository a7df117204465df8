package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// resolveOutput returns the file to replace, following links. It fails now on
// what would otherwise fail only after the whole build.
func resolveOutput(name string) (string, error) {
	info, err := os.Stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if _, err := os.Stat(filepath.Dir(name)); err != nil {
			return "", fmt.Errorf("cannot write %s: %w", name, err)
		}
		return name, nil
	case err != nil:
		return "", err
	case !info.Mode().IsRegular() && name != os.DevNull:
		return "", fmt.Errorf("cannot write %s: it is not a regular file", name)
	}
	return filepath.EvalSymlinks(name)
}

// replace puts content in a file all at once, so that a server which is handing
// out the old image never sees half of the new one. Permissions are kept.
func replace(ctx context.Context, name string, content []byte) error {
	if name == os.DevNull {
		return nil
	}
	draft := filepath.Join(filepath.Dir(name), ".mkibboot-"+rand.Text())
	f, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	if old, statErr := os.Stat(name); statErr == nil {
		err = f.Chmod(old.Mode().Perm())
	}
	if err == nil {
		_, err = f.Write(content)
	}
	if err = errors.Join(err, f.Sync(), f.Close(), context.Cause(ctx)); err == nil {
		err = os.Rename(draft, name)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft))
	}
	return nil
}
