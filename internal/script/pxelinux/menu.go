package pxelinux

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ibboot/ibboot/internal/text"
)

// A menu is one screen of menu.c32: the top menu or a submenu.
type menu struct {
	tag     string
	parent  *menu
	door    *entry // the parent's entry that opens this menu
	entries []*entry
	marked  *entry // the default; nil means the first entry

	// A submenu starts with what its parent has at MENU BEGIN.
	timeout            bool
	onTimeout, onError line
}

// An entry is one row of a menu.
type entry struct {
	command
	action action
	target string // of MENU GOTO or MENU EXIT
	menu   *menu

	isDefault, hidden, disabled, password bool
}

// An action is what Enter does on an entry.
type action int

const (
	runCommand action = iota
	openMenu          // MENU BEGIN or MENU GOTO
	leaveMenu         // MENU EXIT or MENU QUIT
	showHelp
)

// errMenuEnds means that the menu gives way to PXELINUX's prompt.
var errMenuEnds = errors.New("the menu ends without starting anything")

// defaultEntry returns the entry that a timeout starts.
func (m *menu) defaultEntry() *entry { return cmp.Or(m.marked, m.entries[0]) }

// highlighted returns the entry that the cursor starts on. That is the default,
// unless it is disabled and at one end of the menu.
func (m *menu) highlighted() *entry {
	i, last := slices.Index(m.entries, m.defaultEntry()), len(m.entries)-1
	if i == 0 {
		for i < last && m.entries[i].disabled {
			i++
		}
	}
	if i == last {
		for i > 0 && m.entries[i].disabled {
			i--
		}
	}
	return m.entries[i]
}

func (e *entry) runs() bool { return e.action == runCommand && !e.disabled }

// choose returns what a menu starts with nobody at the keyboard.
func (s *session) choose(ctx context.Context, c *config) (command, error) {
	m := c.start
	if len(m.entries) == 0 {
		return command{}, c.errorf("no LABEL is in the menu, so %w", errMenuEnds)
	}
	if c.ui.text != "" && c.initial.text != "" && c.menuLabel(firstWord(c.initial.text)) == nil {
		s.warn(c.initial.errorf("DEFAULT names no LABEL, so the menu ignores it"))
	}
	def := m.defaultEntry()
	// The countdown stops when the cursor has to leave the default. A hidden menu
	// has no cursor, but shows itself and waits if its default starts nothing.
	countdown := m.timeout && m.highlighted() == def
	if c.hiddenMenu {
		countdown = m.timeout && (def.runs() || m.onTimeout.text != "")
	}
	switch {
	case !c.shiftKey && !countdown && !c.totalTimeout:
		return s.waitInMenu(ctx, c)
	case !c.shiftKey && m.onTimeout.text != "":
		return c.menuCommand(m.onTimeout), nil
	case !def.runs():
		return command{}, def.errorf("the default is %s, so %w; put MENU DEFAULT on a label of that menu", def.describe(), errMenuEnds)
	}
	return def.command, nil
}

// waitInMenu returns the entry that Enter starts, once that has been pressed.
func (s *session) waitInMenu(ctx context.Context, c *config) (command, error) {
	cmd, err := c.onEnter()
	if err == nil {
		err = s.awaitEnter(ctx, cmd.place, "the highlighted entry, "+text.Escape(cmd.label))
	}
	return cmd, err
}

// onEnter chooses for a menu that would wait for ever. It takes the highlighted
// entry or nothing: any other may be one that wipes a disk.
func (c *config) onEnter() (command, error) {
	const waits = "PXELINUX would wait for a key"
	m := c.start
	e := m.highlighted()
	switch {
	case !e.runs():
		return command{}, e.errorf("%s on %s; put MENU DEFAULT on a label of that menu", waits, e.describe())
	case e.password:
		return command{}, e.errorf("%s and then for the password of LABEL %.80q; add a TIMEOUT to boot it without one", waits, e.label)
	case m.marked == nil && m.onTimeout.text != "" && c.menuCommand(m.onTimeout).place != e.place:
		// The entry merely comes first, and the config's author meant another.
		return command{}, m.onTimeout.errorf("ONTIMEOUT never applies, and %s on LABEL %.80q; add a TIMEOUT, or MENU DEFAULT", waits, e.label)
	}
	return e.command, nil
}

// describe names an entry that starts nothing.
func (e *entry) describe() string {
	switch {
	case e.disabled:
		return "a separator or a disabled label"
	case e.action == openMenu:
		return fmt.Sprintf("the submenu %.80q", e.target)
	case e.action == showHelp:
		return "a help page"
	}
	return "an entry that leaves the menu"
}
