package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/initramfs"
	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/text"
)

// summary is what the output holds: an initramfs, and what wraps it.
type summary struct {
	initramfs.Report
	cmdline string
}

// add counts a part that is stored as it is.
func (s *summary) add(name string, size int, source string) {
	n := int64(size)
	s.Parts = append(s.Parts, initramfs.Part{Name: name, Size: n, Packed: n, Files: []initramfs.Member{{Path: source, Size: n}}})
}

func (s *summary) describe(j *job, size int) string {
	var out strings.Builder
	line := func(format string, args ...any) {
		out.WriteString(text.Escape(strings.TrimRight(fmt.Sprintf(format, args...), " ")) + "\n")
	}
	if j.signed != "" {
		line("%s: %s, %s", j.output, j.format, text.Size(int64(size)))
	} else {
		line("%s: %s for Linux %s on %s, %s", j.output, j.format, s.Release, s.Arch, text.Size(int64(size)))
	}
	const row = "  %-9s %10s %10s  %s"
	line(row, "PART", "SIZE", "PACKED", "HOLDS")
	for _, part := range s.Parts {
		line(row, part.Name, text.Size(part.Size), text.Size(part.Packed), s.holds(j, part))
		if j.list {
			for _, file := range part.Files {
				line(row, "", text.Size(file.Size), "", "  "+file.Path)
			}
		}
	}
	if s.Build != "" {
		line("  build: %s", s.Build)
	}
	if j.spec.Root != "" && j.format == "initramfs" {
		line("  kernel: %s", cmp.Or(s.Kernel, "not in the node image"))
	}
	for _, origin := range s.origins(j) {
		line("  %s", origin)
	}
	if s.ModuleParameters != nil {
		line("  module parameters: %s", strings.Join(s.ModuleParameters, " "))
	}
	if s.cmdline != "" {
		line("  kernel arguments: %s", text.HideSecrets(s.cmdline))
	}
	return out.String()
}

// origins names a vendor's modules, with their versions, and the adapters'
// drivers that came with the kernel. This machine's plain kernel needs no such lines.
func (s *summary) origins(j *job) (lines []string) {
	drivers := slices.Clone(kmod.Common)
	for _, family := range kmod.Families {
		drivers = append(drivers, family.Modules...)
	}
	const inBox = "in-box drivers"
	groups := map[string][]string{}
	for _, m := range s.Modules {
		switch top, _, _ := strings.Cut(m.Path, "/"); {
		case m.Vendor:
			group := "vendor drivers in " + top
			groups[group] = append(groups[group], strings.TrimSpace(m.Name+" "+m.Version))
		case slices.Contains(drivers, m.Name):
			groups[inBox] = append(groups[inBox], m.Name)
		}
	}
	if j.spec.Root == "" && !slices.ContainsFunc(s.Modules, func(m initramfs.Module) bool { return m.Vendor }) {
		return nil
	}
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		lines = append(lines, group+": "+strings.Join(slices.Sorted(slices.Values(groups[group])), ", "))
	}
	return lines
}

func (s *summary) holds(j *job, part initramfs.Part) string {
	switch part.Name {
	case "ibboot":
		return j.spec.Program
	case "shell":
		return "u-root's gosh and its commands"
	case "modules":
		return "drivers " + cmp.Or(strings.Join(s.Drivers, ","), "none") + prefixed("; always ", j.spec.AddModules)
	case kmod.Disk:
		return "storage and file system drivers, each unpacked only when it is needed"
	case "settings":
		settings := prefixed("; defaults ", hideSecrets(j.spec.Defaults)) + prefixed("; CA ", j.spec.CA) +
			prefixed("; boots only what is signed by ", j.spec.Keys)
		if j.spec.HTTPSScripts {
			settings += "; scripts may come unsigned by HTTPS"
		}
		return strings.TrimPrefix(settings, "; ")
	}
	if len(part.Files) == 1 {
		return part.Files[0].Path
	}
	return fmt.Sprintf("%d files", len(part.Files))
}

// hideSecrets takes each NAME=VALUE apart, so that a URL's name stays readable.
func hideSecrets(pairs []string) (shown []string) {
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		shown = append(shown, name+"="+text.HideSecrets(value))
	}
	return shown
}

func prefixed(label string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return label + strings.Join(items, ",")
}
