package ipxe

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/text"
)

const (
	maxScript = 1 << 20
	maxLine   = 64 << 10
	maxDepth  = 32
	maxImages = 256
	// maxSettings bounds the bytes in all settings, and maxScopes their scopes.
	maxSettings = 4 << 20
	maxScopes   = 256
	// maxLists bounds the menus and the parameter lists, and maxList the bytes
	// in each.
	maxLists = 32
	maxList  = 128 << 10

	// Work is counted in bytes handled, plus stepCost for each step.
	stepCost         = 64
	maxExpansionWork = 4 << 20
)

// A machine is the state of one run, which all of its scripts share.
type machine struct {
	Config
	ctx      context.Context
	settings *settings
	pace     pacer
	// applied is each link's address as the host last knew it.
	applied []Address

	images   []*image
	selected *image
	// needTrust and trustFixed are the state of imgtrust.
	needTrust, trustFixed bool
	menus                 lists[item]
	params                lists[parameter]

	script *script // the innermost one that is running
	depth  int
	// last is where the latest script ended, and caught the latest failure that
	// one handled.
	last     *script
	caught   *Error
	partLine string // what echo -n has left unfinished
	afterCR  bool   // the latest key was a carriage return
}

func newMachine(ctx context.Context, cfg Config) (*machine, error) {
	cfg.Node.Links = slices.Clone(cfg.Node.Links)
	m := &machine{Config: cfg, ctx: ctx, pace: newPacer(cfg.Seed)}
	m.settings = newSettings(m)
	for _, assignment := range cfg.Set {
		if err := m.settings.override(assignment); err != nil {
			return nil, fmt.Errorf("setting %s: %w", brief(assignment), err)
		}
	}
	for i := range cfg.Node.Links {
		m.applied = append(m.applied, m.address(i))
	}
	return m, nil
}

func (m *machine) close() error {
	m.flush()
	return m.freeIf(func(*image) bool { return true })
}

// outcome turns the first file's result into Run's.
func (m *machine) outcome(err error) error {
	switch {
	case errors.Is(err, errStaged):
		return nil
	case err == nil && m.selected != nil && !m.last.exited:
		err = m.last.locate(fmt.Errorf("the script ends without booting %s; add a boot command", brief(m.selected.name)))
	case err == nil && !m.last.exited:
		err = m.last.locate(fmt.Errorf("the script ends without booting anything, so %w", payload.ErrLocalBoot))
	case err == nil:
		err = m.last.locate(fmt.Errorf("exit: %w", payload.ErrLocalBoot))
	}
	var located *Error
	if !errors.As(err, &located) {
		return err
	}
	// Ironic, for one, leaves by a prompt that nobody answers.
	if errs.Has[exitStatus](err) || errors.Is(err, errTimeout) {
		located.Err = fmt.Errorf("%w: %w", located.Err, payload.ErrLocalBoot)
	}
	gaveUp := errors.Is(err, payload.ErrLocalBoot) || errors.Is(err, errNo) || errors.Is(err, ErrLoop) || errs.Has[*StopError](err) || m.ctx.Err() != nil
	// In "kernel URL || goto missing", the download is what needs mending.
	if c := m.caught; c != nil && (gaveUp || c.File == located.File && c.Line == located.Line) {
		located.Caught = c
	}
	return err
}

// base returns the URL that relative ones start from, or nil.
func (m *machine) base() *url.URL {
	for s := m.script; s != nil; s = s.parent {
		if s.url != nil {
			return s.url
		}
	}
	return tftpURL(m.settings.text("next-server").text, "")
}

// printf logs one line.
func (m *machine) printf(format string, args ...any) {
	m.flush()
	if m.script != nil && len(m.script.jumps) > 0 {
		m.pace.work += printCost
	}
	if m.Logf != nil {
		m.Logf("%s", printable(fmt.Sprintf(format, args...)))
	}
}

// flush logs what echo -n has left.
func (m *machine) flush() {
	if line := m.partLine; line != "" {
		m.partLine = ""
		m.printf("%s", line)
	}
}

// printable drops the colour codes that menus are fond of, and escapes any
// other control character.
func printable(s string) string {
	parts := strings.Split(s, "\x1b[")
	for i := 1; i < len(parts); i++ {
		if rest, ok := strings.CutPrefix(strings.TrimLeft(parts[i], "0123456789;"), "m"); ok {
			parts[i] = rest
		} else {
			parts[i] = "\x1b[" + parts[i]
		}
	}
	return text.Escape(strings.Join(parts, ""))
}
