package fetch

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/ibboot/ibboot/internal/fetch/assembly"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/text"
)

// mostAnswers bounds how often a config with no length is asked for.
const mostAnswers = 5

// settleDoubts returns the file to use for f, which no digest or signature has
// verified. It closes f if that is another.
//
// A config that may have been cut is confirmed. Any other doubt is only a
// warning, since iPXE takes such files: scripts report to servers that answer
// 201 or 204, and simple generators give no length.
func (d *download) settleDoubts(ctx context.Context, f *payload.File) (*payload.File, error) {
	switch first := d.origins[0]; {
	case first.Status != nil:
		d.log.Warnf("%s: %v, and not 200, so this may be a note in place of the file", Redact(d.url), first.Status)
	case first.Kind == assembly.Unframed && (d.isScript(f) || f.Size() == 0 && d.request.BootFile):
		return d.confirmEnd(ctx, f)
	case first.Kind == assembly.Unframed:
		d.log.Warnf("%s: the server gives no length, so the file may have been cut short; only #sha256= would show that it is whole", Redact(d.url))
	}
	return f, nil
}

// confirmEnd asks for a config again, until an answer goes no further than the
// one before. The rest of a cut config may well boot its first entry, the installer.
func (d *download) confirmEnd(ctx context.Context, f *payload.File) (*payload.File, error) {
	for range mostAnswers - 1 {
		again := d.client.newDownload(d.url, d.request)
		again.signed, again.freshness = d.signed, d.server.demand()
		next, err := again.run(ctx)
		if err != nil && !retryable(err) { // as for a URL that is good once
			d.log.Warnf("%s: the server gives no length, so the config may have been cut short; asking again gave: %s", Redact(d.url), text.OneLine(errors.Unwrap(err)))
			return f, nil
		} else if err != nil {
			return nil, errors.Join(err, f.Close())
		}
		was, wasErr := io.ReadAll(f.Reader())
		now, nowErr := io.ReadAll(next.Reader())
		if err := errors.Join(wasErr, nowErr); err != nil {
			return nil, errors.Join(err, f.Close(), next.Close())
		}
		// A generator may put a new token in each answer, so lines are counted.
		lines := bytes.Count(now, []byte("\n")) - bytes.Count(was, []byte("\n"))
		if lines < 0 || bytes.HasPrefix(was, now) {
			return f, next.Close()
		}
		if err := f.Close(); err != nil {
			return nil, errors.Join(err, next.Close())
		}
		if f = next; lines == 0 && !bytes.HasPrefix(now, was) {
			return f, nil // its token is the one that counts
		}
		d.log.Printf("%s: the first answer was cut short, and gave no length; asking again", Redact(d.url))
	}
	return nil, errors.Join(&Error{Redact(d.url), advise(errors.New("the server gives no length, and each answer is longer than the last"),
		"have the server send Content-Length, and look in its log for why its answers end early")}, f.Close())
}
