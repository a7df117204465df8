package grub

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/keyboard"
	"github.com/ibboot/ibboot/internal/text"
)

// This file is Red Hat's blscfg, which makes a menu entry of each file in
// /loader/entries. It follows that command, and not the Boot Loader Specification.

// A blsEntry is one of those files.
type blsEntry struct {
	id, file string
	settings []setting
}

func (e *blsEntry) all(key string) (values []string) {
	for _, s := range e.settings {
		if s.name == key {
			values = append(values, s.value)
		}
	}
	return values
}

func (e *blsEntry) has(key string) bool { return len(e.all(key)) > 0 }

func (e *blsEntry) first(key string) string { return append(e.all(key), "")[0] }

// parseBLS reads settings up to the first line that has no value, even an empty one.
// It returns that line's number if settings follow, which GRUB never sees.
func parseBLS(source string) (settings []setting, cutAt int, err error) {
	lines := strings.Split(strings.ReplaceAll(source, "\r", ""), "\n")
	for i, line := range lines {
		if strings.HasPrefix(strings.TrimLeft(line, " \t"), "#") {
			continue
		}
		if strings.Contains(line, "\x00") {
			return nil, i + 1, errors.New("it holds a NUL, so the file is damaged")
		}
		if strings.TrimLeft(line, " \t") != line {
			return nil, i + 1, errors.New("it starts with a blank, which may crash GRUB")
		}
		key, value, ok := strings.Cut(line, " ")
		if !ok {
			key, value, _ = strings.Cut(line, "\t")
		}
		if value == "" {
			if strings.TrimSpace(strings.Join(lines[i+1:], "")) != "" {
				cutAt = i + 1
			}
			break
		}
		settings = append(settings, setting{key, strings.TrimLeft(value, " \t")})
	}
	return settings, cutAt, nil
}

func (m *machine) blscfg(c call) error {
	if !m.dialect.has(bls) || len(c.args) > 0 || m.ranBLS {
		return env.Abortf("ibboot follows only that of RHEL 8 and later, run once and with no argument")
	}
	m.ranBLS = true
	folder := "/loader/entries"
	if m.isSet("blsdir") {
		folder = m.get("blsdir").Text
	}
	entries, found, err := m.readBLS(folder)
	if err == nil && (!found || len(entries) == 0 && m.dialect.has(earlyBLS)) {
		entries, _, err = m.readBLS("/boot/loader/entries")
	}
	if err == nil {
		err = m.sortBLS(entries)
	}
	before := len(m.menu.entries)
	for i := 0; i < len(entries) && err == nil; i++ {
		err = m.addBLS(entries[i])
	}
	if err == nil && len(m.menu.entries) == before { // GRUB goes on, but this is why nothing may boot
		m.note(m.at.wrap(loadError{fmt.Errorf("blscfg: %s has no entry with a linux line", text.Brief(folder))}))
	}
	return err
}

func (m *machine) readBLS(folder string) (entries []*blsEntry, found bool, err error) {
	f, err := m.findVolume(concat(inBrackets(m.get("root")), own(folder)))
	if err != nil {
		return nil, false, err
	}
	names, found, err := f.List(m.ctx, folder)
	if err != nil {
		return nil, false, env.Abort(err)
	}
	for _, name := range names {
		id, isEntry := strings.CutSuffix(name, ".conf")
		if !isEntry || name[0] == '.' {
			continue
		}
		s, err := m.readOnDisk(concat(inBrackets(m.get("root")), own(folder+"/"+name)))
		if err != nil {
			return nil, false, env.Abort(err)
		}
		settings, line, err := parseBLS(s.source)
		if err != nil {
			return nil, false, env.Abort(place{s.file, line}.wrap(err))
		} else if line > 0 {
			m.warnf("%v", place{s.file, line}.wrap(errors.New("it has no value, so GRUB reads no further")))
		}
		entries = append(entries, &blsEntry{id, s.file, settings})
	}
	return entries, found, nil
}

