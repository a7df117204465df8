package grub

import (
	"cmp"
	"errors"
	"fmt"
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
	m.addToMenu(e, c.option("hotkey").Text)
	return nil
}

func (m *machine) addToMenu(e *entry, hotkey string) {
	if len(hotkey) == 1 {
		e.Key = keyboard.Key(hotkey[0])
	}
	m.menu.entries = append(m.menu.entries, e)
	m.hold(2*stepCost + len(e.id.Text) + len(e.body.source))
	for _, arg := range e.args {
		m.hold(stepCost/2 + len(arg.Text))
	}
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
		if m.rival != nil && m.result == nil {
			if err := m.rival.compare(e, how); err != nil {
				m.end(err)
				return
			}
		}
		switch {
		case e == nil:
			return
		case how != byTimeout:
			m.runEntry(e, false)
			if how == byPlan {
				m.end(m.cause)
			}
		default:
			if failed := m.runWithFallbacks(e); !mode.passThrough && m.result == nil {
				if !failed {
					m.printf("this GRUB takes no fallback after an entry whose last command succeeds, and would wait at its menu")
				}
				m.end(m.cause)
			}
		}
		if mode.passThrough {
			return
		}
	}
}

// runWithFallbacks reports whether GRUB would count the last entry as a failure.
func (m *machine) runWithFallbacks(e *entry) (failed bool) {
	for tried := map[*entry]bool{}; m.result == nil; {
		if m.runEntry(e, true) == success && m.dialect.has(fallbackOnError) {
			return false
		}
		tried[e] = true
		if e = m.nextFallback(); e == nil {
			break
		}
		m.printf("going on with the fallback")
		if tried[e] {
			m.settle(m.Pacer.Pause(m.ctx, "loops"))
		}
	}
	return true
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
	// A countdown uses the timeout up, so a menu in the entry does not see it.
	if m.hidesMenu() {
		defer m.unset("timeout_style")
	}
	if seconds != 0 || m.hidesMenu() {
		defer m.unset("timeout")
	}
	var err error
	switch {
	case m.result != nil:
	case m.follow != nil:
		return m.follow(index)
	case m.answers != "":
		var name string
		name, m.answers = cutEntry(m.answers)
		if index = m.menu.asWritten(name); index < 0 {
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

func (m *machine) hidesMenu() bool {
	style := m.get("timeout_style").Text
	return style == "hidden" || style == "countdown"
}

func (m *machine) list() {
	entries := m.menu.entries
	for i, e := range entries[:min(len(entries), maxListed)] {
		m.echof("%s", e.Line(i))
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
	if timeout > 0 && m.hidesMenu() {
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
// still going, m.cause says why, and the status is that of its last command.
func (m *machine) runEntry(e *entry, timedOut bool) (last status) {
	m.at, m.cause, m.unansweredDisk, m.slip, m.probes = e.at, nil, false, nil, nil
	if m.printf("chose %s", e.Text); e.restricted && m.isSet("superusers") {
		if timedOut { // GRUB would wait for the password, and not go on to the fallback
			m.end(errPassword)
		}
		return m.settle(errPassword)
	}
	if m.Chose != nil {
		m.Chose(e.Text, e.at.file)
	}
	chosen := env.Mark(strings.ReplaceAll(e.id.Text, ">", ">>"), e.id.Origin())
	if m.isSet("chosen") {
		chosen = concat(m.get("chosen"), concat(own(">"), chosen))
	}
	path := m.get("default")
	_, rest := cutEntry(path.Text)
	run := func() status {
		m.setExported("chosen", chosen)
		if rest != "" {
			m.set("default", path.From(len(path.Text)-len(rest)))
		} else if !m.dialect.has(sharedVariables) {
			m.unset("default")
		}
		return m.runBody(e)
	}

	defer m.unset("timeout")
	defer m.restore("default")()
	defer m.restore("chosen")()
	if e.submenu {
		m.inNewScope(func() {
			if timedOut {
				m.set("timeout", own("0"))
			}
			last = m.nested(&frame{e.args}, run)
			m.nested(m.frame, func() status {
				m.showMenu(menuMode{nested: true, passThrough: timedOut})
				return success
			})
		})
	} else {
		last = m.nested(&frame{e.args}, run)
	}
	if m.at = e.at; m.gaveUpOnDisk() {
		m.end(fmt.Errorf("the entry looks for a local disk, so %w", env.ErrLocalDisk))
	}
	m.cause = cmp.Or(m.cause, e.at.wrap(fmt.Errorf("the entry %.80q boots nothing", e.Text)))
	return last
}

func (m *machine) runBody(e *entry) status {
	m.inEntries++
	m.setStatus(success)
	last := m.runScript(e.body)
	m.inEntries--
	m.flow.returning = false
	// The builds that boot after a failure also take an empty last line for a success.
	lastLine := e.body.source[strings.LastIndexByte(e.body.source, '\n')+1:]
	if !m.dialect.has(bootOnSuccess) && strings.TrimSpace(lastLine) == "" {
		last = success
	}
	switch {
	case !m.kernel.isLoaded() || m.result != nil:
	case last != success && m.dialect.has(bootOnSuccess):
		m.cause = cmp.Or(m.cause, e.at.wrap(errors.New("the entry's last command has failed, so this GRUB does not start its kernel")))
	default:
		m.at = m.kernel.at
		return m.settle(m.boot())
	}
	return last
}
