// Package retry paces repeated attempts so that nodes which start together
// drift apart.
package retry

import (
	"context"
	"math/rand/v2"
	"time"
)

// A Seed is whatever tells this node from its neighbours, usually a port GUID.
// Identical machines without entropy draw identical random numbers, so every
// generator mixes one in. Zero is allowed where no identity is known yet.
type Seed uint64

// Rand returns a new generator. It never waits for entropy, and is not for
// secrets.
func (s Seed) Rand() *rand.Rand {
	return rand.New(rand.NewPCG(uint64(s)*0x9e3779b97f4a7c15^rand.Uint64(), uint64(s)^uint64(time.Now().UnixNano())))
}

// A Backoff yields delays that double up to a limit. Each is drawn from the
// upper half of its step. It is not safe for concurrent use.
type Backoff struct {
	first, limit, step time.Duration
	rand               *rand.Rand
}

// New returns a Backoff whose steps run from first to limit.
func New(seed Seed, first, limit time.Duration) *Backoff {
	return &Backoff{first: first, limit: limit, step: first, rand: seed.Rand()}
}

// Next returns the next delay.
func (b *Backoff) Next() time.Duration {
	half := min(b.step, b.limit) / 2
	b.step = min(2*b.step, b.limit)
	return half + time.Duration(b.rand.Int64N(int64(half)+1))
}

// Wait sleeps for the next delay.
func (b *Backoff) Wait(ctx context.Context) error { return Sleep(ctx, b.Next()) }

// Reset returns to the first step, for use after progress.
func (b *Backoff) Reset() { b.step = b.first }

// Sleep waits for d, or returns the cause if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}
