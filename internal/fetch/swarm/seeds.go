package swarm

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/text"
)

// Seeds owns the engines that still seed a node's files. All of its waiting for
// other nodes adds up to at most Linger. The zero value has no engine.
type Seeds struct {
	mu      sync.Mutex
	engines []Engine
	waited  time.Duration
}

func (s *Seeds) add(e Engine) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.engines = append(s.engines, e)
}

// Leave ends all seeding, once no other node needs it, or ctx ends.
func (s *Seeds) Leave(ctx context.Context, log report.Logger) {
	s.leave(ctx, log, func(Engine) bool { return true })
}

func (s *Seeds) leave(ctx context.Context, log report.Logger, leaving func(Engine) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var engines []Engine
	s.engines = slices.DeleteFunc(s.engines, func(e Engine) bool {
		if leaving(e) {
			engines = append(engines, e)
		}
		return leaving(e)
	})
	start, left := time.Now(), Linger-s.waited
	ctx, cancel := context.WithTimeout(ctx, left)
	defer cancel()
	defer time.AfterFunc(lingerNotice, func() {
		log.Printf("swarm: staying for at most %v, while other nodes need this one", left.Round(100*time.Millisecond))
	}).Stop()
	var leavers sync.WaitGroup
	for _, e := range engines {
		leavers.Go(func() {
			gone, err := e.Release()
			select {
			case <-gone:
			case <-ctx.Done():
			}
			if err = errors.Join(err, e.Stop()); err != nil {
				log.Warnf("swarm: %s", text.OneLine(err))
			}
		})
	}
	leavers.Wait()
	s.waited += time.Since(start)
}
