// Package kmod resolves kernel modules, for the image builder, and loads them,
// for the boot. It stands in for depmod, udev and modprobe.
package kmod

import (
	"bytes"
	"debug/elf"
	"errors"
	"path"
	"slices"
	"strings"
)

// Module is what a kernel module says about itself.
type Module struct {
	Name     string
	Path     string // within the module directory; empty if built into the kernel
	Release  string // of the kernel that it was built for
	Version  string // its own, which vendors set
	Firmware []string
	Depends  []string
	Declared []string // the names of its parameters

	source    string   // the file on this machine
	pre, post []string // soft dependencies, as names or aliases
	aliases   []string // shell patterns
}

// Builtin reports whether the module is part of the kernel itself.
func (m *Module) Builtin() bool { return m.Path == "" }

// canonical spells a module name as the kernel does.
func canonical(name string) string { return strings.ReplaceAll(name, "-", "_") }

// nameOf returns the module that a file holds, going by the file's name.
func nameOf(file string) (name string, ok bool) {
	name, ok = strings.CutSuffix(Plain(path.Base(file)), ".ko")
	return canonical(name), ok
}

// answersTo reports whether one of the module's aliases matches.
func (m *Module) answersTo(alias string) bool {
	return slices.ContainsFunc(m.aliases, func(pattern string) bool { return matches(pattern, alias) })
}

func matches(pattern, alias string) bool {
	if canonical(pattern) == canonical(alias) {
		return true
	}
	ok, err := path.Match(pattern, alias)
	return ok && err == nil
}

// set records one KEY=VALUE entry of a .modinfo section.
func (m *Module) set(entry string) {
	key, value, _ := strings.Cut(entry, "=")
	switch key {
	case "name":
		m.Name = canonical(value)
	case "vermagic":
		m.Release, _, _ = strings.Cut(value, " ")
	case "version":
		m.Version = value
	case "parm", "parmtype":
		name, _, _ := strings.Cut(value, ":")
		m.Declared = append(m.Declared, canonical(name))
	case "firmware":
		m.Firmware = append(m.Firmware, value)
	case "alias":
		m.aliases = append(m.aliases, value)
	case "depends":
		m.Depends = strings.FieldsFunc(value, func(r rune) bool { return r == ',' })
	case "softdep":
		// Words before the first label mean nothing to modprobe either.
		list := new([]string)
		for _, word := range strings.Fields(value) {
			switch word {
			case "pre:":
				list = &m.pre
			case "post:":
				list = &m.post
			default:
				*list = append(*list, word)
			}
		}
	}
}

var errNotModule = errors.New("not a whole 64-bit little-endian kernel module")

// parse fills m from the content of its file.
func (m *Module) parse(content []byte) error {
	file, err := elf.NewFile(bytes.NewReader(content))
	if err != nil || file.Class != elf.ELFCLASS64 || file.Data != elf.ELFDATA2LSB || file.Section(".modinfo") == nil {
		return errNotModule
	}
	info, err := file.Section(".modinfo").Data()
	if err != nil {
		return errNotModule
	}
	for entry := range strings.SplitSeq(string(info), "\x00") {
		m.set(entry)
	}
	return nil
}
