package grub

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/keyboard"
	"github.com/ibboot/ibboot/internal/text"
)

// maxListed bounds the entries that are printed. Any other can still be chosen.
const maxListed = 200

const timeoutAdvice = "set timeout and default in the config that holds this menu, or export them from the one that leads to it"

var (
	errAtMenu = report.NewFault(report.BadScript, "waiting for a key: the menu has no timeout, and starts nothing by itself",
		"choose an entry on the node's console", timeoutAdvice)
	errAtRead = report.NewFault(report.BadScript, "waiting for a line to be typed", "type it on the node's console, or take read out of the config")
	errWaits  = report.NewFault(report.BadScript, "the menu has no timeout, so it waits for a key, and there is nobody to press one", timeoutAdvice,
		"to see what an entry would boot, give ibboot plan -set choose=ENTRY (docs/grub.md)")
	errNoReader = errors.New("read waits for a line to be typed, and there is nobody to type one")
	errPassword = report.NewFault(report.BadScript, "the entry waits for a user's password, which ibboot does not ask for",
		"give the entry the option --unrestricted, or do not set superusers")
)

type menu struct {
	entries []*entry
	// lost is the first mistake that has cost the menu an entry, and beforeLost
	// counts the entries that have kept their numbers.
	lost       *env.Error
	beforeLost int
}

// lose records a failure that may have cost the menu an entry.
func (mn *menu) lose(err *env.Error) {
	if mn.lost == nil {
		mn.lost, mn.beforeLost = err, len(mn.entries)
	}
}

type entry struct {
	keyboard.Choice
	at         place
	id         word
	args       []word // the title comes first
	body       script
	submenu    bool
	restricted bool
}

func (m *machine) addEntry(c call) error {
	switch {
	case c.block == nil:
		return errors.New("no { follows on its line")
	case len(c.args) == 0:
		return errors.New("it has no title")
	}
	e := &entry{
		Choice: keyboard.Choice{Text: c.args[0].Text}, at: m.at, id: c.args[0], args: c.args, body: *c.block,
		submenu: c.name == "submenu", restricted: c.has("users") || !c.has("unrestricted"),
	}
	if c.has("id") {
		e.id = c.option("id")
	}
	if key := c.option("hotkey").Text; len(key) == 1 {
		e.Key = keyboard.Key(key[0])
	}
	m.menu.entries = append(m.menu.entries, e)
	m.hold(2*stepCost + len(e.id.Text) + len(e.body.source))
	for _, arg := range e.args {
		m.hold(stepCost/2 + len(arg.Text))
	}
	return nil
}

// cutEntry splits a path such as "2>Rescue" at its first >. In a name, >> is a >.
func cutEntry(path string) (name, rest string) {
	for i := 0; i < len(path); i++ {
		if strings.HasPrefix(path[i:], ">>") {
			i++
		} else if path[i] == '>' {
			path, rest = path[:i], path[i+1:]
			break
		}
	}
	return strings.ReplaceAll(path, ">>", ">"), rest
}

// find returns the index of the entry with a number, a title or an id, or -1. As
// in GRUB, a name that starts with a digit is a number.
func (m *machine) find(name string) (index int, byName bool) {
	m.Pacer.Work(len(m.menu.entries))
	n, _, isNumber := cutNumber(name, 0)
	switch {
	case !isNumber:
		return slices.IndexFunc(m.menu.entries, func(e *entry) bool { return e.Text == name || e.id.Text == name }), true
	case n < uint64(len(m.menu.entries)):
		return int(n), false
	}
	return -1, false
}

// mistaken returns the mistake but for which a number or a name might mean
// another entry than the one that find has returned.
func (mn *menu) mistaken(index int, byName bool) *env.Error {
	if index < 0 || !byName && index >= mn.beforeLost {
		return mn.lost
	}
	return nil
}

// defaultEntry returns the index that $default names, or else the first.
func (m *machine) defaultEntry() (index int, mistake *env.Error) {
	path := m.get("default")
	m.settle(m.RequireOwn("choose a menu entry", path))
	name, _ := cutEntry(path.Text)
	index, byName := m.find(name)
	if index < 0 && name == "" {
		index, byName = 0, false
	}
	if mistake = m.menu.mistaken(index, byName); index < 0 && mistake == nil {
		m.printf("warning: the default, %s, is no entry of the menu at %s line %d, so its first is the default", text.Brief(name), m.at.file, m.at.line)
	}
	return max(index, 0), mistake
}

