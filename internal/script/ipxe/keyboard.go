package ipxe

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/script/env"
)

// A key is a character, or one of iPXE's codes for the other keys.
type key uint32

const (
	keyInterrupt key = 0x03
	keyBackspace key = 0x08
	keyEnter     key = 0x0a
	keyKill      key = 0x15
	keyEscape    key = 0x1b
	// ESC [ n c is keySpecial + (n+1)<<8 + c.
	keySpecial key = 0x110000
	keyUp          = keySpecial + 1<<8 + 'A'
	keyDown        = keySpecial + 1<<8 + 'B'

	// sequenceGap tells the Escape key from the start of another key's sequence.
	sequenceGap = 200 * time.Millisecond
)

var (
	errTimeout   = no("no key was pressed")
	errCancelled = no("it was cancelled")
)

// attended reports whether there is a keyboard to wait for.
func (m *machine) attended() bool { return m.Console != nil && !m.NoWait }

// readByte waits for a timeout, or with 0 for ever. A keyboard that is missing or
// broken is one that nobody types on.
func (m *machine) readByte(timeout time.Duration) (byte, error) {
	ctx := m.ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, errTimeout)
		defer cancel()
	}
	for m.Console != nil && ctx.Err() == nil {
		switch c, err := m.Console.ReadKey(ctx); {
		case err == nil && (c == 0 || c >= 0x80):
			// Noise on a serial line must not stop a menu's countdown.
		case err == nil:
			return c, nil
		case ctx.Err() == nil:
			m.printf("going on without a keyboard: %v", err)
			m.Console = nil
		}
	}
	if timeout == 0 && ctx.Err() == nil {
		return 0, errTimeout
	}
	if timeout > sequenceGap {
		m.Pacer.Waited(timeout)
	}
	return 0, retry.Sleep(ctx, timeout+time.Second)
}

func (m *machine) readKey(timeout time.Duration) (key, error) {
	m.flush()
	c, err := m.readByte(timeout)
	if err == nil && c == '\n' && m.afterCR {
		c, err = m.readByte(timeout)
	}
	m.afterCR = c == '\r'
	switch c {
	case '\r':
		return keyEnter, err
	case 0x7f:
		return keyBackspace, err
	case byte(keyEscape):
		return m.readSequence()
	}
	return key(c), err
}

func (m *machine) readSequence() (key, error) {
	const longest = 8
	var n key
	for range longest {
		switch c, err := m.readByte(sequenceGap); {
		case errors.Is(err, errTimeout):
			return keyEscape, nil
		case err != nil:
			return 0, err
		case c == '[' || c == 'O' || c == ';':
		case '0' <= c && c <= '9':
			n = 10*n + key(c-'0')
		default:
			return keySpecial + (n+1)<<8 + key(c), nil
		}
	}
	return keySpecial, nil
}

// readLine lets the operator edit a value. The timeout is for the first key.
func (m *machine) readLine(question, line string, secret bool, timeout time.Duration) (string, error) {
	console := m.Console
	shown := func(s string) string {
		if secret {
			return strings.Repeat("*", len(s))
		}
		return printable(s)
	}
	console.Echo(printable(question) + shown(line))
	defer console.Echo("\r\n")
	for ; ; timeout = 0 {
		k, err := m.readKey(timeout)
		keep := len(line)
		switch {
		case err != nil:
			return "", err
		case k == keyEnter:
			m.Pacer.Reset()
			return line, nil
		case k == keyInterrupt || k == keyEscape:
			return "", errCancelled
		case k == keyBackspace:
			keep = max(0, keep-1)
		case k == keyKill:
			keep = 0
		case ' ' <= k && k < 0x7f && len(line) < env.MaxLine:
			line += string(rune(k))
			console.Echo(shown(line[keep:]))
			continue
		}
		console.Echo(strings.Repeat("\b \b", len(shown(line[keep:]))))
		line = line[:keep]
	}
}

func (m *machine) prompt(c call) error {
	wanted, err := c.key()
	if err != nil {
		return err
	}
	if text := m.partLine + env.Join(c.args).Text; text != "" {
		m.partLine = text
		m.flush()
	}
	if !m.attended() {
		if c.timeout > 0 {
			return errTimeout
		}
		m.printf("(a node would wait here for a key)")
		return nil
	}
	k, err := m.readKey(c.timeout)
	if err == nil && wanted != 0 && k != wanted && (k != keyEnter || wanted != '\r') {
		return no("another key was pressed")
	}
	return err
}

func (m *machine) read(c call) error {
	if c.timeout > 0 && !m.attended() {
		return errTimeout
	}
	question := m.partLine
	m.partLine = ""
	return m.ask(question, c.args[0], false, c.timeout)
}

// ask lets the operator edit a setting. With nobody there, it stays as it is.
func (m *machine) ask(question string, name word, secret bool, timeout time.Duration) error {
	r, err := m.destination(name)
	if err != nil {
		return err
	}
	if !m.attended() {
		m.printf("%s(a node would wait here for the value of %s)", question, r.name)
		return nil
	}
	old := m.settings.text(name.Text)
	line, err := m.readLine(question, old.Text, secret, timeout)
	if err != nil || line == old.Text {
		return err
	}
	if v, ok := r.get(); ok {
		r.typ = v.typ
	}
	from := m.Unsigned()
	if old.Text != "" && strings.HasPrefix(line, old.Text[:1]) {
		from = max(from, old.Origin()) // some of the old value may remain
	}
	return m.settings.assign(r, env.Mark(line, from))
}

func (m *machine) login(call) error {
	if err := m.ask("Username: ", env.Mark("username", env.Own), false, 0); err != nil {
		return err
	}
	return m.ask("Password: ", env.Mark("password", env.Own), true, 0)
}
