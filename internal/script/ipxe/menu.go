package ipxe

import (
	"cmp"
	"errors"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/keyboard"
)

// An item is a line of a menu or a form. One without a name is a gap.
type item struct {
	name              word
	text              string
	key               keyboard.Key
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
	choices, names, chosen := m.showMenu(menu, c)
	if len(choices) == 0 {
		return errors.New("the menu has no item to choose")
	}
	if m.keyboard.Attended() {
		if chosen, err = m.keyboard.Pick(m.ctx, choices, chosen, c.timeout, retimeout); err != nil && !errors.Is(err, keyboard.ErrTimeout) {
			return asNo(err)
		}
	}
	if c.timeout == 0 && !m.keyboard.Attended() { // it may have broken just now
		if err := m.unanswered("a choice"); err != nil {
			return err
		}
	}
	m.printf("chose %s", choices[chosen].Text)
	return m.settings.assign(r, names[chosen])
}

func (it item) String() string { return cmp.Or(it.text, it.name.Text) }

// showMenu returns the items that can be chosen, their names, and the default's index.
func (m *machine) showMenu(menu *list[item], c call) (choices []keyboard.Choice, names []word, chosen int) {
	if menu.heading != "" {
		m.echof("%s", menu.heading)
	}
	for _, it := range menu.entries {
		if it.name.Text == "" {
			m.echof("     %s", it.text)
			continue
		}
		if c.has("default") && it.name.Text == c.options["default"] || !c.has("default") && it.preferred {
			chosen = len(choices)
		}
		choice := keyboard.Choice{Text: it.String(), Key: it.key}
		m.echof("%s", choice.Line(len(choices)))
		choices, names = append(choices, choice), append(names, it.name)
	}
	return choices, names, chosen
}

// present asks for each of a form's settings in turn.
func (m *machine) present(c call) error {
	form, err := m.takeMenu(c, "form")
	if err != nil {
		return err
	}
	m.Pacer.Work(form.size)
	m.echof("%s", form.heading)
	for _, it := range form.entries {
		if it.name.Text == "" {
			m.echof("%s", it.text)
		} else if err := m.ask(it.String()+": ", it.name, it.secret, 0); err != nil {
			return err
		}
	}
	return nil
}
