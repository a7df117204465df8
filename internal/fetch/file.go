package fetch

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/ibboot/ibboot/internal/fetch/assembly"
	"github.com/ibboot/ibboot/internal/retry"
)

type fileSource struct{ *location }

func (s fileSource) Fill(ctx context.Context, to *assembly.File) error {
	if !s.client.Files || s.url.Host != "" && s.url.Host != "localhost" {
		return retry.Permanentf("file: URLs are allowed only where the config is itself a local file")
	}
	err := s.read(ctx, to)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err // the URL names the file already
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return retry.Permanent(notFound{err})
	}
	return retry.Permanent(err)
}

func (s fileSource) read(ctx context.Context, to *assembly.File) (err error) {
	f, err := os.Open(s.url.Path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	size, r := int64(-1), io.Reader(f)
	if info.Mode().IsRegular() && info.Size() > 0 {
		size, r = info.Size(), io.LimitReader(f, info.Size())
	}
	if err := to.Begin(ctx, size, &assembly.Origin{Source: s.name, Version: assembly.Version{Size: size}}); err != nil {
		return err
	}
	for err == nil {
		if _, err = io.CopyN(to, r, 16<<20); err == nil {
			err = context.Cause(ctx)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
