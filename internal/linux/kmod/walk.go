package kmod

import "fmt"

// Walker visits modules in the order of loading, each one once.
type Walker struct {
	Index *Index
	Visit func(*Module) error
	// Warn is called for a soft dependency that failed. The walk goes on without it.
	Warn func(error)

	done map[string]bool
}

// Walk visits the named module and all that it needs. One that failed is tried
// again by the next call that needs it.
func (w *Walker) Walk(name string) (err error) {
	name = canonical(name)
	if w.done[name] {
		return nil
	}
	m, err := w.Index.Module(name)
	if err != nil {
		return err
	}
	if w.done == nil {
		w.done = map[string]bool{}
	}
	w.done[name] = true // set early, so that a dependency cycle ends
	defer func() { w.done[name] = err == nil }()

	w.walkSoft(m.pre)
	for _, need := range m.Depends {
		if err := w.Walk(need); err != nil {
			return fmt.Errorf("%s needs %w", name, err)
		}
	}
	if err := w.Visit(m); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	w.walkSoft(m.post)
	return nil
}

func (w *Walker) walkSoft(aliases []string) {
	for _, alias := range aliases {
		names, err := w.Index.providers(alias)
		if err != nil {
			w.Warn(err)
		}
		for _, name := range names {
			if err := w.Walk(name); err != nil {
				w.Warn(err)
			}
		}
	}
}
