package grub

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// A scope is the variables and the menu of a config or a submenu.
type scope struct {
	variables map[string]variable
	menu      menu
	// held counts the bytes in this scope and in those around it.
	held int
	// status is $?, which GRUB does not export: it is empty until a command has run.
	status    status
	hasStatus bool
	// slip is the last attempt to set $default, if that has failed.
	slip *slip
}

func (s *scope) setStatus(last status) { s.status, s.hasStatus = last, true }

type variable struct {
	word
	exported bool
	// fixed is for what the lease has said. GRUB ignores a new value for that.
	fixed bool
}

// inNewScope runs with the variables that the dialect passes on, and loses what that sets.
func (m *machine) inNewScope(run func()) {
	outer := m.scope
	m.scope = &scope{variables: map[string]variable{}, held: outer.held}
	defer func() { m.scope = outer }()
	m.Pacer.Work(len(outer.variables) * stepCost)
	all := m.dialect.has(sharedVariables)
	for name, v := range outer.variables {
		if v.exported || all {
			m.store(name, v)
		}
	}
	if all {
		m.status, m.hasStatus = outer.status, outer.hasStatus
	}
	if all || m.isSet("default") {
		m.slip = outer.slip
	}
	run()
}

// hold accounts for memory, and ends the run past the limit.
func (m *machine) hold(bytes int) {
	if m.held += bytes; m.held > maxHeld {
		m.end(fmt.Errorf("the variables and entries take more than the limit of %d MiB", maxHeld>>20))
	}
}

// canonical resolves a name that stands for another variable.
func (m *machine) canonical(name string) string {
	switch name {
	case "pxe_default_server":
		return "net_default_server"
	case "net_default_ip", "net_default_mac":
		return "net_" + m.get("net_default_interface").Text + strings.TrimPrefix(name, "net_default")
	}
	return name
}

func (m *machine) get(name string) word { return m.variables[m.canonical(name)].word }

func (m *machine) isSet(name string) bool {
	_, ok := m.variables[name]
	return ok
}

func (m *machine) store(name string, v variable) {
	m.unset(name)
	m.variables[name] = v
	m.hold(stepCost + len(name) + len(v.Text))
}

func (m *machine) set(name string, value word) {
	name = m.canonical(name)
	if n := len(value.Text); name == "root" && n > 1 && value.Text[0] == '(' && value.Text[n-1] == ')' {
		value = value.Slice(1, n-1)
	}
	if old, ok := m.variables[name]; !ok || old.word != value && !old.fixed {
		m.store(name, variable{word: value, exported: old.exported})
		m.version++
	}
}

func (m *machine) unset(name string) {
	if old, ok := m.variables[name]; ok {
		delete(m.variables, name)
		m.hold(-stepCost - len(name) - len(old.Text))
	}
}

func (m *machine) export(name string) {
	v := m.variables[name]
	v.exported = true
	m.store(name, v)
}

// setExported is for the variables that GRUB provides.
func (m *machine) setExported(name string, value word) {
	m.set(name, value)
	m.export(name)
}

// restore returns a function that gives a variable back the value that it has now.
func (m *machine) restore(name string) func() {
	old, wasSet := m.variables[name]
	return func() {
		if wasSet {
			m.store(name, variable{word: old.word, exported: m.variables[name].exported})
		} else {
			m.unset(name)
		}
	}
}

// setNamed sets a variable that the config names.
func (m *machine) setNamed(name, value word) error {
	if err := m.RequireOwn("name a variable to change", name); err != nil {
		return err
	}
	m.set(name.Text, value)
	return nil
}

func (m *machine) unsetNamed(name word) error {
	if err := m.RequireOwn("name a variable to change", name); err != nil {
		return err
	}
	switch name := m.canonical(name.Text); {
	case name == "root" || name == "prefix" || name == "net_default_server" || m.variables[name].fixed: // these stay exported
		m.set(name, word{})
	default:
		m.unset(name)
	}
	return nil
}

// assign runs NAME=VALUE.
func (m *machine) assign(w word) error {
	equals := strings.IndexByte(w.Text, '=')
	if equals < 0 {
		return fmt.Errorf("%s is not NAME=VALUE", text.Brief(w.Text))
	}
	if err := m.RequireOwn("name a variable to change", w.Slice(0, equals+1)); err != nil {
		return err
	}
	if err := text.CheckVisible(w.Text[:equals]); err != nil {
		m.warnf("%v", m.at.wrap(fmt.Errorf("the variable's name %w", err)))
	}
	m.set(w.Text[:equals], w.From(equals+1))
	return nil
}

// setCommand ignores all but its first argument, as GRUB does. It lists nothing
// without one, since values may be secret.
func (m *machine) setCommand(c call) error {
	if len(c.args) == 0 {
		return nil
	}
	return m.assign(c.args[0])
}

var errNoName = errors.New("it needs a variable's name")

func (m *machine) unsetCommand(c call) error {
	if len(c.args) == 0 {
		return errNoName
	}
	return m.unsetNamed(c.args[0])
}

func (m *machine) exportCommand(c call) error {
	if len(c.args) == 0 {
		return errNoName
	}
	for _, name := range c.args {
		if err := m.RequireOwn("name a variable to export", name); err != nil {
			return err
		}
		m.export(m.canonical(name.Text))
	}
	return nil
}

// count is increment and decrement.
func (m *machine) count(c call) error {
	if len(c.args) != 1 {
		return errNoName
	}
	old, step := m.get(c.args[0].Text), int64(1)
	if _, _, ok := cutNumber(strings.TrimPrefix(old.Text, "-"), 0); !ok {
		return fmt.Errorf("%s holds no number", text.Brief(c.args[0].Text))
	}
	if c.name == "decrement" {
		step = -1
	}
	return m.setNamed(c.args[0], env.Mark(strconv.FormatInt(int64(signed(old.Text))+step, 10), old.Origin()))
}

// setOrPrint ends a command that has the option --set.
func (m *machine) setOrPrint(c call, value word) error {
	if c.has("set") {
		return m.setNamed(c.option("set"), value)
	}
	m.echof("%s", value.Text)
	return nil
}

func (m *machine) tr(c call) error {
	const lower, upper = "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	args := c.args
	switch {
	case len(args) > 1:
	case c.has("downcase"):
		args = append([]word{own(upper), own(lower)}, args...)
	case c.has("upcase"):
		args = append([]word{own(lower), own(upper)}, args...)
	}
	if name := c.option("set").Text; len(args) == 2 && m.isSet(name) {
		args = append(args, m.get(name))
	}
	if len(args) != 3 || len(args[0].Text) != len(args[1].Text) {
		return errors.New("it takes two sets of the same length, and a text")
	}
	from, to := args[0], args[1]
	var index [256]int // in from, plus 1
	for i := len(from.Text) - 1; i >= 0; i-- {
		index[from.Text[i]] = i + 1
	}
	out, origins := []byte(args[2].Text), []byte(args[2].Origins)
	for i, b := range out {
		if j := index[b] - 1; j >= 0 {
			out[i], origins[i] = to.Text[j], max(origins[i], from.Origins[j], to.Origins[j])
		}
	}
	return m.setOrPrint(c, word{Text: string(out), Origins: string(origins)})
}
