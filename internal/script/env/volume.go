package env

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"path"
	"syscall"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/payload"
)

// This file reads a volume's files. A missing one gives fetch.ErrNotFound, as on a
// server. After any other error, it is not known what a boot loader would have read.

// DiskScheme is that of the URL of a volume's file.
const DiskScheme = "disk"

// URL names a file, as in disk://sda1/vmlinuz.
func (v *Volume) URL(name string) *url.URL {
	return &url.URL{Scheme: DiskScheme, Host: v.Name, Path: path.Clean("/" + name)}
}

func onVolume[T any](ctx context.Context, v *Volume, name string, do func(fs.FS, string) (T, error)) (result T, err error) {
	files, err := v.Open(ctx)
	if err != nil {
		return result, fmt.Errorf("%s: %w", v.Name, err)
	}
	result, err = do(files, path.Clean("."+v.URL(name).Path))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		err = fetch.ErrNotFound
	} else if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", v.URL(name), err)
	}
	return result, err
}

// Stat describes a file, or returns nil if it is missing.
func (v *Volume) Stat(ctx context.Context, name string) (fs.FileInfo, error) {
	info, err := onVolume(ctx, v, name, fs.Stat)
	if errors.Is(err, fetch.ErrNotFound) {
		return nil, nil //nolint:nilnil // most callers ask only whether the file is there
	}
	return info, err
}

// List returns the names in a folder, in order, and whether the folder is there.
func (v *Volume) List(ctx context.Context, folder string) (names []string, found bool, err error) {
	entries, err := onVolume(ctx, v, folder, fs.ReadDir)
	if errors.Is(err, fetch.ErrNotFound) {
		return nil, false, nil
	}
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, true, err
}

// Use calls use with a file that stays on the disk.
func (v *Volume) Use(ctx context.Context, name string, use func(*io.SectionReader) error) error {
	_, err := onVolume(ctx, v, name, func(files fs.FS, name string) (fs.FileInfo, error) {
		info, err := fs.Stat(files, name)
		if err != nil {
			return nil, err
		}
		if !info.Mode().IsRegular() { // to open a pipe would be to wait for ever
			return nil, errors.New("it is not a regular file")
		}
		f, err := files.Open(name)
		if err != nil {
			return nil, err
		}
		err = errors.ErrUnsupported
		if content, ok := f.(io.ReaderAt); ok {
			err = use(io.NewSectionReader(content, 0, info.Size()))
		}
		return info, errors.Join(err, f.Close())
	})
	return err
}

// Load copies a file into memory. The caller must close it.
func (v *Volume) Load(ctx context.Context, name string) (file *payload.File, err error) {
	err = v.Use(ctx, name, func(content *io.SectionReader) (err error) {
		if file, err = payload.FromReader(ctx, path.Base(name), content); err == nil {
			file.URL = v.URL(name)
		}
		return err
	})
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// ReadConfig returns a config's bytes as they are, since its loader gets no others.
func (v *Volume) ReadConfig(ctx context.Context, name string) (source string, err error) {
	err = v.Use(ctx, name, func(content *io.SectionReader) error {
		if content.Size() > MaxConfig {
			return &payload.TooLargeError{What: "the file", Size: content.Size(), Limit: MaxConfig, Reason: "a config may have"}
		}
		data, err := io.ReadAll(content)
		source = string(data)
		return err
	})
	return source, err
}
