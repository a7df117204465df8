package fetch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch/assembly"
	"github.com/ibboot/ibboot/internal/fetch/tftp"
	"github.com/ibboot/ibboot/internal/fetch/web"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/text"
)

type tftpSource struct{ *location }

// Fill sends the path unescaped and without its first slash, as iPXE does, so
// tftp://host//boot/linux asks for "/boot/linux".
func (s tftpSource) Fill(ctx context.Context, to *assembly.File) error {
	c := s.client
	servers, err := c.Addresses(ctx, s.url.Hostname(), cmp.Or(s.url.Port(), "69"))
	for _, server := range servers {
		limits := c.tftpLimits.Get(server.String())
		err = tftp.Get(ctx, tftp.Request{
			Limits: &limits,
			Server: server, Name: strings.TrimPrefix(s.url.Path, "/"),
			Control: c.Interface.Bind, Timeout: s.limits().Stall, Seed: c.Seed, Log: s.log, FirstBlock: s.sample != nil,
			Begin: func(size int64) (io.Writer, error) {
				return to, to.Begin(ctx, size, &assembly.Origin{Source: s.name, Kind: assembly.Stored, Version: assembly.Version{Server: server, Size: size}})
			},
		})
		c.tftpLimits.Update(server.String(), func(known *tftp.Limits) { *known = limits })
		switch answer, refused := errors.AsType[*tftp.ServerError](err); {
		case refused && answer.Is(fs.ErrNotExist):
			return notFound{hideName(answer, s.url.Path)}
		case refused:
			return hideName(answer, s.url.Path)
		case errors.Is(err, tftp.ErrBadName):
			return retry.Permanent(err)
		case err == nil || errors.Is(err, assembly.ErrEnough) || !retryable(err):
			return err
		}
		err = web.WithAddress(server, err)
	}
	return err
}

// hideName redacts a path that the server repeats in its message.
func hideName(err *tftp.ServerError, path string) error {
	for segment := range strings.SplitSeq(path, "/") {
		if shown := text.HideURL(segment); shown != segment {
			err.Message = strings.ReplaceAll(err.Message, segment, shown)
		}
	}
	return err
}
