package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"sync/atomic"
	"time"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch/assembly"
	"github.com/ibboot/ibboot/internal/fetch/timing"
	"github.com/ibboot/ibboot/internal/fetch/web"
	"github.com/ibboot/ibboot/internal/retry"
)

var errSettled = errors.New("the file was too new to be fetched in ranges, and no longer is")

// An httpSource is the boot server or a mirror, by HTTP or HTTPS.
type httpSource struct {
	*location
	landed      *url.URL    // where its redirects last led
	inOrder     bool        // ranges have failed here, so use one connection
	settled     bool        // a young file has been started again once
	rangeWorked atomic.Bool // it has sent a range that it was asked for
}

func (s *httpSource) Fill(ctx context.Context, file *assembly.File) (err error) {
	switch {
	case s.sample != nil:
		err = s.takeSample(ctx, file)
	case s.canResume(s.location):
		err = s.resume(ctx, file)
	default:
		err = s.start(ctx, file)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		s.stalls++
	}
	return err
}

// ask returns the request for the file. The limit of a stall doubles with each,
// so that a server which pauses succeeds in the end.
func (s *httpSource) ask() web.Request {
	stall := s.limits().Stall << min(s.stalls, timing.StallDoublings)
	r := web.Request{URL: s.url, Method: s.request.method(), Freshness: s.demand(), Timeouts: web.Timeouts{Answer: stall, Stall: stall}}
	if s.role == bootServer {
		r.Form, r.Header = s.request.Form, s.request.Header
	}
	return r
}

// allowBuilding gives the boot server time to build the answer to r.
func (s *httpSource) allowBuilding(r web.Request) web.Request {
	switch timeout := s.request.Timeout; {
	case s.role == mirror:
	case timeout > 0: // the scheduler enforces it, and these must not come first
		r.Timeouts = web.Timeouts{Answer: timeout + time.Millisecond, Stall: max(r.Timeouts.Stall, timeout)}
	default:
		r.Timeouts.Answer = cmp.Or(s.client.AnswerTimeout, timing.Answer)
	}
	return r
}

// start asks for no range, so that a simple server sees nothing unusual.
func (s *httpSource) start(ctx context.Context, file *assembly.File) error {
	r, err := s.client.Follow(ctx, s.allowBuilding(s.ask()))
	if err != nil {
		return err
	}
	// Only a script's own request may be meant to bring no file.
	scriptsOwn := !s.request.Config && !s.request.BootFile && s.role == bootServer
	if r.StatusCode == http.StatusOK || scriptsOwn && r.StatusCode/100 == 2 && r.StatusCode != http.StatusPartialContent {
		return s.receiveWhole(ctx, file, r)
	}
	if err = r.Err(); !retryable(err) && r.Cached && s.bypassCache() {
		err = retry.AtOnce(fmt.Errorf("%w, perhaps from a cache", err))
	}
	return errors.Join(err, r.Skip())
}

// resume asks for the first gap, and begins again if the answer does not fit.
func (s *httpSource) resume(ctx context.Context, file *assembly.File) error {
	first, p := file.First(), file.Claim(assembly.Anywhere)
	if p == nil {
		return nil
	}
	r, err := s.askForRest(ctx, first, p.Missing())
	if err != nil {
		file.Release(p)
		return err
	}
	from, end, err := s.accept(r, first, p.Missing().Start)
	if err == nil {
		s.landed = r.URL
		return s.receiveAll(ctx, file, part{r, from, end}, p)
	}
	file.Release(p)
	if errs.Has[*StatusError](err) && retryable(err) {
		return errors.Join(err, r.Skip())
	}
	s.inOrder = s.inOrder || !errors.Is(err, errChanged) && !errors.Is(err, errElsewhere)
	if stop := s.giveUpPart(file, err); stop != nil {
		return errors.Join(stop, r.Close())
	}
	s.log.Printf("%s: %v; starting again", Redact(s.url), err)
	if r.StatusCode == http.StatusOK {
		return s.receiveWhole(ctx, file, r)
	}
	if err := r.Close(); err != nil {
		return err
	}
	return s.start(ctx, file)
}

