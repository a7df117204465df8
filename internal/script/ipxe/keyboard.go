package ipxe

import (
	"errors"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/keyboard"
)

var (
	errTimeout   = no(keyboard.ErrTimeout.Error())
	errCancelled = no(keyboard.ErrCancelled.Error())
)

// errNobody ends a script that has no timeout and no answer. iPXE would wait for
// ever, and what follows may be something that only a person should start.
var errNobody = report.NewFault(report.BadScript, "iPXE would wait for a person here",
	"if the script came here because something failed, mend that; otherwise give the menu or prompt a --timeout")

// unanswered is for a command with no timeout that has no keyboard to wait for.
// A plan goes on, to show what Enter would lead to.
func (m *machine) unanswered(what string) error {
	if !m.Unattended {
		return env.Abortf("%w, and there is no console", errNobody)
	}
	m.printf("(a node would wait here for %s)", what)
	return nil
}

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
		return m.unanswered("a key")
	}
	k, err := m.keyboard.ReadKey(m.ctx, c.timeout)
	if c.timeout == 0 && errors.Is(err, keyboard.ErrTimeout) { // the keyboard has broken
		return m.unanswered("a key")
	}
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

// ask lets the operator edit a setting. In a plan it stays as it is.
func (m *machine) ask(question string, name word, secret bool, timeout time.Duration) error {
	r, err := m.destination(name)
	if err != nil {
		return err
	}
	if !m.keyboard.Attended() {
		m.partLine = question
		return m.unanswered("the value of " + r.name)
	}
	old := m.settings.text(name.Text)
	m.flush()
	line, err := m.keyboard.ReadLine(m.ctx, question, old.Text, secret, timeout)
	if timeout == 0 && errors.Is(err, keyboard.ErrTimeout) { // the keyboard has broken
		return m.unanswered("the value of " + r.name)
	}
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
