package pxelinux

import (
	"path"
	"slices"
	"strings"
)

// A config is a file and all that it includes. PXELINUX reads it twice, by
// different rules: once for its prompt, and again when it starts a menu.
type config struct {
	source
	labels []*entry // of all menus, hidden ones too
	global command  // the lines outside any label

	// These are for the prompt. The last line of each kind counts, wherever it is.
	ui, initial, onTimeout, onError line
	prompt, noEscape, timeout       bool

	// These are for a menu.
	start                *menu
	menus                []*menu
	hiddenMenu, shiftKey bool

	totalTimeout bool
}

// A line is what might be typed at PXELINUX's prompt: a label or a file, and
// then arguments. Its text is empty if the config has no such line.
type line struct {
	place
	text string
}

// A command is a file to start, with its arguments.
type command struct {
	place          // of the line that names the file
	label   string // empty for a file that is named directly
	keyword string // of that line, such as "kernel" or "localboot"
	file    string

	// The kernel's command line is made of these, in this order.
	args, initrd  string
	sysappend     uint32
	extra         string // what followed the label's name
	lateSysappend uint32
}

// first returns the first label that matches and is not disabled, or nil.
func (c *config) first(matches func(label string) bool) *entry {
	i := slices.IndexFunc(c.labels, func(e *entry) bool { return !e.disabled && matches(e.label) })
	if i < 0 {
		return nil
	}
	return c.labels[i]
}

// menuLabel finds a label as a menu does, which knows each by its whole name.
func (c *config) menuLabel(name string) *entry {
	return c.first(func(label string) bool { return label == name })
}

// promptCommand returns the command for a line at the prompt, which knows each label
// by its first word.
func (c *config) promptCommand(l line) command {
	name := firstWord(l.text)
	cmd := c.resolve(l, c.first(func(label string) bool { return firstWord(label) == name }))
	if cmd.label == "" && cmd.module() == "" {
		cmd.args, cmd.initrd, cmd.sysappend = join(c.global.args, cmd.args), c.global.initrd, c.global.sysappend
	}
	return cmd
}

// menuCommand returns the command for a menu's ONTIMEOUT or ONERROR.
func (c *config) menuCommand(l line) command { return c.resolve(l, c.menuLabel(firstWord(l.text))) }

// resolve returns the command of e, the label that a line names. If that is nil,
// the line names a file.
func (c *config) resolve(l line, e *entry) command {
	name, args := cutWord(l.text)
	// Where PXELINUX would only fail, a label may be spelt more freely.
	if e == nil && c.onError.text == "" {
		if e = c.first(func(label string) bool { return strings.EqualFold(label, l.text) }); e != nil {
			return e.command
		}
		e = c.first(func(label string) bool { return strings.EqualFold(label, name) })
	}
	if e != nil {
		cmd := e.command
		cmd.extra = args
		return cmd
	}

	cmd := command{place: l.place, keyword: "kernel", file: name, args: args}
	switch lower := strings.ToLower(name); {
	case slices.Contains(modules, lower):
		cmd.keyword = "com32"
	case lower != "" && lower[0] == '.' && slices.Contains(fileKeywords, lower[1:]):
		cmd.keyword = lower[1:]
		cmd.file, cmd.args = cutWord(args)
	}
	return cmd
}

// fileKeywords are the keywords that name what a label starts.
var fileKeywords = []string{"kernel", "linux", "com32", "config", "localboot", "pxe", "boot", "bss", "fdimage", "comboot"}

// modules are the names to which PXELINUX would add ".c32". linux.c32 is left
// out, since a kernel is often called "linux".
var modules = []string{"menu", "vesamenu", "config", "localboot", "chain", "pxechn", "whichsys", "ifcpu", "ifcpu64"}

// module names the part of PXELINUX that a command runs. It is empty for a kernel.
func (c command) module() string {
	file, _ := cutDigest(strings.ToLower(firstWord(c.file)))
	name, isModule := strings.CutSuffix(path.Base(strings.NewReplacer("::", "/", `\`, "/").Replace(file)), ".c32")
	switch {
	case c.keyword == "linux", c.keyword == "kernel" && !isModule:
		return ""
	case c.keyword != "kernel" && c.keyword != "com32":
		return c.keyword
	case name == "vesamenu":
		return "menu"
	}
	return name
}

func join(words ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(words), func(w string) bool { return w == "" }), " ")
}
