package assembly

import (
	"errors"
	"hash"
	"sync/atomic"
)

// hashStep is how much is hashed between looks at whether to stop.
const hashStep = 256 << 10

// Hashes are what is computed while a file arrives. Either may be nil.
type Hashes struct{ SHA256, Signature hash.Hash }

// A hasher runs one hash on a goroutine of its own.
type hasher struct {
	arrived chan struct{} // closed when no more will
	hashed  atomic.Int64
	dropped atomic.Bool
	done    chan error
}

func (h *hasher) wake() {
	select {
	case h.arrived <- struct{}{}:
	default:
	}
}

// startHashes has each hash begin at the first byte.
func (f *File) startHashes() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, sum := range []hash.Hash{f.hashes.SHA256, f.hashes.Signature} {
		if sum != nil {
			sum.Reset()
			h := &hasher{arrived: make(chan struct{}, 1), done: make(chan error, 1)}
			h.wake()
			f.hashers = append(f.hashers, h)
			go func() { h.done <- f.hash(h, sum) }()
		}
	}
}

func (f *File) hash(h *hasher, sum hash.Hash) error {
	var buf []byte
	if f.bytes == nil {
		buf = make([]byte, hashStep)
	}
	for more := true; more; {
		_, more = <-h.arrived
		f.mu.Lock()
		end := f.prefix()
		f.mu.Unlock()
		for done := h.hashed.Load(); done < end && !h.dropped.Load(); done = h.hashed.Load() {
			n := min(end-done, hashStep)
			if f.bytes != nil {
				buf = f.bytes[done:]
			} else if _, err := f.draft.ReadAt(buf[:n], done); err != nil {
				return err
			}
			sum.Write(buf[:n])
			h.hashed.Add(n)
		}
	}
	return nil
}

// endHashes returns when the hashes have caught up, or with drop where they are.
func (f *File) endHashes(drop bool) (err error) {
	for _, h := range f.hashers {
		h.dropped.Store(drop)
		close(h.arrived)
		err = errors.Join(err, <-h.done)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hashers = nil
	return err
}

// Hashed reports whether any hash is being computed.
func (f *File) Hashed() bool { return len(f.hashers) > 0 }

// HashBacklog returns how many bytes are waiting for the slowest hash.
func (f *File) HashBacklog() (backlog int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, h := range f.hashers {
		backlog = max(backlog, f.prefix()-h.hashed.Load())
	}
	return backlog
}
