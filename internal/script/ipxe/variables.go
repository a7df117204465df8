package ipxe

import (
	"cmp"
	"fmt"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// destination parses the name of a setting that a command will store.
func (m *machine) destination(name word) (reference, error) {
	if err := m.RequireOwn("name a setting to change", name); err != nil {
		return reference{}, err
	}
	return m.settings.parse(name.Text, true)
}

func (m *machine) set(c call) error {
	r, err := m.destination(c.args[0])
	if err != nil {
		return err
	}
	return m.settings.assign(r, env.Join(c.args[1:]))
}

func (m *machine) inc(c call) error {
	r, err := m.destination(c.args[0])
	if err != nil {
		return err
	}
	v, ok := r.get()
	if !ok {
		v.typ = cmp.Or(r.typ, int32Type)
	}
	if v.typ.width == 0 {
		return fmt.Errorf("%s has the type %s; set it as %[1]s:int32 to count with it", r.name, v.typ.name)
	}
	n, err := number([]byte(v.Text), v.typ.signed)
	if err != nil {
		return fmt.Errorf("%s: %w", r.name, err)
	}
	step, from := uint32(1), v.Origin()
	if len(c.args) > 1 {
		if step, err = parseInteger(c.args[1].Text); err != nil {
			return err
		}
		from = max(from, c.args[1].Origin())
	}
	return m.storeBytes(r, bigEndian(n+uint64(step), v.typ.width), v.typ, from)
}

// storeBytes stores a value whose type is typ, unless r names another.
func (m *machine) storeBytes(r reference, b []byte, typ *settingType, from env.Origin) error {
	return m.settings.store(r, value{word: env.Mark(string(b), from), typ: cmp.Or(r.typ, typ)})
}

func (m *machine) show(c call) error {
	r, err := m.settings.parse(c.args[0].Text, false)
	if err != nil {
		return err
	}
	v, ok := r.get()
	if !ok {
		return fmt.Errorf("%s is not set", text.Brief(r.name))
	}
	w, err := v.format()
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", r.name, err)
	case c.has("quiet"):
		m.echof("%s", w.Text)
	default:
		m.echof("%s:%s = %s", r.name, v.typ.name, w.Text)
	}
	return nil
}
