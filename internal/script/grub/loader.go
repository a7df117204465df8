package grub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/grub/memdisk"
	"github.com/ibboot/ibboot/internal/text"
)

// This file does what a GRUB binary does before it has a config from a server.

// A Loader is a GRUB binary.
type Loader struct {
	sniff.GRUBBuild
	URL     *url.URL
	Dialect Dialect
	// Unsigned, if set, is the error for a built-in config that does more than pick
	// one config on a server. Whoever can replace the binary has that choice anyway.
	Unsigned error
	// InsteadOfShared, if set, is called when the first config from a server turns out
	// to be grub.cfg. If it is done, its error is the result.
	InsteadOfShared func() (done bool, err error)
}

// A NoConfigError means that no server has a config that the binary asks for.
type NoConfigError struct{ Tried []*url.URL }

func (*NoConfigError) Error() string { return "no GRUB config" }

// RunLoader runs a binary's early config, and then its search for a config. It ends
// as Run does, or in a bare *NoConfigError.
func RunLoader(ctx context.Context, e env.Env, l Loader) error {
	return run(ctx, e, l.Dialect, func(m *machine) {
		m.loader = l
		m.describe(l.URL, env.FolderOf(l.URL))
		device, dir, _ := strings.Cut(m.loaderPath().Text[1:], ")")
		m.startLoader(device, dir)
	})
}

// startLoader is given the device and the folder that the binary has come from.
func (m *machine) startLoader(device, dir string) {
	name := fetch.Redact(m.loader.URL)
	m.inBuiltIn = true
	m.setPrefix(m.builtInPrefix(device, dir))
	m.runEarly(script{place{name + "'s early config", 1}, m.loader.Early})
	if m.at = (place{file: name}); m.mayRun("normal") {
		m.settle(m.normal(call{}))
	}
}

// builtInPrefix fills in the device and the folder that the binary's prefix leaves out.
func (m *machine) builtInPrefix(ownDevice, ownDir string) word {
	device, dir, origin := "", m.loader.Prefix, env.Given
	if rest, ok := strings.CutPrefix(dir, "("); ok {
		device, dir, _ = strings.Cut(rest, ")")
	}
	namesNoHost := slices.Contains([]string{"tftp", "pxe", "http", "https"}, device)
	switch host := m.loader.URL.Hostname(); {
	case device == "", namesNoHost && m.hostRoot != "":
		device = ownDevice
	case device[0] == ',' && m.home != nil: // a partition of the disk that GRUB is on
		device = m.deviceName(m.home, nil) + device
	case device[0] == ',':
		device, origin = "hd0"+device, env.Own
	case isDisk(device): // by the firmware's number
		origin = env.Own
	case namesNoHost && host != m.get("net_default_server").Text: // the loader is not on the lease's server
		device = strings.Replace(device+","+host, "pxe,", "pxe:", 1)
	}
	if dir == "" { // grub-mknetdir puts the loader in its platform's folder
		dir = ownDir
		for _, platform := range []string{"i386-pc", "x86_64-efi", "arm64-efi"} {
			dir = strings.TrimSuffix(dir, platform)
		}
	}
	return env.Mark("("+device+")"+strings.TrimRight(dir, "/"), origin)
}

// runEarly runs an early config. GRUB has only its rescue parser for that, which
// takes each line for one command: there is no if, no ; and no menu.
func (m *machine) runEarly(s script) {
	m.settle(m.countRead(0, len(s.source)))
	for l := (lexer{source: text.Clean([]byte(s.source)), line: s.line}); l.rest() != ""; {
		m.at = place{s.file, l.line}
		args, err := m.expand(l.rescueLine())
		args = slices.DeleteFunc(args, func(w word) bool { return w.Text == "" })
		switch {
		case !m.step():
			return
		case err != nil:
			m.settle(err)
		case len(args) == 0 || strings.HasPrefix(args[0].Text, "#") || !m.mayRun(args[0].Text):
		case len(args) == 1 && strings.Contains(args[0].Text, "="):
			m.settle(m.assign(args[0]))
		default:
			if _, known := m.dispatch(call{name: args[0].Text, args: args[1:]}, args[0]); !known {
				m.settle(fmt.Errorf("%w %s in an early config", errNoCommand, text.Brief(args[0].Text)))
			}
		}
	}
}

// rescueLine reads the words of a line of an early config. No value is split there.
func (l *lexer) rescueLine() (words [][]part) {
	var parts []part
	for quote := ""; l.rest() != ""; {
		if l.rest()[0] == '$' && quote != "'" {
			if name, ok := l.variable(); ok && isName(name) {
				parts = append(parts, part{text: name, variable: true, quoted: true})
			}
			continue
		}
		c := l.skip(1)
		if c == `\` && quote == "" && l.rest() != "" {
			c += l.skip(1)
		}
		if strings.HasSuffix(c, "\n") {
			l.line++
		}
		switch {
		case c == quote:
			quote = ""
		case quote != "":
			parts = append(parts, part{text: c, quoted: true})
		case c == "'" || c == `"`:
			quote = c
		case c == "\n":
			return append(words, parts)
		case env.IsBlank(c[0]):
			words, parts = append(words, parts), nil
		default:
			parts = append(parts, part{text: c[len(c)-1:], quoted: true})
		}
	}
	return append(words, parts)
}

// mayRun ends the run if a command, or a statement of another kind, is more than an
// unsigned binary may ask for.
func (m *machine) mayRun(name string) bool {
	cmd := commands[name]
	if m.loader.Unsigned != nil && m.inBuiltIn && !cmd.inert && (!cmd.readsConfig || m.served) {
		m.end(env.Abort(m.loader.Unsigned))
	}
	return m.result == nil
}

const memdiskDevice = "memdisk"

// findOnMemdisk looks up a URL that resolve has made of a path on the memory disk.
func (m *machine) findOnMemdisk(u *url.URL) (memdisk.File, error) {
	if m.loader.Unsigned != nil && m.served {
		return memdisk.File{}, env.Abort(m.loader.Unsigned)
	}
	m.Pacer.Work(memdiskCost)
	f, err := memdisk.Find(m.loader.Memdisk, u.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return f, fmt.Errorf("(memdisk)%s: %w", u.Path, fetch.ErrNotFound)
	case err != nil: // to go on would be to pass over what the site has built in
		return f, env.Abortf("(memdisk)%s: %w", u.Path, err)
	}
	return f, nil
}

func (m *machine) openOnMemdisk(u *url.URL, r fetch.Request) (*payload.File, error) {
	found, err := m.findOnMemdisk(u)
	switch {
	case err != nil:
		return nil, err
	case found.IsDir:
		return nil, fmt.Errorf("(memdisk)%s is a folder", u.Path)
	case r.Config: // enough to tell that it is too large
		found.Content = io.LimitReader(found.Content, env.MaxConfig+1)
	}
	f, err := payload.FromReader(m.ctx, "a file of GRUB's memory disk", found.Content)
	if err != nil {
		return nil, env.Abortf("(memdisk)%s: %w", u.Path, err)
	}
	f.URL = u
	return f, nil
}
