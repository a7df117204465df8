package keyboard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A Choice is a line of a menu.
type Choice struct {
	Text string
	// Key, unless zero, makes the choice at once.
	Key Key
}

// Line spells the choice at an index. A menu is a numbered list rather than a
// screen, which suits a serial console and its log.
func (c Choice) Line(index int) string {
	line := fmt.Sprintf("%3d) %s", index+1, c.Text)
	if ' ' < c.Key && c.Key < 0x7f {
		line += fmt.Sprintf(" [%c]", rune(c.Key))
	}
	return line
}

// Shortcut returns the index of the first choice that a key makes, or -1.
func Shortcut(choices []Choice, key Key) int {
	return slices.IndexFunc(choices, func(c Choice) bool { return c.Key != 0 && c.Key == key })
}

// Pick reads keys until one of the choices is made, and returns its index. The
// first key replaces the timeout with retimeout. With ErrTimeout, the index is
// that of the choice that was marked.
func (k *Keyboard) Pick(ctx context.Context, choices []Choice, chosen int, timeout, retimeout time.Duration) (int, error) {
	countdown := ""
	if timeout > 0 {
		countdown = fmt.Sprintf("; %d is taken in %v", chosen+1, timeout)
	}
	k.printf("type a number or use the arrow keys, then Enter%s", countdown)
	for typed := 0; ; timeout = retimeout {
		key, err := k.ReadKey(ctx, timeout)
		if errors.Is(err, ErrTimeout) {
			return chosen, err
		}
		if err != nil {
			return 0, err
		}
		if i := Shortcut(choices, key); i >= 0 {
			chosen, key = i, Enter
		}
		switch {
		case key == Enter:
			k.env.Pacer.Reset()
			return chosen, nil
		case key == Escape || key == Interrupt:
			return 0, ErrCancelled
		case key == up:
			chosen, typed = max(chosen-1, 0), 0
		case key == down:
			chosen, typed = min(chosen+1, len(choices)-1), 0
		case '0' <= key && key <= '9':
			if typed = 10*typed + int(key-'0'); typed > len(choices) {
				typed = int(key - '0')
			}
			if 1 <= typed && typed <= len(choices) {
				chosen = typed - 1
			}
		default:
			typed = 0
		}
		if timeout > 0 && retimeout == 0 {
			k.printf("waiting for a key: one was pressed, which has stopped the countdown")
		}
		k.printf("> %d) %s", chosen+1, choices[chosen].Text)
	}
}
