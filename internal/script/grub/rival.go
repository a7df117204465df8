package grub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"time"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/mode"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// With no binary to tell the dialect by, configs run as under upstream's GRUB. A
// second machine runs them as Red Hat's would, one menu at a time, and boots nothing.
// A default on which the two disagree is refused.

// A rival is that second machine.
type rival struct {
	// next runs it up to its next menu, and returns the default there.
	next func() (*entry, bool)
	// taken and how are what the first machine has made of the last menu.
	taken *entry
	how   chooser
}

var errRivalStops = errors.New("the comparison is over")

// startRival gives m a rival that start sets up. The caller must stop it.
func (m *machine) startRival(start func(*machine)) (stop func()) {
	shared := &recorder{Host: m.Host, answers: map[string]answer{}}
	e := m.Env
	e.Chose = nil
	e.Host, e.Console, e.Unattended, e.Log = replayer{shared}, nil, true, report.Lines(nil)
	e.Pacer = env.NewPacer(env.PacerConfig{Mode: mode.Mode{Unattended: true}, OtherPortReady: func() bool { return false }, ShouldYield: func(time.Duration) bool { return false }})
	r, other := &rival{}, newMachine(m.ctx, e, rhel9)
	r.next, stop = iter.Pull(func(yield func(*entry) bool) {
		defer other.unload()
		other.follow = func(index int) (*entry, chooser) {
			if yield(other.menu.entries[index]) {
				if i := slices.IndexFunc(other.menu.entries, r.taken.is); i >= 0 {
					return other.menu.entries[i], r.how
				} else if r.taken == nil {
					return nil, r.how
				}
			}
			other.end(errRivalStops)
			return nil, r.how
		}
		start(other)
	})
	m.Host, m.rival = shared, r
	return stop
}

// is reports whether two machines have made their entries of the same line.
func (e *entry) is(other *entry) bool {
	return e != nil && e.at == other.at && e.body.source == other.body.source && (e.Text == other.Text || e.id == other.id)
}

// compare is told of each choice, which is nil if the menu was left.
func (r *rival) compare(taken *entry, how chooser) error {
	other, atMenu := r.next()
	r.taken, r.how = taken, how
	if !atMenu || how != byTimeout || taken == nil || taken.is(other) {
		return nil
	}
	return report.NewFault(report.BadScript,
		fmt.Sprintf("the default is the entry %s for upstream's GRUB and %s for Red Hat's, and no binary says which this config is for", text.Brief(taken.Text), text.Brief(other.Text)),
		"set ibboot.grub to the site's GRUB, such as upstream or rhel9 (docs/grub.md), or name that binary as the boot file",
		"or give the entry an --id that starts with a letter, and set default to that beside its menu")
}

// An answer is what a server has said to a request.
type answer struct {
	// start is all of a config, and one byte of any other file.
	start []byte
	err   error
}

// A recorder is a Host that keeps answers, so that the rival need not ask again.
type recorder struct {
	env.Host
	answers map[string]answer
}

func key(r env.Request) string { return fmt.Sprint(r.URL, r.Config) }

func (h *recorder) Fetch(ctx context.Context, r env.Request) (*payload.File, error) {
	f, err := h.Host.Fetch(ctx, r)
	a := answer{err: err}
	if err == nil {
		most := int64(1)
		if r.Config {
			most = env.MaxConfig + 1
		}
		a.start, a.err = io.ReadAll(io.LimitReader(f.Reader(), most))
	}
	h.answers[key(r)] = a
	return f, err
}

// A replayer is the rival's Host. Of the files that only the rival wants, it asks for
// the configs, since one of them may set the default.
type replayer struct{ *recorder }

func (h replayer) Fetch(ctx context.Context, r env.Request) (*payload.File, error) {
	a, asked := h.answers[key(r)]
	switch {
	case !asked && (r.Config || r.BootFile):
		return h.recorder.Fetch(ctx, r)
	case !asked:
		return nil, fetch.ErrNotFound
	case a.err != nil:
		return nil, a.err
	}
	return payload.FromBytes("a copy of a config", a.start)
}

func (replayer) CanBoot(*payload.File) error { return nil }

// Boot fails, as the first machine's must have if that has come to another menu.
func (replayer) Boot(context.Context, payload.Entry, env.Node) error { return errRivalStops }
