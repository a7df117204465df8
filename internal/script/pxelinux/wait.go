package pxelinux

import (
	"context"
	"errors"
	"time"

	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/keyboard"
)

// enterTimeout is how long a node waits for Enter. The attempt then ends, so that
// the next one sees a config that has been mended meanwhile.
const enterTimeout = 30 * time.Second

var errNoEnter = report.NewFault(report.BadScript, "PXELINUX would wait for a key, and nobody has pressed Enter",
	"if this config is for unknown nodes, check that the server knows this one",
	"or give the config a TIMEOUT, so that it boots by itself")

// awaitEnter stands in for a prompt or a menu that has no timeout. Sites leave
// the timeout out so that an installer never starts by itself, so only a person
// may start the entry. A plan shows what Enter would boot.
func (s *session) awaitEnter(ctx context.Context, at place, entry string) error {
	if s.Unattended {
		s.warn(at.errorf("PXELINUX would wait for a key; taking %s, which a node starts only if someone presses Enter", entry))
		return nil
	}
	keys := keyboard.New(&s.Env, s.Log.Printf)
	if keys.Attended() {
		s.Log.Printf("press Enter within %v to start %s", enterTimeout, entry)
		isEnter := func(k keyboard.Key) bool { return k == keyboard.Enter }
		switch err := keys.Sleep(ctx, enterTimeout, true, isEnter); {
		case errors.Is(err, keyboard.ErrCancelled): // by Enter
			s.Pacer.Reset()
			return nil
		case err != nil:
			return err
		}
	}
	return at.errorf("%w to start %s", errNoEnter, entry)
}
