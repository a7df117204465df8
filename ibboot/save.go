package ibboot

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/ibboot/ibboot/internal/payload"
)

// save writes an entry as three files. None of an earlier three is replaced
// until all of the new ones are complete.
func save(dir string, entry payload.Entry) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("saving the plan: %w", err)
		}
	}()
	initrd, err := payload.Join(entry.Initrds)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, initrd.Close()) }()
	contents := map[string]io.Reader{
		"kernel":  entry.Kernel.Reader(),
		"initrd":  strings.NewReader(""),
		"cmdline": strings.NewReader(entry.Cmdline + "\n"),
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

func writeFile(path string, content io.Reader) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
