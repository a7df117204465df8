package grub

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env"
)

// GRUB turns a syslinux config into commands of its own, and so does this file. That
// is not what PXELINUX makes of it: MENU DEFAULT, ONTIMEOUT and IPAPPEND count for nothing.

const syslinuxOptions = "r:root= c:cwd= i:isolinux p:pxelinux s:syslinux"

// A syslinuxConfig is a file with all that it includes.
type syslinuxConfig struct {
	// root and cwd are where names with and without a first slash start from.
	root, cwd    word
	labels       []*label
	defaultLabel string
	timeout      uint64 // in tenths of a second
}

type label struct {
	at                     place
	name, title, hotkey    string
	keyword, file, appends string
	initrds                []string
}

// syslinux is syslinux_configfile and syslinux_source.
func (m *machine) syslinux(c call) error {
	if len(c.args) != 1 {
		return errNoFile
	}
	config := &syslinuxConfig{root: cmp.Or(c.option("root"), own("/")), cwd: c.option("cwd")}
	if !c.has("cwd") {
		if config.cwd = folderOf(c.args[0]); config.cwd == c.args[0] {
			config.cwd = own("/")
		}
	}
	if err := m.readSyslinux(config, c.args[0], 0); err != nil {
		return loadError{err}
	}
	if c.name == "syslinux_source" {
		m.runSyslinux(config)
		return nil
	}
	m.inNewScope(func() {
		m.runSyslinux(config)
		m.showMenu(menuMode{nested: true})
	})
	return nil
}

func (m *machine) readSyslinux(c *syslinuxConfig, name word, depth int) error {
	if depth == env.MaxDepth {
		return env.Abortf("configs are nested deeper than the limit of %d", env.MaxDepth)
	}
	s, u, err := m.fetchConfig(name)
	if depth > 0 && m.Absent(err) && u.Scheme != "tftp" { // GRUB takes TFTP's "not found" for a failure
		return nil
	} else if err != nil {
		return err
	}
	inHelp := false
	for line := range strings.Lines(s.source) {
		at := s.place
		s.line++
		keyword, value := cutKeyword(line)
		if keyword == "menu" || keyword == "text" {
			second, rest := cutKeyword(value)
			keyword, value = keyword+" "+second, rest
		}
		switch {
		case inHelp || keyword == "text help":
			inHelp = keyword != "endtext"
		case keyword == "include" || keyword == "menu include":
			folder := c.cwd
			if strings.HasPrefix(value, "/") {
				folder = c.root
			}
			err = m.readSyslinux(c, concat(folder, own("/"+value)), depth+1)
		default:
			if err = c.add(at, keyword, value); err != nil {
				err = at.wrap(err)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func cutKeyword(line string) (keyword, value string) {
	keyword, value = cutBlank(strings.TrimLeft(strings.TrimSuffix(line, "\n"), env.Blanks))
	return strings.ToLower(keyword), strings.TrimLeft(value, env.Blanks)
}

func (c *syslinuxConfig) add(at place, keyword, value string) error {
	switch keyword {
	case "default":
		c.defaultLabel = value
		return nil
	case "timeout":
		c.timeout = number(value)
		return nil
	case "label":
		c.labels = append(c.labels, &label{at: at, name: value, title: value})
		return nil
	}
	l := &label{}
	if len(c.labels) > 0 {
		l = c.labels[len(c.labels)-1]
	}
	switch keyword {
	case "kernel", "linux", "boot", "bss", "pxe", "fdimage", "comboot", "com32", "config", "localboot":
		l.keyword, l.file = keyword, value
	case "append":
		l.appends = value
	case "initrd":
		l.initrds = append(l.initrds, strings.FieldsFunc(value, func(r rune) bool { return r == ',' })...)
	case "menu label":
		before, after, _ := strings.Cut(value, "^")
		l.title, l.hotkey = before+after, strings.ToLower(after[:min(len(after), 1)])
	case "menu default":
	default:
		return nil
	}
	if len(c.labels) == 0 {
		return fmt.Errorf("GRUB takes no %s before the first LABEL", strings.ToUpper(keyword))
	}
	return nil
}

// runSyslinux adds the labels to the menu. With a DEFAULT and no TIMEOUT there is no
// menu, and that label's commands run at once.
func (m *machine) runSyslinux(c *syslinuxConfig) {
	atOnce := c.timeout == 0 && c.defaultLabel != ""
	if !atOnce && len(c.labels) > 0 {
		m.set("timeout", own(strconv.FormatUint((min(c.timeout, 1<<31)+9)/10, 10)))
		if c.defaultLabel != "" {
			m.set("default", own(c.defaultLabel))
		}
	}
	for _, l := range c.labels {
		// The folders are arguments, so that a value from outside never becomes code.
		args, body := []word{own(l.title), c.root, c.cwd}, script{l.at, l.commands()}
		if !atOnce {
			m.at = l.at
			m.settle(m.addEntry(call{args: args, block: &body, options: map[string][]word{"id": {own(l.name)}, "hotkey": {own(l.hotkey)}}}))
		} else if strings.EqualFold(l.name, c.defaultLabel) {
			m.nested(&frame{args}, func() status { return m.runScript(body) })
		}
	}
}

// commands returns a label as one line or two, in which $2 is the root and $3 the
// working folder.
func (l *label) commands() string {
	file := func(name string) string {
		folder := `"$3"/`
		if strings.HasPrefix(name, "/") {
			folder = `"$2"/`
		}
		return " " + folder + "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
	}
	switch program := strings.ToLower(path.Base(l.file)); {
	case l.keyword == "localboot", program == "chain.c32":
		return "chainloader +1"
	case program == "reboot.c32":
		return "reboot"
	case program == "poweroff.com":
		return "halt"
	case l.keyword == "config":
		name, folder := cutBlank(l.file)
		return `syslinux_source -r "$2" -c` + file(cmp.Or(l.appends, strings.TrimSpace(folder))) + file(name)
	case (program == "menu.c32" || program == "vesamenu.c32") && len(strings.Fields(l.appends)) == 1:
		return `syslinux_source -r "$2" -c "$3"/` + file(strings.TrimSpace(l.appends))
	case l.keyword == "linux", l.keyword == "kernel" && !slices.Contains(strings.Fields(".0 .bin .bs .bss .c32 .cbt .com .img"), path.Ext(program)):
		initrds := ""
		for arg := range strings.FieldsSeq(l.appends) {
			if name, value, _ := strings.Cut(arg, "="); strings.EqualFold(name, "initrd") && initrds == "" {
				initrds = file(value)
			}
		}
		for _, name := range l.initrds {
			initrds += file(name)
		}
		if initrds != "" {
			initrds = "\ninitrd" + initrds
		}
		return "linux" + file(l.file) + " " + l.appends + initrds
	}
	return "multiboot" + file(l.file) // which stands for any program but Linux
}
