package fetch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch/tftp"
	"github.com/ibboot/ibboot/internal/text"
)

type tftpSource struct{ *location }

// fill sends the path unescaped and without its first slash, as iPXE does, so
// tftp://host//boot/linux asks for "/boot/linux".
func (s tftpSource) fill(ctx context.Context, to *sink) error {
	c := s.client
	servers, err := c.addresses(ctx, s.url.Hostname(), cmp.Or(s.url.Port(), "69"))
	for _, server := range servers {
		limits := c.recall(server.String()).tftp
		err = tftp.Get(ctx, tftp.Request{
			Limits: &limits,
			Server: server, Name: strings.TrimPrefix(s.url.Path, "/"),
			Control: c.Interface.Bind, Patience: c.tuned().stall, Seed: c.Seed, Logf: c.Logf,
			Begin: func(size int64) (io.Writer, error) { return to, to.begin(ctx, size) },
		})
		c.learn(server.String(), func(known *lessons) { known.tftp = limits })
		switch refusal, refused := errors.AsType[*tftp.ServerError](err); {
		case refused && refusal.Is(fs.ErrNotExist):
			return notFound{hideName(refusal, s.url.Path)}
		case refused:
			return hideName(refusal, s.url.Path)
		case errors.Is(err, tftp.ErrBadName):
			return permanent{err}
		case err == nil || errors.Is(err, errPeeked) || !retryable(err):
			return err
		}
		err = withAddress(server, err)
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