// giveUpPart discards what has arrived, since the rest does not fit. It returns
// an error if s must not begin the file again.
func (s *httpSource) giveUpPart(file *assembly.File, why error) error {
	switch {
	case s.role == mirror && s.serverCanResume():
		return retry.Permanent(why)
	case s.stopOnChange && s.role == bootServer && s.gave(file.First()) && errors.Is(why, errChanged):
		return final{&RestartError{why}}
	}
	return file.Discard()
}

// askForRest asks where the first part came from, since a redirect may lead
// somewhere else each time. If that fails, it follows the redirects again.
func (s *httpSource) askForRest(ctx context.Context, first *assembly.Origin, want assembly.Range) (*web.Response, error) {
	request := s.askForRange(first, want)
	if s.gave(first) && s.landed != s.url {
		if r, err := s.client.Send(ctx, request.At(s.landed)); err == nil {
			if r.StatusCode == http.StatusPartialContent {
				return r, nil
			}
			if err := r.Skip(); err != nil {
				return nil, err
			}
		}
	}
	return s.client.Follow(ctx, s.allowBuilding(request))
}

// receiveWhole starts the file afresh from a response that holds all of it.
func (s *httpSource) receiveWhole(ctx context.Context, file *assembly.File, r *web.Response) error {
	if s.request.Method == http.MethodHead {
		r.ContentLength = 0 // the header's length is that of the file which was not sent
	}
	from, size := s.originOf(r, r.ContentLength), r.ContentLength
	if err := file.Begin(ctx, size, from); err != nil {
		return errors.Join(err, r.Close())
	}
	if s.landed = r.URL; size <= 0 || s.peek > 0 {
		_, err := io.CopyBuffer(file, r, make([]byte, 64<<10))
		return errors.Join(err, r.Close())
	}
	proxied := s.client.Proxy != nil
	switch {
	case size <= s.limits().Unsplit || !from.Ranges || from.Kind == assembly.Once || s.inOrder:
	case proxied && r.TLS == nil && r.Header.Get("Age") == "": // a cache that is still filling keeps the file only if someone reads it all
	case proxied && s.demand() == web.NoCopy: // each range would pass the cache by
	case from.Version.Strength == assembly.Strong || s.verified(size):
		file.Split(pieces(s.limits(), size, file.Hashed()), s.limits().Unsplit/8)
	case from.Version.Strength == assembly.Young && !s.settled:
		// The date will soon be strong. If most of the file is missing by then,
		// ranges and resuming are worth more than what has arrived.
		s.settled = true
		defer time.AfterFunc(timing.Settle, func() {
			if file.Progress().Held < size/4 {
				r.Cancel(retry.AtOnce(errSettled))
			}
		}).Stop()
	}
	return s.receiveAll(ctx, file, part{r, from, size}, file.Claim(0))
}

// takeSample makes the file the wanted range, or empty if the server does not
// send that. Either way its origin has the version of the whole.
func (s *httpSource) takeSample(ctx context.Context, file *assembly.File) error {
	request := s.allowBuilding(s.ask())
	if request.Method == http.MethodGet {
		request.Range = []Param{rangeHeader(*s.sample)}
	}
	r, err := s.client.Follow(ctx, request)
	if err != nil {
		return err
	}
	start, end, size, ranged := r.ContentRange()
	switch {
	case r.StatusCode == http.StatusOK:
		size, ranged = r.ContentLength, false
	case r.StatusCode == http.StatusRequestedRangeNotSatisfiable:
		size, ranged = 0, false // it is shorter than it was
	case r.StatusCode == http.StatusInternalServerError: // it has just sent the file, so it may fail on any such request
		return errors.Join(retry.Permanent(r.Err()), r.Skip())
	case r.StatusCode != http.StatusPartialContent:
		return errors.Join(r.Err(), r.Skip())
	case !ranged:
		size = -1
	}
	err = file.Begin(ctx, -1, s.originOf(r, size))
	if err == nil && ranged && (assembly.Range{Start: start, End: end}) == *s.sample {
		if _, err = io.CopyN(file, r, end-start); errors.Is(err, io.EOF) {
			err = web.ErrCut
		}
	}
	return errors.Join(err, r.Skip())
}
