package pxelinux

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/ipxe"
	"github.com/ibboot/ibboot/internal/text"
)

// runModule does what one of PXELINUX's modules would. The module itself is
// never downloaded.
func (s *session) runModule(ctx context.Context, c command) (outcome, error) {
	file, rest := cutWord(join(c.file, c.args, c.extra))
	args := strings.Fields(rest)
	switch c.module() {
	case "localboot", "chain":
		return finished, c.errorf("%w", env.ErrLocalDisk)
	case "linux":
		return s.bootKernel(ctx, c)
	case "menu":
		return s.runMenu(ctx, c.place, args)
	case "gfxboot":
		return s.runMenu(ctx, c.place, nil) // its argument is a picture
	case "config":
		if c.keyword == "config" {
			args = slices.Insert(args, 0, file)
		}
		return finished, s.switchConfig(ctx, c.place, args)
	case "pxechn":
		return s.chainLoader(ctx, c.place, args)
	case "whichsys":
		i := slices.Index(args, "-pxe-")
		if i < 0 {
			return atPrompt, c.errorf("whichsys.c32 has no -pxe- command")
		}
		branch, _, _ := cutAt(args[i+1:], "-iso-", "-sys-")
		return s.runBranch(ctx, c.place, branch)
	case "ifcpu64":
		branch, _, _ := cutAt(args, "--") // the first is for 64-bit processors
		return s.runBranch(ctx, c.place, branch)
	case "ifcpu":
		return s.runIfCPU(ctx, c.place, args)
	}
	return finished, c.errorf("%w: %s is a program for PXELINUX or the firmware, and only Linux kernels can be started", errors.ErrUnsupported, text.Brief(file))
}

// cutAt cuts a list of words at the first of the separators.
func cutAt(words []string, separators ...string) (before, after []string, found bool) {
	if i := slices.IndexFunc(words, func(w string) bool { return slices.Contains(separators, w) }); i >= 0 {
		return words[:i], words[i+1:], true
	}
	return words, nil, false
}

// runBranch runs the words that a module has picked. Their labels are those of
// the prompt's config, even under a menu from another file.
func (s *session) runBranch(ctx context.Context, at place, words []string) (outcome, error) {
	if len(words) == 0 {
		return s.runLine(ctx, s.config.defaultLine())
	}
	return s.runLine(ctx, line{at, join(words...)})
}

// runIfCPU takes "FEATURE... -- IF-ALL -- OTHERWISE".
func (s *session) runIfCPU(ctx context.Context, at place, args []string) (outcome, error) {
	features, branches, ok := cutAt(args, "--")
	if !ok || slices.Contains(features, "dry-run") {
		return atPrompt, at.errorf("ifcpu.c32 starts nothing with dry-run, or without a command after --")
	}
	branch, otherwise, hasOtherwise := cutAt(branches, "--")
	for _, feature := range features {
		has, err := s.cpuHas(feature)
		if err != nil {
			return finished, at.errorf("ifcpu.c32 tests for %s: %w", feature, err)
		}
		if !has && hasOtherwise {
			branch = otherwise
		}
	}
	return s.runBranch(ctx, at, branch)
}

// runMenu starts a menu's choice. The menu is made of the given files, among
// which ~ is the current config, or else of that config alone.
func (s *session) runMenu(ctx context.Context, at place, files []string) (_ outcome, err error) {
	c := s.config
	if len(files) > 0 {
		if c, err = s.parseMenu(ctx, at, files); err != nil {
			return finished, err
		}
	}
	cmd, err := s.choose(ctx, c)
	if errors.Is(err, errMenuEnds) {
		return atPrompt, err
	} else if err != nil {
		return finished, err
	}
	result, err := s.execute(ctx, cmd)
	// A menu knows MENU ONERROR, but not ONERROR.
	if onError := c.start.onError; result == notLoaded && onError.text != "" {
		cmd = c.menuCommand(onError)
		cmd.lateSysappend = s.config.global.sysappend
		result, err = s.fallBack(ctx, err, "MENU ONERROR", onError, func() (outcome, error) { return s.execute(ctx, cmd) })
	}
	if result == notLoaded {
		result = finished // the menu would start over, as the next attempt does
	}
	return result, err
}

func (s *session) parseMenu(ctx context.Context, at place, files []string) (_ *config, err error) {
	p := s.newParser(source{place: at})
	for _, name := range files {
		if name != "~" {
			err = p.readOptional(ctx, at, name, 1)
		} else if err = s.count(at, s.config.source); err == nil {
			err = p.read(ctx, s.config.source, 1)
		}
		if err != nil {
			return nil, err
		}
	}
	return p.finish(), nil
}

// switchConfig takes "FILE [FOLDER]", and starts afresh with that config.
func (s *session) switchConfig(ctx context.Context, at place, args []string) error {
	name, rest := cutWord(join(args...))
	file, err := s.another(ctx, at, name)
	if err != nil {
		return err
	}
	if folder := firstWord(rest); folder != "" {
		if !strings.HasSuffix(folder, "/") && !strings.HasSuffix(folder, `\`) && !strings.HasSuffix(folder, "::") {
			folder += "/"
		}
		if s.folder, err = s.locate(folder); err != nil {
			return at.errorf("%w", err)
		}
	}
	return s.runConfig(ctx, file)
}

// chainLoader takes pxechn.c32's "[-r] FILE [OPTION]...". It starts another boot
// loader, and tells it of its server and its name as DHCP would have.
func (s *session) chainLoader(ctx context.Context, at place, args []string) (_ outcome, err error) {
	name, options := cutWord(strings.TrimPrefix(join(args...), "-r "))
	u, err := s.locate(name)
	if err != nil {
		return atPrompt, at.errorf("%w", err)
	}
	settings := chainOptions(strings.Fields(options))
	if isURL(name) || namesTFTP(name) {
		settings = append(settings, "next-server="+u.Hostname())
	}
	// A TFTP path is passed on as it is written, without the working folder.
	if u.Scheme != "tftp" {
		name = u.String()
	}
	node, err := ipxe.With(s.Node, append(settings, "filename="+name)...)
	if err != nil {
		return atPrompt, at.errorf("%w", err)
	}
	loader, err := s.Host.Fetch(ctx, env.Request{URL: u})
	if err != nil {
		return atPrompt, err
	}
	defer func() { err = errors.Join(err, loader.Close()) }()
	return finished, s.Host.Boot(ctx, payload.Entry{Kernel: loader}, node)
}

// chainOptions returns the settings that pxechn.c32's options give: -c for the
// config, -p for the prefix, and -o NUMBER.s=TEXT for any option that is text.
func chainOptions(args []string) (settings []string) {
	for i, arg := range args {
		if len(arg) < 2 || arg[0] != '-' {
			continue
		}
		value := arg[2:]
		if value == "" && i+1 < len(args) {
			value = args[i+1]
		}
		var code uint32
		switch arg[1] {
		case 'c':
			code = optConfigFile
		case 'p':
			code = optPathPrefix
		case 'o':
			if option, text, isText := strings.Cut(value, ".s="); isText {
				code, _ = number(option)
				value = text
			}
		}
		if 0 < code && code < 255 {
			settings = append(settings, fmt.Sprintf("%d:string=%s", code, value))
		}
	}
	return settings
}