// nextFallback takes the next entry off $fallback, or returns nil.
func (m *machine) nextFallback() *entry {
	for m.result == nil {
		list := m.get("fallback")
		m.settle(m.RequireOwn("choose a menu entry", list))
		name := strings.TrimLeft(list.Text, env.Blanks)
		if name == "" {
			break
		}
		rest := ""
		// A title may hold spaces.
		if index, byName := m.find(name); index < 0 || !byName {
			end := strings.IndexAny(name+" ", env.Blanks)
			name, rest = name[:end], name[end:]
		}
		m.set("fallback", list.From(len(list.Text)-len(rest)))
		switch index, byName := m.find(name); {
		case m.menu.mistaken(index, byName) != nil:
			m.end(m.menu.lost)
		case index >= 0 && m.step():
			return m.menu.entries[index]
		case m.step():
			m.printf("warning: the fallback %s is no entry of the menu", text.Brief(name))
		}
	}
	return nil
}

// A menuMode says how a menu was reached.
type menuMode struct {
	// nested lets Escape leave the menu.
	nested bool
	// passThrough is for a submenu that a timeout chose. If its own default fails,
	// the fallback of the menu around it has its turn.
	passThrough bool
}

// showMenu runs the scope's menu, if it has entries. Where GRUB would show the menu
// again after a default that has failed, it ends the run, so that ibboot tries again.
func (m *machine) showMenu(mode menuMode) {
	for len(m.menu.entries) > 0 && m.result == nil {
		m.at = m.menu.entries[0].at
		e, how := m.choose(mode)
		switch {
		case e == nil:
			return
		case how != byTimeout:
			m.runEntry(e, false)
			if how == byPlan {
				m.end(m.cause)
			}
		default:
			m.runWithFallbacks(e)
			if !mode.passThrough {
				m.end(m.cause)
			}
		}
		if mode.passThrough {
			return
		}
	}
}

func (m *machine) runWithFallbacks(e *entry) {
	for tried := map[*entry]bool{}; m.result == nil; {
		m.runEntry(e, true)
		tried[e] = true
		if e = m.nextFallback(); e == nil {
			return
		}
		m.printf("going on with the fallback")
		if tried[e] {
			m.settle(m.Pacer.Pause(m.ctx, "loops"))
		}
	}
}

// A chooser is what has chosen an entry.
type chooser int

const (
	byTimeout chooser = iota
	byOperator
	byPlan
)

// choose returns the entry to run, or nil if the menu is left or the run has ended.
func (m *machine) choose(mode menuMode) (*entry, chooser) {
	index, mistake := m.defaultEntry()
	how := byTimeout
	seconds, _, timesOut := cutNumber(m.get("timeout").Text, 0)
	timesOut = timesOut && int32(seconds) >= 0
	var err error
	switch {
	case m.result != nil:
	case m.answers != "":
		var name string
		name, m.answers = cutEntry(m.answers)
		if index, _ = m.find(name); index < 0 {
			m.list()
			err = report.AsBadOption(fmt.Errorf("the setting choose names %s, which is no entry of this menu", text.Brief(name)))
		}
		how = byPlan
	case timesOut && (seconds == 0 || !m.keyboard.Attended()):
	case !m.keyboard.Attended():
		m.list()
		err = errWaits
	case timesOut:
		index, how, err = m.ask(index, duration(seconds), mode)
	default:
		index, how, err = m.ask(index, 0, mode)
	}
	switch {
	case errors.Is(err, keyboard.ErrCancelled):
		return nil, how
	case err != nil && m.menu.lost != nil:
		m.cause = m.menu.lost
		m.giveUp(err)
	case err != nil:
		m.end(err)
	case how == byTimeout && mistake != nil:
		m.end(mistake)
	}
	if m.result != nil {
		return nil, how
	}
	return m.menu.entries[index], how
}

