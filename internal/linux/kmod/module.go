// Package kmod resolves kernel modules, for the image builder, and loads them,
// for the boot. It stands in for depmod, udev and modprobe.
package kmod

import (
	"bytes"
	"encoding/binary"
	"errors"
	"path"
	"strings"
)

// Module is what a kernel module says about itself.
type Module struct {
	Name     string
	Path     string // within the module folder; empty if built into the kernel
	Release  string // of the kernel that it was built for
	Firmware []string

	depends   []string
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
	for _, pattern := range m.aliases {
		if matches(pattern, alias) {
			return true
		}
	}
	return false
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
	case "firmware":
		m.Firmware = append(m.Firmware, value)
	case "alias":
		m.aliases = append(m.aliases, value)
	case "depends":
		m.depends = strings.FieldsFunc(value, func(r rune) bool { return r == ',' })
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
func (m *Module) parse(file []byte) error {
	info := section(file, ".modinfo")
	if info == nil {
		return errNotModule
	}
	for entry := range strings.SplitSeq(string(info), "\x00") {
		m.set(entry)
	}
	return nil
}

// section returns an ELF section's content, or nil. Package debug/elf would
// bring a DWARF reader into the image.
func section(file []byte, name string) []byte {
	const headerSize = 64 // of the file and of each section
	le := binary.LittleEndian
	if len(file) < headerSize || string(file[:6]) != "\x7fELF\x02\x01" {
		return nil
	}
	span := func(offset, size uint64) []byte {
		if offset > uint64(len(file)) || size > uint64(len(file))-offset {
			return nil
		}
		return file[offset : offset+size]
	}
	content := func(header []byte) []byte { return span(le.Uint64(header[24:]), le.Uint64(header[32:])) }

	headers := span(le.Uint64(file[40:]), uint64(le.Uint16(file[60:]))*headerSize)
	namesAt := int(le.Uint16(file[62:])) * headerSize
	if namesAt >= len(headers) {
		return nil
	}
	names := content(headers[namesAt:])
	for ; len(headers) > 0; headers = headers[headerSize:] {
		if at := int(le.Uint32(headers)); at < len(names) && bytes.HasPrefix(names[at:], []byte(name+"\x00")) {
			return content(headers)
		}
	}
	return nil
}
