package swarm

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/retry"
)

// maxPieces bounds what a faulty engine can make this process allocate.
const maxPieces = 1 << 20

// An Engine fills and seeds one file.
type Engine interface {
	// Started waits for the first report.
	Started(ctx context.Context) (Report, error)
	// Wait returns nil when the file is whole.
	Wait(ctx context.Context) error
	// Good returns the ranges that match the swarm's hashes, in order. If the
	// engine cannot have written anything, started is false.
	Good() (ranges []Range, started bool)
	// HasCompany reports whether other nodes are known to share the file.
	HasCompany() bool
	// Release lets the engine go once no other node needs it, which closes gone.
	Release() (gone <-chan struct{}, err error)
	// Stop kills the engine, and returns when it has gone.
	Stop() error
}

// A Starter has an Engine fill a draft. It calls arrived with the size of each
// piece that is new.
type Starter func(job Job, draft *payload.Draft, arrived func(n int)) (Engine, error)

// Executable returns the Starter of the ibboot-swarm at path.
func Executable(path string) Starter {
	return func(job Job, draft *payload.Draft, arrived func(n int)) (Engine, error) {
		writer, reader, err := draft.Lend()
		if err != nil {
			return nil, err
		}
		e, err := start(path, job, writer, reader, arrived)
		if closeErr := errors.Join(writer.Close(), reader.Close()); err != nil {
			return nil, errors.Join(err, closeErr)
		} else if closeErr != nil {
			return nil, errors.Join(closeErr, e.Stop())
		}
		return e, nil
	}
}

// A process is a running ibboot-swarm.
type process struct {
	process *os.Process
	input   *os.File
	size    int64
	arrived func(n int)

	started chan struct{} // closed at the first report
	whole   chan struct{} // closed at the report that the file is done
	exited  chan struct{}
	cause   error // why it exited

	company atomic.Bool

	mu    sync.Mutex
	first Report
	good  []bool
}

func start(program string, job Job, writer, reader *os.File, arrived func(n int)) (_ *process, err error) {
	var theirs, ours []*os.File
	defer func() {
		if err != nil {
			theirs = append(theirs, ours...)
		}
		for _, f := range theirs {
			err = errors.Join(err, f.Close())
		}
	}()
	for fd := range 3 {
		r, w, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		if fd == 0 {
			r, w = w, r
		}
		ours, theirs = append(ours, r), append(theirs, w)
	}
	// The library takes settings from the environment, so it is given none. In a
	// session of its own, it leaves an operator's Ctrl-C to this process.
	child, err := os.StartProcess(program, []string{Program, Command},
		&os.ProcAttr{Env: []string{}, Files: slices.Concat(theirs, []*os.File{writer, reader}), Sys: &syscall.SysProcAttr{Setsid: true}})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w (an image has it if built with mkibboot -swarm)", err)
	} else if err != nil {
		return nil, err
	}
	e := &process{
		process: child, input: ours[0], size: job.Size, arrived: arrived,
		started: make(chan struct{}), whole: make(chan struct{}), exited: make(chan struct{}),
	}
	go e.run(job, ours[1], ours[2])
	return e, nil
}

// run talks to the process until it has exited.
func (e *process) run(job Job, reports, stderr *os.File) {
	defer close(e.exited)
	var complaint string
	var readErr error
	var reading sync.WaitGroup
	reading.Go(func() {
		// The first line is the engine's own message, or the cause of a crash.
		if lines := bufio.NewScanner(stderr); lines.Scan() {
			complaint = strings.TrimPrefix(lines.Text(), Program+": ")
		}
		_, readErr = io.Copy(io.Discard, stderr)
	})
	writeErr := json.NewEncoder(e.input).Encode(job)
	misread := e.follow(reports)
	killErr := e.kill()
	state, waitErr := e.process.Wait()
	reading.Wait()
	switch {
	case errors.Is(misread, ErrOtherFile) || errors.Is(misread, ErrNoProof):
		e.cause = retry.Permanent(misread)
	case misread != nil:
		e.cause = fmt.Errorf("%s is not of this ibboot's version, or is faulty: %w", Program, misread)
	case complaint != "":
		e.cause = fmt.Errorf("%.300s", complaint)
	default:
		e.cause = errors.Join(fmt.Errorf("%s ended (%v)", Program, state), writeErr)
	}
	e.cause = errors.Join(e.cause, readErr, killErr, waitErr, reports.Close(), stderr.Close())
}

// follow takes in reports until they end.
func (e *process) follow(reports io.Reader) error {
	for decoder, done := json.NewDecoder(reports), false; ; {
		var r Report
		if err := decoder.Decode(&r); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil
		} else if err != nil {
			return err
		}
		if r.OtherFile {
			return ErrOtherFile
		}
		if r.NoProof {
			return ErrNoProof
		}
		if done {
			return errors.New("it reported more after the end")
		}
		if r.Company {
			e.company.Store(true)
		}
		if err := e.record(r); err != nil {
			return err
		}
		if done = r.Done; done {
			close(e.whole)
		}
	}
}

func (e *process) record(r Report) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	first := e.good == nil
	if first {
		if r.PieceSize <= e.size/maxPieces || r.PieceSize > e.size {
			return fmt.Errorf("it reported pieces of %d bytes", r.PieceSize)
		}
		e.first, e.good = r, make([]bool, (e.size-1)/r.PieceSize+1)
	}
	for _, i := range r.Pieces {
		if i < 0 || i >= len(e.good) {
			return fmt.Errorf("it reported piece %d of %d", i, len(e.good))
		}
		if !e.good[i] && !first {
			e.arrived(int(min(e.first.PieceSize, e.size-int64(i)*e.first.PieceSize)))
		}
		e.good[i] = true
	}
	if first {
		close(e.started)
	}
	return nil
}

func (e *process) Started(ctx context.Context) (Report, error) {
	if err := e.await(ctx, e.started); err != nil {
		return Report{}, err
	}
	return e.first, nil
}

func (e *process) Wait(ctx context.Context) error { return e.await(ctx, e.whole) }

func (e *process) await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-e.exited:
	}
	select {
	case <-event: // it came just before the exit
		return nil
	default:
		return e.cause
	}
}

func (e *process) Good() (ranges []Range, started bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	all := Report{PieceSize: e.first.PieceSize}
	for i, good := range e.good {
		if good {
			all.Pieces = append(all.Pieces, i)
		}
	}
	return all.ranges(e.size), e.good != nil
}

// ranges returns what r's pieces cover of a file, in order.
func (r Report) ranges(size int64) (ranges []Range) {
	for _, i := range slices.Compact(slices.Sorted(slices.Values(r.Pieces))) {
		start := int64(i) * r.PieceSize
		if len(ranges) == 0 || ranges[len(ranges)-1].End != start {
			ranges = append(ranges, Range{Start: start})
		}
		ranges[len(ranges)-1].End = min(start+r.PieceSize, size)
	}
	return ranges
}

func (e *process) HasCompany() bool { return e.company.Load() }

func (e *process) Release() (<-chan struct{}, error) { return e.exited, e.closeInput() }

func (e *process) Stop() error {
	if err := errors.Join(e.kill(), e.closeInput()); err != nil {
		return err
	}
	<-e.exited
	return nil
}

func (e *process) closeInput() error {
	if err := e.input.Close(); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}

func (e *process) kill() error {
	if err := e.process.Kill(); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}
