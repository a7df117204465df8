package fetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch/assembly"
	"github.com/ibboot/ibboot/internal/fetch/timing"
	"github.com/ibboot/ibboot/internal/fetch/web"
	"github.com/ibboot/ibboot/internal/retry"
)

var (
	errChanged   = errors.New("the file changed on the server during the download")
	errElsewhere = errors.New("the rest of the file would come from another server or URL")
	errNoRanges  = errors.New("the server does not send the ranges that it is asked for")
)

// A part is an answer whose body runs as far as end in the file.
type part struct {
	*web.Response
	from *assembly.Origin
	end  int64
}

func rangeHeader(r assembly.Range) Param {
	return Param{Name: "Range", Value: fmt.Sprintf("bytes=%d-%d", r.Start, r.End-1)}
}

// askForRange returns the request for a range of the file that first began.
func (s *httpSource) askForRange(first *assembly.Origin, want assembly.Range) web.Request {
	r := s.ask()
	r.Range = []Param{rangeHeader(want)}
	if v := first.Version; s.gave(first) && v.Strength == assembly.Strong {
		r.Range = append(r.Range, Param{Name: "If-Range", Value: cmp.Or(v.ETag, v.Modified)})
	}
	return r
}

// accept checks that r goes on from at in the file that first began, and returns
// where it ends.
func (s *httpSource) accept(r *web.Response, first *assembly.Origin, at int64) (from *assembly.Origin, end int64, err error) {
	start, end, size, ok := r.ContentRange()
	from = s.originOf(r, size)
	samePlace := first.Version.SamePlace(from.Version)
	switch {
	case r.StatusCode != http.StatusOK && r.StatusCode != http.StatusPartialContent && r.StatusCode != http.StatusRequestedRangeNotSatisfiable:
		return nil, 0, r.Err()
	case r.StatusCode == http.StatusRequestedRangeNotSatisfiable || ok && size != first.Version.Size || samePlace && !first.Version.SameValidator(from.Version):
		return nil, 0, errChanged
	case !samePlace && (!s.verified(first.Version.Size) || r.StatusCode == http.StatusOK):
		return nil, 0, errElsewhere
	case r.StatusCode == http.StatusOK || !ok || start != at:
		return nil, 0, errNoRanges
	}
	s.rangeWorked.Store(true)
	return from, end, nil
}

// pieces returns how many ranges a file is fetched in. Every connection gets
// the same number, so that all end together. A hash cannot pass the first
// unfinished range, so a file that is hashed has short ones.
func pieces(t *timing.Table, size int64, hashed bool) int64 {
	shortest := t.Unsplit / 2
	longest := 8 * shortest
	if hashed {
		longest = shortest
	}
	connections := min(int64(t.Connections), size/shortest)
	return connections * ((size-1)/(connections*longest) + 1)
}

// receiveAll completes the file: p from an answer, and the other pieces on more
// connections. A connection that fails is not replaced, since the server may be
// limiting them. The others take over its piece.
func (s *httpSource) receiveAll(ctx context.Context, file *assembly.File, answer part, p *assembly.Piece) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { answer.Cancel(context.Cause(ctx)) })()
	pool := s.client.NewPool(answer.Server)
	defer pool.Close()

	failures := make([]error, s.limits().Connections)
	work := func(i int, answer part, p *assembly.Piece) {
		if failures[i] = s.receivePieces(ctx, pool, file, answer, p, i > 0); errors.Is(failures[i], errChanged) {
			cancel(nil)
		}
	}
	var workers sync.WaitGroup
	for i := 1; i < len(failures) && !s.inOrder; i++ {
		if p := file.Claim(assembly.Anywhere); p != nil {
			workers.Go(func() { work(i, part{}, p) })
		}
	}
	work(0, answer, p)
	workers.Wait()

	all := errors.Join(failures...)
	for _, misfit := range []error{errChanged, errNoRanges} {
		if errors.Is(all, misfit) && (errors.Is(misfit, errChanged) || !file.Whole()) {
			s.inOrder = true
			return cmp.Or(s.giveUpPart(file, misfit), misfit)
		}
	}
	if file.Whole() {
		return nil
	}
	failure := cmp.Or(failures...)
	for _, other := range failures {
		if retryAfter(other) > retryAfter(failure) {
			failure = other
		}
	}
	if !retryable(failure) && errs.Has[*StatusError](failure) {
		// Ranges go to the target of a redirect, which may be a signed URL that has expired.
		return fmt.Errorf("%w: %s", errRangeRefused, failure.Error())
	}
	return cmp.Or(failure, web.ErrCut)
}

var errRangeRefused = errors.New("a range was refused")

// receivePieces fills p and then further pieces, until none is left or it
// fails. It starts with answer, unless that is zero.
//
// A spare connection rests while a hash has plenty to do. The hash then sets the
// pace, and more connections would only take the processor from it.
func (s *httpSource) receivePieces(ctx context.Context, pool *web.Pool, file *assembly.File, answer part, p *assembly.Piece, spare bool) (err error) {
	next := func() *assembly.Piece {
		for spare && file.HashBacklog() > 2*timing.HashLag {
			if retry.Sleep(ctx, timing.HashRest) != nil {
				return nil
			}
		}
		return file.Claim(assembly.Anywhere)
	}
	for ; p != nil; p, answer = next(), (part{}) {
		if answer.Response == nil {
			if answer, err = s.askForPiece(ctx, pool, file.First(), p.Missing()); err != nil {
				file.Release(p)
				return err
			}
		}
		// The first body holds the whole file, so it can go on into the next
		// piece if no other connection has claimed that.
		for p != nil && err == nil {
			err = file.Receive(p, answer, answer.end, answer.from)
			at := p.Missing().Start
			file.Release(p)
			if p = nil; err == nil && at < answer.end {
				p = file.Claim(at)
			}
		}
		if errors.Is(err, io.EOF) {
			err = web.ErrCut
		}
		if err = errors.Join(err, answer.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (s *httpSource) askForPiece(ctx context.Context, pool *web.Pool, first *assembly.Origin, want assembly.Range) (answer part, err error) {
	request := s.askForRange(first, want).At(s.landed)
	request.Pool = pool
	if answer.Response, err = s.client.Send(ctx, request); err != nil {
		return part{}, err
	}
	if answer.from, answer.end, err = s.accept(answer.Response, first, want.Start); err != nil {
		return part{}, errors.Join(err, answer.Skip())
	}
	return answer, nil
}
