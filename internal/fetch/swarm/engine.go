package swarm

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/ibboot/ibboot/internal/payload"
)

// maxPieces bounds what a faulty engine can make this process allocate.
const maxPieces = 1 << 20

// An Engine is a running ibboot-swarm.
type Engine struct {
	process *os.Process
	input   *os.File
	size    int64
	arrived func(n int)

	whole  chan struct{} // closed at the report that the file is done
	exited chan struct{}
	cause  error // why it exited

	mu        sync.Mutex
	pieceSize int64
	good      []bool
}

// Start has program fill a draft. It calls arrived with the size of each piece
// that is new.
func Start(program string, job Job, draft *payload.Draft, arrived func(n int)) (_ *Engine, err error) {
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
	writer, reader, err := draft.Lend()
	if err != nil {
		return nil, err
	}
	theirs = append(theirs, writer, reader)
	// The library takes settings from the environment, so it is given none. In a
	// group of its own, it leaves an operator's Ctrl-C to this process.
	process, err := os.StartProcess(program, []string{Program, Command},
		&os.ProcAttr{Env: []string{}, Files: theirs, Sys: &syscall.SysProcAttr{Setpgid: true}})
	if err != nil {
		return nil, err
	}
	e := &Engine{process: process, input: ours[0], size: job.Size, arrived: arrived, whole: make(chan struct{}), exited: make(chan struct{})}
	go e.run(job, ours[1], ours[2])
	return e, nil
}

// run talks to the process until it has exited.
func (e *Engine) run(job Job, reports, stderr *os.File) {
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
	case errors.Is(misread, ErrOtherFile):
		e.cause = misread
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
func (e *Engine) follow(reports io.Reader) error {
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
		if done {
			return errors.New("it reported more after the end")
		}
		if err := e.record(r); err != nil {
			return err
		}
		if done = r.Done; done {
			close(e.whole)
		}
	}
}

func (e *Engine) record(r Report) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	first := e.good == nil
	if first {
		if r.PieceSize <= e.size/maxPieces || r.PieceSize > e.size {
			return fmt.Errorf("it reported pieces of %d bytes", r.PieceSize)
		}
		e.pieceSize, e.good = r.PieceSize, make([]bool, (e.size-1)/r.PieceSize+1)
	}
	for _, i := range r.Pieces {
		if i < 0 || i >= len(e.good) {
			return fmt.Errorf("it reported piece %d of %d", i, len(e.good))
		}
		if !e.good[i] && !first {
			e.arrived(int(min(e.pieceSize, e.size-int64(i)*e.pieceSize)))
		}
		e.good[i] = true
	}
	return nil
}

// ErrBusy is what Wait returns when the time is up.
var ErrBusy = errors.New("the engine is still at work")

// Wait returns nil when the engine reports that it is done.
func (e *Engine) Wait(ctx context.Context, limit time.Duration) error {
	select {
	case <-e.whole:
		return nil
	case <-e.exited:
		return e.cause
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(limit):
		return ErrBusy
	}
}

// Good returns the ranges that the engine has vouched for, in order. If it
// cannot have written anything, started is false.
func (e *Engine) Good() (ranges []Range, started bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for i, good := range e.good {
		start := int64(i) * e.pieceSize
		end := min(start+e.pieceSize, e.size)
		switch {
		case good && i > 0 && e.good[i-1]:
			ranges[len(ranges)-1].End = end
		case good:
			ranges = append(ranges, Range{start, end})
		}
	}
	return ranges, e.good != nil
}

// Leave lets the engine seed for as long as others need it, within Linger, and
// then stops it.
func (e *Engine) Leave(ctx context.Context) error {
	err := e.closeInput()
	select {
	case <-e.exited:
	case <-ctx.Done():
	case <-time.After(Linger + Linger/4):
	}
	return errors.Join(err, e.Stop())
}

// Stop kills the engine, and returns when it has gone.
func (e *Engine) Stop() error {
	if err := errors.Join(e.kill(), e.closeInput()); err != nil {
		return err
	}
	<-e.exited
	return nil
}

func (e *Engine) closeInput() error {
	if err := e.input.Close(); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}

func (e *Engine) kill() error {
	if err := e.process.Kill(); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}
