package grub

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// This file reads the environment block, in which GRUB keeps variables between boots.

// A setting is a name and its value.
type setting struct{ name, value string }

// parseEnvBlock reads what grub-editenv has written. As in GRUB, a line that is cut
// off is lost.
func parseEnvBlock(block string) (settings []setting, ok bool) {
	rest, ok := strings.CutPrefix(block, "# GRUB Environment Block\n")
	for ok && rest != "" {
		var name string
		isComment := rest[0] == '#'
		if !isComment {
			name, rest, _ = strings.Cut(rest, "=")
		}
		var value []byte
		for ; rest != "" && rest[0] != '\n'; rest = rest[1:] {
			if rest[0] == '\\' && len(rest) > 1 {
				rest = rest[1:]
			}
			value = append(value, rest[0])
		}
		if rest == "" {
			break
		}
		if rest = rest[1:]; !isComment {
			upToNUL, _, _ := strings.Cut(string(value), "\x00")
			settings = append(settings, setting{name, upToNUL})
		}
	}
	return settings, ok
}

func (m *machine) readEnvBlock(c call) (_ []setting, err error) {
	path := c.option("file")
	if !c.has("file") {
		path = concat(m.get("prefix"), own("/grubenv"))
	}
	var s script
	if m.isOnDisk(path) {
		s, err = m.readOnDisk(path)
	} else if s, _, err = m.fetchConfig(path); !strings.HasSuffix(s.source, "\n") {
		s.source += "\n"
	}
	if err != nil {
		return nil, err
	}
	settings, ok := parseEnvBlock(s.source)
	if !ok {
		return nil, fmt.Errorf("%s is not an environment block", s.file)
	}
	return settings, nil
}

func (m *machine) loadEnv(c call) error {
	settings, err := m.readEnvBlock(c)
	for _, s := range settings {
		m.Pacer.Work(len(c.args))
		if len(c.args) == 0 || slices.ContainsFunc(c.args, func(w word) bool { return w.Text == s.name }) {
			m.set(s.name, own(s.value))
		}
	}
	return err
}

// menuOnly are the variables with which Red Hat's configs and Ubuntu's show the menu
// after a boot that has failed. The default entry is the same whatever they hold.
var menuOnly = []string{"boot_success", "boot_indeterminate", "recordfail"}

var purposes = map[string]string{
	"next_entry": "a one-time entry", "boot_counter": "boot counting", "saved_entry": "the next boot's default",
	"initrdfail": "a boot that is first tried with no initrd",
}

// saveEnv writes nothing, so it ends the run if a later boot would miss what GRUB writes.
func (m *machine) saveEnv(c call) error {
	settings, err := m.readEnvBlock(c)
	if err != nil { // nor can GRUB write
		return err
	}
	saved := map[string]string{}
	for _, s := range settings {
		saved[s.name] = s.value
	}
	for _, arg := range c.args {
		name := arg.Text
		switch {
		case name == "boot_success" && saved["boot_counter"] != "": // the count starts once this is 0
			name = "boot_counter"
		case saved[name] == m.get(name).Text || slices.Contains(menuOnly, name):
			continue
		}
		return env.Abortf("GRUB would write to the disk, for %s (%s)", cmp.Or(purposes[name], "a later boot"), text.Brief(name))
	}
	return nil
}
