// Package keyboard reads keys, lines and menu choices from the console, for
// every config format.
package keyboard

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// A Key is a character, or one of iPXE's codes for the other keys.
type Key uint32

// The keys that have a meaning of their own.
const (
	Interrupt Key = 0x03
	backspace Key = 0x08
	Enter     Key = 0x0a
	kill      Key = 0x15
	Escape    Key = 0x1b
	// ESC [ n c is Special + (n+1)<<8 + c.
	Special Key = 0x110000
	up          = Special + 1<<8 + 'A'
	down        = Special + 1<<8 + 'B'
)

// sequenceGap tells the Escape key from the start of another key's sequence.
const sequenceGap = 200 * time.Millisecond

var (
	// ErrTimeout ends a wait that nobody answered, or that nobody can.
	ErrTimeout = errors.New("no key was pressed")
	// ErrCancelled means that the operator pressed Escape or Ctrl-C.
	ErrCancelled = errors.New("it was cancelled")
)

// A Keyboard is an Env's console. One that is missing or broken is one that
// nobody types on.
type Keyboard struct {
	// ConfigReportsWaits is set by a format that calls Env.Waiting itself.
	ConfigReportsWaits bool

	env     *env.Env
	printf  func(format string, args ...any)
	afterCR bool // the latest key was a carriage return
}

// New returns e's keyboard, which shows its lines through printf.
func New(e *env.Env, printf func(format string, args ...any)) *Keyboard {
	return &Keyboard{env: e, printf: printf}
}

// Attended reports whether there is a keyboard to wait for.
func (k *Keyboard) Attended() bool { return k.env.Console != nil && !k.env.Unattended }

func (k *Keyboard) readByte(ctx context.Context, timeout time.Duration) (byte, error) {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, ErrTimeout)
		defer cancel()
	}
	for k.env.Console != nil && ctx.Err() == nil {
		switch c, err := k.env.Console.ReadKey(ctx); {
		case err == nil && text.IsLineNoise(c):
			// Noise must not stop a menu's countdown.
		case err == nil:
			return c, nil
		case ctx.Err() == nil:
			k.printf("going on without a keyboard: %v", err)
			k.env.Console = nil
		}
	}
	if timeout == 0 && ctx.Err() == nil {
		return 0, ErrTimeout
	}
	if timeout > sequenceGap {
		k.env.Pacer.Waited(timeout)
	}
	return 0, retry.Sleep(ctx, timeout+time.Second)
}

// ReadKey waits for a key until a timeout, or with 0 for ever.
func (k *Keyboard) ReadKey(ctx context.Context, timeout time.Duration) (Key, error) {
	if timeout == 0 {
		defer k.reportIfIdle()()
	}
	c, err := k.readByte(ctx, timeout)
	if err == nil && c == '\n' && k.afterCR {
		c, err = k.readByte(ctx, timeout)
	}
	k.afterCR = c == '\r'
	switch c {
	case '\r':
		return Enter, err
	case 0x7f:
		return backspace, err
	case byte(Escape):
		return k.readSequence(ctx)
	}
	return Key(c), err
}

func (k *Keyboard) readSequence(ctx context.Context) (Key, error) {
	const longest = 8
	var n Key
	for range longest {
		switch c, err := k.readByte(ctx, sequenceGap); {
		case errors.Is(err, ErrTimeout):
			return Escape, nil
		case err != nil:
			return 0, err
		case c == '[' || c == 'O' || c == ';':
		case '0' <= c && c <= '9':
			n = 10*n + Key(c-'0')
		default:
			return Special + (n+1)<<8 + Key(c), nil
		}
	}
	return Special, nil
}

// Sleep waits, and returns ErrCancelled if a key ends the wait. If the config
// only reboots or exits afterwards, the wait also ends once another port is ready:
// Warewulf answers a port that it does not know with "sleep 60" and "reboot".
func (k *Keyboard) Sleep(ctx context.Context, d time.Duration, leavesNext bool, ends func(Key) bool) error {
	deadline := time.Now().Add(d)
	for left := d; left > 0 && !k.env.Unattended; left = time.Until(deadline) {
		if leavesNext {
			if left = min(left, time.Second); k.env.Pacer.OtherPortReady() {
				return nil
			}
		}
		switch key, err := k.ReadKey(ctx, left); {
		case errors.Is(err, ErrTimeout):
		case err != nil:
			return err
		case ends(key):
			return ErrCancelled
		}
	}
	return nil
}

// ReadLine lets the operator edit a value. The timeout is for the first key.
// The keyboard must be attended.
func (k *Keyboard) ReadLine(ctx context.Context, question, line string, secret bool, timeout time.Duration) (string, error) {
	console := k.env.Console
	shown := func(s string) string {
		if secret {
			return strings.Repeat("*", len(s))
		}
		return Printable(s)
	}
	console.Echo(Printable(question) + shown(line))
	defer console.Echo("\r\n")
	for ; ; timeout = 0 {
		key, err := k.ReadKey(ctx, timeout)
		keep := len(line)
		switch {
		case err != nil:
			return "", err
		case key == Enter:
			k.env.Pacer.Reset()
			return line, nil
		case key == Interrupt || key == Escape:
			return "", ErrCancelled
		case key == backspace:
			keep = max(0, keep-1)
		case key == kill:
			keep = 0
		case ' ' <= key && key < 0x7f && len(line) < env.MaxLine:
			line += string(rune(key))
			console.Echo(shown(line[keep:]))
			continue
		}
		console.Echo(strings.Repeat("\b \b", len(shown(line[keep:]))))
		line = line[:keep]
	}
}

// Printable drops the colour codes that menus are fond of, and escapes any
// other control character.
func Printable(s string) string {
	parts := strings.Split(s, "\x1b[")
	for i := 1; i < len(parts); i++ {
		if rest, ok := strings.CutPrefix(strings.TrimLeft(parts[i], "0123456789;"), "m"); ok {
			parts[i] = rest
		} else {
			parts[i] = "\x1b[" + parts[i]
		}
	}
	return text.Escape(strings.Join(parts, ""))
}