// sortBLS puts the newest entry first.
func (m *machine) sortBLS(entries []*blsEntry) error {
	early := m.dialect.has(earlyBLS)
	byVersion := early && !slices.ContainsFunc(entries, func(e *blsEntry) bool { return !e.has("version") })
	order := func(a, b *blsEntry) int {
		if versions := comparePackages(b.first("version"), a.first("version"), 2, !early); byVersion && versions != 0 {
			return versions
		}
		return comparePackages(b.id, a.id, 3, !early)
	}
	slices.SortFunc(entries, order)
	for i := 1; i < len(entries); i++ {
		if order(entries[i-1], entries[i]) == 0 { // the order in the folder decides, as GRUB's own driver reads that
			return env.Abortf("GRUB takes %s and %s for the same version", entries[i-1].file, entries[i].file)
		}
	}
	return nil
}

func (m *machine) addBLS(e *blsEntry) error {
	switch {
	case e.has("efi"): // which RHEL 10 lists and RHEL 9 does not
		return env.Abortf("%s starts a UEFI program", e.file)
	case !e.has("linux"):
		m.warnf("%s has no linux line, so it is not in the menu", e.file)
		return nil
	case strings.Contains(e.id, ".conf"):
		return env.Abortf("the name %s has .conf twice, which builds of GRUB take differently", text.Brief(e.id+".conf"))
	}
	title := own(cmp.Or(e.first("title"), e.first("linux")))
	added := &entry{Choice: keyboard.Choice{Text: title.Text}, at: place{file: e.file}, id: own(e.id), args: []word{title}}
	added.body = script{place{"the commands for " + e.file, 1}, m.blsCommands(e)}
	_, added.restricted = m.expandBLS(e.first("grub_users"))
	m.addToMenu(added, e.first("grub_hotkey"))
	return nil
}

// blsCommands writes an entry's body. Values go into it unquoted, so they are read as
// GRUB's words, and the variables in initrd lines are replaced only when it runs.
func (m *machine) blsCommands(e *blsEntry) string {
	var body strings.Builder
	kernel, initrds := e.first("linux"), e.all("initrd")
	options, ok := m.expandBLS(e.first("options"))
	if !ok {
		options, _ = m.expandBLS(m.get("default_kernelopts").Text)
	}
	late := !m.dialect.has(earlyBLS)
	if late && m.get("save_default").Text == "true" {
		body.WriteString("savedefault\n")
	}
	if late && m.isSet("early_initrd") {
		beside := cmp.Or(e.first("initrd"), kernel)
		early := strings.Split(m.get("early_initrd").Text, " ")
		for i := range early {
			early[i] = beside[:strings.LastIndexByte(beside, '/')+1] + early[i]
		}
		initrds = append(early, initrds...)
	}
	fmt.Fprintf(&body, "linux ($root)%s %s\n", kernel, options)
	if len(initrds) > 0 {
		fmt.Fprintf(&body, "initrd ($root)%s\n", strings.Join(initrds, " ($root)"))
	}
	if _, named := m.expandBLS(e.first("devicetree")); late && (named || m.get("devicetree").Text != "") {
		body.WriteString("devicetree\n")
	}
	return body.String()
}

// expandBLS replaces each $NAME with its value and a space, and reports whether any
// part has counted. GRUB loses a part of one byte that stands before a $ or the end.
func (m *machine) expandBLS(value string) (_ string, counted bool) {
	var out strings.Builder
	for first := true; first || value != ""; first = false {
		if !first {
			name := value[1 : 1+nameLength(value[1:])]
			value = value[1+len(name):]
			adjoins := value == "" || value[0] == '$'
			if m.isSet(name) && (len(name) != 1 || !adjoins) && out.Len() <= env.MaxLine {
				out.WriteString(m.get(name).Text + " ")
				counted = true
			}
			if adjoins {
				continue
			}
			value = strings.TrimPrefix(value, " ")
		}
		n := 0
		for n < len(value) && (value[n] != '$' || n > 0 && value[n-1] == '\\' && m.dialect.has(blsEscapes)) {
			n++
		}
		if n > 1 || n == 0 && !first {
			out.WriteString(value[:n])
			counted = true
		}
		value = value[n:]
	}
	return out.String(), counted
}
