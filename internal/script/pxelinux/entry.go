package pxelinux

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/linux/cmdline"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// bootKernel downloads a kernel and its initrds, and has the host load them.
func (s *session) bootKernel(ctx context.Context, c command) (_ outcome, err error) {
	kernel, args := cutWord(join(c.file, c.args))
	byModule := c.module() == "linux"
	if byModule { // linux.c32's first argument is the kernel
		if args == "" {
			args, c.extra = c.extra, ""
		}
		kernel, args = cutWord(args)
	}
	if c.initrd != "" {
		args = join(args, "initrd="+c.initrd)
	}
	names := append([]string{kernel}, initrds(join(args, c.extra), byModule)...)
	if len(names) > env.MaxFiles {
		return finished, c.errorf("the entry has more than %d images", env.MaxFiles)
	}

	var entry payload.Entry
	defer func() { err = errors.Join(err, entry.Close()) }()
	words := slices.Concat(ownWord(args), s.sysappend(c.sysappend), ownWord(c.extra), s.sysappend(c.lateSysappend&^c.sysappend))
	if entry.Cmdline, err = s.CommandLine(env.Join(words)); err != nil {
		return finished, c.errorf("%w", err)
	}
	if c.label != "" {
		s.Log.Printf("pxelinux label %s", text.Escape(c.label))
	}
	if entry.Kernel, err = s.download(ctx, c.place, kernel, env.Request{}); err != nil {
		return notLoaded, s.suggestLabel(c, err)
	}
	// PXELINUX would start a program such as memtest, so no fallback follows that.
	if err := s.Host.CanBoot(entry.Kernel); err != nil && !hasBootSector(entry.Kernel) {
		return notLoaded, err
	}
	for _, name := range names[1:] {
		file, err := s.download(ctx, c.place, name, env.Request{Initrd: true, Kernel: entry.Kernel})
		if err != nil {
			return notLoaded, err
		}
		entry.Initrds = append(entry.Initrds, payload.Initrd{File: file})
	}
	return finished, s.Host.Boot(ctx, entry, s.Node)
}

// download fetches a file that a line names. The caller must close it.
func (s *session) download(ctx context.Context, at place, name string, r env.Request) (_ *payload.File, err error) {
	if r.URL, err = s.locate(name); err != nil {
		return nil, at.errorf("%w", err)
	}
	return s.Host.Fetch(ctx, r)
}

// suggestLabel explains a missing file whose name looks like a misspelt label.
func (s *session) suggestLabel(c command, err error) error {
	if c.label != "" || len(s.config.labels) == 0 || strings.ContainsAny(c.file, "./") || !errors.Is(err, fetch.ErrNotFound) {
		return err
	}
	var names []string
	for _, e := range s.config.labels {
		if e.label == c.file {
			return c.errorf("LABEL %.80q is disabled", c.file)
		}
		names = append(names, e.label)
	}
	return c.errorf("there is no LABEL %.80q; the nearest is %.80q", c.file, text.Nearest(c.file, names))
}

func hasBootSector(f *payload.File) bool {
	var signature [2]byte
	_, err := f.ReadAt(signature[:], 510)
	return err == nil && signature == [2]byte{0x55, 0xaa}
}

// ownWord returns the config's own arguments as one word, or as none.
func ownWord(args string) []env.Word {
	if args == "" {
		return nil
	}
	return []env.Word{env.Mark(cmdline.Normalize(args), env.Own)}
}

// initrds returns the files that a command line names. PXELINUX takes the first
// initrd=, and linux.c32 the last.
func initrds(args string, takeLast bool) []string {
	var list, more string
	for arg := range strings.FieldsSeq(args) {
		switch name, value, _ := strings.Cut(arg, "="); strings.ToLower(name) {
		case "initrd":
			if list == "" || takeLast {
				list = value
			}
		case "initrd+":
			more += "," + value
		}
	}
	return strings.FieldsFunc(list+more, func(r rune) bool { return r == ',' })
}
