package fetch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/ibboot/ibboot/internal/tftp"
)

// getTFTP sends the path unescaped and less its first slash, as iPXE does, so
// tftp://host//boot/linux asks for "/boot/linux".
func (t *transfer) getTFTP(ctx context.Context) error {
	servers, err := t.addresses(ctx, t.source.Hostname(), cmp.Or(t.source.Port(), "69"))
	for _, server := range servers {
		err = tftp.Get(ctx, tftp.Request{
			Server: server, Name: strings.TrimPrefix(t.source.Path, "/"),
			Control: t.bind, Patience: t.tuned().stall, Seed: t.Seed, Logf: t.Logf,
			Begin: func(size int64) (io.Writer, error) { return t, t.begin(ctx, size) },
		})
		switch refusal, refused := errors.AsType[*tftp.ServerError](err); {
		case refused && refusal.Is(fs.ErrNotExist):
			return notFound{hideName(refusal, t.source.Path)}
		case refused:
			return hideName(refusal, t.source.Path)
		case errors.Is(err, tftp.ErrBadName):
			return final{err}
		case err == nil || errors.Is(err, errPeeked) || !mayPass(err):
			return err
		}
		err = plainly(server, err)
	}
	return err
}

// hideName redacts a path that the server repeats in its message.
func hideName(err *tftp.ServerError, path string) error {
	for segment := range strings.SplitSeq(path, "/") {
		if tokenLike(segment) {
			err.Message = strings.ReplaceAll(err.Message, segment, hidden)
		}
	}
	return err
}

func (t *transfer) getFile(ctx context.Context) error {
	if !t.Files || t.source.Host != "" && t.source.Host != "localhost" {
		return finalf("file: URLs are allowed only where the config is itself a local file")
	}
	err := t.readFile(ctx)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err // the URL names the file already
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return final{notFound{err}}
	}
	return final{err}
}

func (t *transfer) readFile(ctx context.Context) (err error) {
	f, err := os.Open(t.source.Path)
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
	if err := t.begin(ctx, size); err != nil {
		return err
	}
	for err == nil {
		if _, err = io.CopyN(t, r, 16<<20); err == nil {
			err = context.Cause(ctx)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
