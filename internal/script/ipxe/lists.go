package ipxe

import (
	"fmt"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// A list is a menu, a form or a request's parameters.
type list[T any] struct {
	// heading is a menu's title, or a request's method.
	heading string
	entries []T
	size    int
}

// lists holds lists by name. The default one's name is empty.
type lists[T any] map[string]*list[T]

// create replaces or, with --delete, removes the list that c names.
func (ls *lists[T]) create(c call, heading string) error {
	name := c.options["name"]
	delete(*ls, name)
	switch {
	case c.has("delete"):
		return nil
	case len(*ls) == maxLists:
		return env.Abortf("there are more than the limit of %d", maxLists)
	case *ls == nil:
		*ls = lists[T]{}
	}
	(*ls)[name] = &list[T]{heading: heading}
	return nil
}

func (ls lists[T]) find(name, command string) (*list[T], error) {
	if l := ls[name]; l != nil {
		return l, nil
	}
	if name == "" {
		return nil, fmt.Errorf("no %s command came before it", command)
	}
	return nil, fmt.Errorf("no %s command has made %s", command, text.Brief(name))
}

func (l *list[T]) add(entry T, size int) error {
	if l.size += stepCost + size; l.size > maxList {
		return env.Abortf("the list is longer than the limit of %d KiB", maxList>>10)
	}
	l.entries = append(l.entries, entry)
	return nil
}
