package ipxe

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// A value is a setting's bytes.
type value struct {
	word
	typ *settingType
	// literal is text that stands in for a value of another type, as a host's
	// name does for next-server in a plan.
	literal bool
}

// A scope is a node in the tree of settings. A name is looked up in the scope
// itself, and then in each child in turn.
type scope struct {
	name     string
	stored   map[string]value
	children []*scope
	// provide yields the values that no script has stored.
	provide func(setting) (value, bool)
	// fixed reports the settings that cannot be stored here.
	fixed func(setting) bool
	// family names the meaning of numeric names, where it is not DHCP's.
	family string
	// target makes the scope another name for the one that it returns.
	target func() *scope
	// explicit keeps the scope out of searches that do not name it.
	explicit bool
}

type settings struct {
	root  scope
	links []*scope
	errno uint32
	// version grows with every change.
	version      int
	size, scopes int
}

// A reference is a setting within a scope.
type reference struct {
	setting
	scope *scope
}

func (s *scope) child(name string) *scope {
	for _, child := range s.children {
		if child.name == name {
			return child.resolved()
		}
	}
	return nil
}

func (s *scope) resolved() *scope {
	if s.target != nil {
		return s.target()
	}
	return s
}

func (s *scope) find(key setting) (value, bool) {
	if v, ok := s.stored[key.name]; ok {
		return v, true
	}
	if s.provide != nil {
		if v, ok := s.provide(key); ok {
			return v, true
		}
	}
	for _, child := range s.children {
		if !child.explicit {
			if v, ok := child.resolved().find(key); ok {
				return v, true
			}
		}
	}
	return value{}, false
}

// prioritise puts children with a greater priority setting first.
func (s *scope) prioritise() {
	priorities := map[*scope]int8{}
	for _, child := range s.children {
		child.prioritise()
		if child.explicit { // no search comes to it, and asking it would read the firmware
			continue
		}
		if v, ok := child.resolved().find(setting{name: "priority", tag: ipxeOptions | 1}); ok {
			priorities[child] = int8(v.Text[len(v.Text)-1])
		}
	}
	slices.SortStableFunc(s.children, func(a, b *scope) int { return cmp.Compare(priorities[b], priorities[a]) })
}

// parse reads "scope.scope/name:type". With create, it makes missing scopes.
func (s *settings) parse(name string, create bool) (reference, error) {
	in := &s.root
	if path, rest, scoped := strings.Cut(name, "/"); scoped {
		name = rest
		for part := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' }) {
			next := in.child(part)
			if next == nil && !create {
				return reference{}, fmt.Errorf("there is no scope %s", text.Brief(path))
			}
			if next == nil {
				if s.scopes++; s.scopes > maxScopes {
					return reference{}, env.Abortf("there are more scopes than the limit of %d", maxScopes)
				}
				next = &scope{name: strings.Clone(part)}
				in.children = append(in.children, next)
			}
			in = next
		}
	}
	key, err := parseSetting(name, in.family)
	return reference{key, in}, err
}

// get returns a value with the type that r asks for.
func (r reference) get() (value, bool) {
	v, ok := r.scope.find(r.setting)
	v.typ = cmp.Or(r.typ, v.typ, stringType)
	return v, ok
}

func (v value) format() (word, error) {
	if v.literal {
		return v.word, nil
	}
	s, err := v.typ.format([]byte(v.Text))
	if v.typ == stringType {
		return v.Slice(0, len(s)), err
	}
	return env.Mark(s, v.Origin()), err
}

// text returns what ${name} stands for, which is nothing if anything is amiss.
func (s *settings) text(name string) word {
	if r, err := s.parse(name, false); err == nil {
		if v, ok := r.get(); ok {
			if w, err := v.format(); err == nil {
				return w
			}
		}
	}
	return word{}
}

// assign stores a value from its spelling. An empty one clears the setting.
func (s *settings) assign(r reference, w word) error {
	typ := cmp.Or(r.typ, stringType)
	if typ != stringType && w.Text != "" {
		raw, err := typ.parse(w.Text)
		if err != nil {
			return fmt.Errorf("%s has the type %s, and %s is not of that type", r.name, typ.name, text.Brief(w.Text))
		}
		w = env.Mark(string(raw), w.Origin())
	}
	return s.store(r, value{word: w, typ: typ})
}

func (s *settings) store(r reference, v value) error {
	if r.scope.fixed != nil && r.scope.fixed(r.setting) {
		return fmt.Errorf("%s/%s cannot be changed", r.scope.name, r.name)
	}
	return s.put(r, v)
}

func (s *settings) put(r reference, v value) error {
	cost := func(v value) int {
		if v.Text == "" {
			return 0
		}
		return stepCost + len(r.name) + len(v.Text)
	}
	old := r.scope.stored[r.name]
	if s.size += cost(v) - cost(old); s.size > maxSettings {
		return env.Abortf("the settings hold more than the limit of %d MiB", maxSettings>>20)
	}
	if v.Text != old.Text {
		s.version++
	}
	if r.scope.stored == nil {
		r.scope.stored = map[string]value{}
	}
	if v.Text == "" {
		delete(r.scope.stored, r.name)
	} else {
		r.scope.stored[strings.Clone(r.name)] = v
	}
	if r.name == "priority" {
		s.root.prioritise()
	}
	return nil
}

// preset stores one of the node's Variables. It stands for what the node would
// have been told, so it counts as an outside value, and one without a scope also
// shows under netX.
func (s *settings) preset(assignment string) error {
	name, spelling, _ := strings.Cut(assignment, "=")
	r, err := s.parse(name, true)
	if err != nil {
		return err
	}
	raw, err := r.bytes(spelling)
	if err != nil {
		return err
	}
	v := value{word: env.Mark(string(raw), r.outsideOrigin()), typ: cmp.Or(r.typ, stringType)}
	if link := s.root.child("netX"); r.scope == &s.root && link != nil {
		if err := s.put(reference{r.setting, link}, v); err != nil {
			return err
		}
	}
	return s.put(r, v)
}
