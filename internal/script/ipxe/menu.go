package ipxe

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/ibboot/ibboot/internal/script/env"
)

// An item is a line of a menu or a form. One without a name is a gap.
type item struct {
	name              word
	text              string
	key               key
	preferred, secret bool
}

func (m *machine) newMenu(c call) error { return m.menus.create(c, env.Join(c.args).Text) }

func (m *machine) item(c call) error {
	k, err := c.key()
	if err != nil {
		return err
	}
	it := item{key: k, preferred: c.has("default"), secret: c.has("secret")}
	if !c.has("gap") && len(c.args) > 0 {
		it.name, c.args = c.args[0], c.args[1:]
	}
	it.text = env.Join(c.args).Text
	menu, err := m.menus.find(cmp.Or(c.options["menu"], c.options["form"]), "menu")
	if err != nil {
		return err
	}
	return menu.add(it, len(it.name.Text)+len(it.text))
}

// takeMenu returns a menu, which is used up unless the call has --keep.
func (m *machine) takeMenu(c call, kind string) (*list[item], error) {
	menu, err := m.menus.find(c.options[kind], kind)
	if !c.has("keep") {
		delete(m.menus, c.options[kind])
	}
	return menu, err
}

// choose prints a numbered list rather than drawing a screen, which suits a
// serial console and its log.
func (m *machine) choose(c call) error {
	r, err := m.destination(c.args[0])
	if err != nil {
		return err
	}
	retimeout, err := c.milliseconds("retimeout")
	if err != nil {
		return err
	}
	menu, err := m.takeMenu(c, "menu")
	if err != nil {
		return err
	}
	m.Pacer.Work(menu.size)
	choices, chosen := m.showMenu(menu, c)
	if len(choices) == 0 {
		return errors.New("the menu has no item to choose")
	}
	if m.attended() {
		countdown := ""
		if c.timeout > 0 {
			countdown = fmt.Sprintf("; %d is taken in %v", chosen+1, c.timeout)
		}
		m.printf("type a number or use the arrow keys, then Enter%s", countdown)
		if chosen, err = m.pick(choices, chosen, c.timeout, retimeout); err != nil {
			return err
		}
	}
	m.printf("chose %s", choices[chosen])
	return m.settings.assign(r, choices[chosen].name)
}

func (it item) String() string { return cmp.Or(it.text, it.name.Text) }

// showMenu returns the items that can be chosen, and the default's index.
func (m *machine) showMenu(menu *list[item], c call) (choices []item, chosen int) {
	if menu.heading != "" {
		m.printf("%s", menu.heading)
	}
	for _, it := range menu.entries {
		if it.name.Text == "" {
			m.printf("     %s", it.text)
			continue
		}
		if c.has("default") && it.name.Text == c.options["default"] || !c.has("default") && it.preferred {
			chosen = len(choices)
		}
		choices = append(choices, it)
		shortcut := ""
		if ' ' < it.key && it.key < 0x7f {
			shortcut = fmt.Sprintf(" [%c]", rune(it.key))
		}
		m.printf("%3d) %s%s", len(choices), it, shortcut)
	}
	return choices, chosen
}

// pick reads keys until one of the choices is made. The first key replaces the
// timeout with retimeout.
func (m *machine) pick(choices []item, chosen int, timeout, retimeout time.Duration) (int, error) {
	for typed := 0; ; timeout = retimeout {
		k, err := m.readKey(timeout)
		if errors.Is(err, errTimeout) {
			return chosen, nil
		}
		if err != nil {
			return 0, err
		}
		for i, it := range choices {
			if it.key != 0 && it.key == k {
				chosen, k = i, keyEnter
				break
			}
		}
		switch {
		case k == keyEnter:
			m.Pacer.Reset()
			return chosen, nil
		case k == keyEscape || k == keyInterrupt:
			return 0, errCancelled
		case k == keyUp:
			chosen, typed = max(chosen-1, 0), 0
		case k == keyDown:
			chosen, typed = min(chosen+1, len(choices)-1), 0
		case '0' <= k && k <= '9':
			if typed = 10*typed + int(k-'0'); typed > len(choices) {
				typed = int(k - '0')
			}
			if 1 <= typed && typed <= len(choices) {
				chosen = typed - 1
			}
		default:
			typed = 0
		}
		m.printf("> %d) %s", chosen+1, choices[chosen])
	}
}

// present asks for each of a form's settings in turn.
func (m *machine) present(c call) error {
	form, err := m.takeMenu(c, "form")
	if err != nil {
		return err
	}
	m.Pacer.Work(form.size)
	m.printf("%s", form.heading)
	for _, it := range form.entries {
		if it.name.Text == "" {
			m.printf("%s", it.text)
		} else if err := m.ask(it.String()+": ", it.name, it.secret, 0); err != nil {
			return err
		}
	}
	return nil
}
