package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/ibboot/ibboot/cmd/internal/tty"
	"github.com/ibboot/ibboot/internal/text"
)

// shellOffer is how long a script's shell waits for a key. Scripts use a shell
// as their last resort, and an unattended node would sit in it for good.
const shellOffer = time.Minute

// A terminal is the console together with its keyboard.
type terminal struct {
	console  *console
	keyboard *tty.Keyboard // nil if there is none
	noShell  error         // why there is no shell, if so
	// startAdapters, unless it is nil, lets the shell see the ports that the boot has not needed.
	startAdapters func(context.Context) error
}

func (t *terminal) Echo(s string) { t.console.write(s) }

func (t *terminal) ReadKey(ctx context.Context) (byte, error) {
	// Under PID 1, Ctrl-C has nothing to interrupt but a menu.
	if err := t.keyboard.Raw(os.Getenv(supervised) == ""); err != nil {
		return 0, err
	}
	return t.keyboard.ReadKey(ctx)
}

// restore puts the keyboard back as it was before ReadKey.
func (t *terminal) restore() error {
	if t.keyboard == nil {
		return nil
	}
	return t.keyboard.Restore()
}

// Shell starts the rescue shell for a script, if a key is pressed in time.
func (t *terminal) Shell(ctx context.Context) error {
	if t.noShell != nil {
		return t.noShell
	}
	t.console.printf("the script asks for a shell: press a key within %v to have one", shellOffer)
	offer, cancel := context.WithTimeout(ctx, shellOffer)
	defer cancel()
	for {
		switch key, err := t.ReadKey(offer); {
		case err != nil && offer.Err() != nil:
			return cmp.Or(context.Cause(ctx), fmt.Errorf("no key was pressed within %v", shellOffer))
		case err != nil:
			return err
		case !text.IsLineNoise(key):
			return t.runShell(ctx)
		}
	}
}
