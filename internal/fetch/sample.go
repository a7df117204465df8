package fetch

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/ibboot/ibboot/internal/fetch/assembly"
	"github.com/ibboot/ibboot/internal/fetch/web"
	"github.com/ibboot/ibboot/internal/payload"
)

// A sample is the end of a file, where a compressed one has its checksum. TFTP
// can give only the start, and its smallest block.
const httpSample, tftpSample = 1 << 10, 512

// A fileState is what one small request can tell of a file.
type fileState struct {
	origin  *assembly.Origin
	sampled assembly.Range
	sample  []byte // empty if the server did not send it
}

// stateOf returns the state of f, which came from origin, to compare with what
// the server at u says later.
func stateOf(u *url.URL, f *payload.File, origin *assembly.Origin) (fileState, error) {
	sampled := assembly.Range{End: min(f.Size(), tftpSample)}
	if isHTTP(u) {
		sampled = assembly.Range{Start: max(f.Size()-httpSample, 0), End: f.Size()}
	}
	whole := *origin
	whole.Version.Size = f.Size()
	s := fileState{&whole, sampled, make([]byte, sampled.End-sampled.Start)}
	if len(s.sample) == 0 {
		return s, nil
	}
	_, err := f.ReadAt(s.sample, sampled.Start)
	return s, err
}

// A refusal is a server's answer that says nothing about the file. It may allow
// a URL only once, or lack the method.
type refusal struct{ error }

// look asks the boot server for a file's state, past any cache's word. It asks
// as the file was asked for, and waits as long. HEAD brings no sample.
func (c *Client) look(ctx context.Context, u *url.URL, asked Request, want assembly.Range, method string) (fileState, error) {
	if want.Start == want.End {
		method = http.MethodHead
	}
	d := c.newDownload(u, Request{Method: method, Header: asked.Header, Timeout: asked.Timeout, GiveUp: asked.GiveUp})
	if d.sample, d.freshness = &want, web.CheckedCopy; !isHTTP(u) {
		d.peek = tftpSample
	}
	sample, err := d.read(ctx)
	if err != nil && !retryable(err) {
		return fileState{}, refusal{errors.Unwrap(err)}
	} else if err != nil {
		return fileState{}, err
	}
	return fileState{d.origins[0], want, sample[:min(int64(len(sample)), want.End-want.Start)]}, nil
}

// differs says how a later state shows another file, or returns "".
func (s fileState) differs(later fileState, byDate bool) string {
	was, now := s.origin.Version, later.origin.Version
	sameValidator := was.SameValidator(now)
	if !was.SamePlace(now) && was.Modified != "" { // each server has tags of its own
		sameValidator = was.Modified == now.Modified
	}
	switch {
	case now.Size >= 0 && now.Size != was.Size:
		return "the size differs"
	case len(later.sample) > 0 && !bytes.Equal(s.sample, later.sample):
		return "the content differs"
	case byDate && !sameValidator && now.ETag+now.Modified != "":
		return "the date or the ETag differs"
	}
	return ""
}