func (m *machine) list() {
	entries := m.menu.entries
	for i, e := range entries[:min(len(entries), maxListed)] {
		m.printf("%s", e.Line(i))
	}
	if len(entries) > maxListed {
		m.printf("     and %d more", len(entries)-maxListed)
	}
}

// waitForPerson reports a wait that has no end of its own, until done is called.
func (m *machine) waitForPerson(why error) (done func()) {
	if m.Waiting == nil {
		m.printf("%v", m.at.wrap(why))
		return func() {}
	}
	return m.Waiting(m.at.wrap(why))
}

// ask lets the operator choose. A timeout of 0 means none, and any key ends one.
func (m *machine) ask(index int, timeout time.Duration, mode menuMode) (int, chooser, error) {
	var choices []keyboard.Choice
	for _, e := range m.menu.entries {
		choices = append(choices, e.Choice)
	}
	if style := m.get("timeout_style").Text; timeout > 0 && (style == "hidden" || style == "countdown") {
		m.printf("%s is taken in %v; Escape shows the menu", choices[index].Text, timeout)
		shortcut := -1
		err := m.keyboard.Sleep(m.ctx, timeout, false, func(k keyboard.Key) bool {
			shortcut = keyboard.Shortcut(choices, k)
			return shortcut >= 0 || k == keyboard.Escape
		})
		switch {
		case !errors.Is(err, keyboard.ErrCancelled):
			return index, byTimeout, err
		case shortcut >= 0:
			return shortcut, byOperator, nil
		}
		timeout = 0
	}
	m.list()
	for ; ; timeout = 0 {
		done := func() {}
		if timeout == 0 {
			done = m.waitForPerson(errAtMenu)
		}
		picked, err := m.keyboard.Pick(m.ctx, choices, index, timeout, 0)
		switch done(); {
		case errors.Is(err, keyboard.ErrTimeout) && timeout > 0:
			return index, byTimeout, nil
		case errors.Is(err, keyboard.ErrTimeout): // the keyboard has broken
			return 0, byTimeout, errWaits
		case err != nil && m.ctx.Err() != nil:
			return 0, byTimeout, fmt.Errorf("waiting for a key at the menu: %w", err)
		case !errors.Is(err, keyboard.ErrCancelled) || mode.nested:
			return picked, byOperator, err
		}
	}
}

// runEntry runs an entry, and boots what it has loaded. If it returns with the run
// still going, m.cause says why.
func (m *machine) runEntry(e *entry, timedOut bool) {
	m.at, m.cause, m.wantsDisk = e.at, nil, false
	if m.printf("chose %s", e.Text); e.restricted && m.isSet("superusers") {
		m.settle(errPassword)
		return
	}
	chosen := env.Mark(strings.ReplaceAll(e.id.Text, ">", ">>"), e.id.Origin())
	if m.isSet("chosen") {
		chosen = concat(m.get("chosen"), concat(own(">"), chosen))
	}
	path := m.get("default")
	_, rest := cutEntry(path.Text)
	run := func() status {
		m.setExported("chosen", chosen)
		if rest == "" {
			m.unset("default")
		} else {
			m.set("default", path.From(len(path.Text)-len(rest)))
		}
		m.runBody(e)
		return success
	}

	defer m.unset("timeout")
	defer m.restore("default")()
	defer m.restore("chosen")()
	if e.submenu {
		m.inNewScope(func() {
			if timedOut {
				m.set("timeout", own("0"))
			}
			m.nested(&frame{e.args}, run)
			m.nested(m.frame, func() status {
				m.showMenu(menuMode{nested: true, passThrough: timedOut})
				return success
			})
		})
	} else {
		m.nested(&frame{e.args}, run)
	}
	if m.at = e.at; m.gaveUpOnDisk() {
		m.end(fmt.Errorf("the entry looks for a local disk, so %w", env.ErrLocalDisk))
	}
	m.cause = cmp.Or(m.cause, e.at.wrap(fmt.Errorf("the entry %.80q boots nothing", e.Text)))
}

func (m *machine) runBody(e *entry) {
	m.inEntries++
	m.setStatus(success)
	m.runScript(e.body)
	m.inEntries--
	if m.flow.returning = false; m.kernel.Kernel != nil && m.result == nil {
		m.at = m.kernel.at
		m.settle(m.boot())
	}
}
