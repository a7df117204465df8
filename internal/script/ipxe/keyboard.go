package ipxe

import (
	"errors"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/keyboard"
)

var (
	errTimeout   = no(keyboard.ErrTimeout.Error())
	errCancelled = no(keyboard.ErrCancelled.Error())
)

// asNo makes a wait that ended without an answer a failure such as iseq's.
func asNo(err error) error {
	switch {
	case errors.Is(err, keyboard.ErrTimeout):
		return errTimeout
	case errors.Is(err, keyboard.ErrCancelled):
		return errCancelled
	}
	return err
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
	if !m.keyboard.Attended() {
		if c.timeout > 0 {
			return errTimeout
		}
		m.printf("(a node would wait here for a key)")
		return nil
	}
	k, err := m.keyboard.ReadKey(m.ctx, c.timeout)
	if err == nil && wanted != 0 && k != wanted && (k != keyboard.Enter || wanted != '\r') {
		return no("another key was pressed")
	}
	return asNo(err)
}

func (m *machine) read(c call) error {
	if c.timeout > 0 && !m.keyboard.Attended() {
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
	if !m.keyboard.Attended() {
		m.printf("%s(a node would wait here for the value of %s)", question, r.name)
		return nil
	}
	old := m.settings.text(name.Text)
	m.flush()
	line, err := m.keyboard.ReadLine(m.ctx, question, old.Text, secret, timeout)
	if err != nil || line == old.Text {
		return asNo(err)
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
