package payload

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// Save writes an entry as the files kernel, initrd and cmdline. It replaces no
// existing file until all three new ones are complete.
func (e Entry) Save(dir string) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("saving the plan: %w", err)
		}
	}()
	initrd, err := Join(e.Initrds)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, initrd.Close()) }()
	contents := map[string]io.Reader{
		"kernel":  e.Kernel.Reader(),
		"initrd":  strings.NewReader(""),
		"cmdline": strings.NewReader(e.Cmdline + "\n"),
	}
	if initrd != nil {
		contents["initrd"] = initrd.Reader()
	}

	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	drafts, err := os.MkdirTemp(dir, ".ibboot-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(drafts)) }()
	for name, content := range contents {
		if err := writeFile(filepath.Join(drafts, name), content); err != nil {
			return err
		}
	}
	for name := range contents {
		if err := os.Rename(filepath.Join(drafts, name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// writeFile lets only the owner read, since an overlay or a command line may hold
// a node's secrets.
func writeFile(path string, content io.Reader) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
