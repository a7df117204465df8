package ipxe

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/keyboard"
	"github.com/ibboot/ibboot/internal/text"
)

const (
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
	// printCost is for each line that a loop prints, as a serial console is slow.
	printCost = 8 << 10
)

// A machine is the state of one run, which all of its scripts share.
type machine struct {
	env.Env
	ctx      context.Context
	settings *settings
	keyboard *keyboard.Keyboard
	// applied is each link's address as the host last knew it.
	applied []env.Address

	images   []*image
	selected *image
	// needTrust and trustFixed are the state of imgtrust.
	needTrust, trustFixed bool
	menus                 lists[item]
	params                lists[parameter]

	script *script // the innermost one that is running
	depth  int
	// ranUnsigned means that an image with keys has run a script with no signature.
	// Any setting may then be that script's work.
	ranUnsigned bool

	last     *script    // the script that ended most recently
	caught   *env.Error // the latest failure that a script handled
	partLine string     // what echo -n has left unfinished
}

func newMachine(ctx context.Context, e env.Env) (*machine, error) {
	e.Node.Links = slices.Clone(e.Node.Links)
	m := &machine{Env: e, ctx: ctx}
	m.settings, m.keyboard = &settings{}, keyboard.New(&m.Env, m.printf)
	m.buildSettings()
	for _, assignment := range e.Node.Variables {
		if err := m.settings.preset(assignment); err != nil {
			return nil, fmt.Errorf("setting %s: %w", text.Brief(assignment), err)
		}
	}
	for i := range e.Node.Links {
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
	case errors.Is(err, errLoaded):
		return nil
	case err == nil && m.selected != nil && !m.last.exited:
		err = m.last.locate(fmt.Errorf("the script ends without booting %s; add a boot command", text.Brief(m.selected.name)))
	case err == nil && !m.last.exited:
		err = m.last.locate(fmt.Errorf("the script ends without booting anything, so %w", env.ErrLocalBoot))
	case err == nil:
		err = m.last.locate(fmt.Errorf("exit: %w", env.ErrLocalBoot))
	}
	located, ok := errors.AsType[*env.Error](err)
	if !ok {
		return err
	}
	// Some scripts, such as Ironic's, exit through a prompt that times out.
	if errs.Has[exitStatus](err) || errors.Is(err, errTimeout) {
		located.Err = fmt.Errorf("%w: %w", located.Err, env.ErrLocalBoot)
	}
	gaveUp := errors.Is(err, env.ErrLocalBoot) || errors.Is(err, errNo) || errors.Is(err, errNobody) || errors.Is(err, env.ErrLoop) || errors.Is(err, env.ErrYield) || errs.Has[*env.StopError](err) || m.ctx.Err() != nil
	// In "kernel URL || goto missing", the failed download is the cause to report.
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
	return tftpURL(m.settings.text("next-server").Text, "")
}

// printf logs a step, and echof a line of the config's own.
func (m *machine) printf(format string, args ...any) { m.Log.Printf("%s", m.line(format, args...)) }
func (m *machine) echof(format string, args ...any)  { m.Log.Echo(m.line(format, args...)) }

// line returns the next line of the log, and charges for it.
func (m *machine) line(format string, args ...any) string {
	m.flush()
	if m.script != nil && len(m.script.jumps) > 0 {
		m.Pacer.Work(printCost)
	}
	return keyboard.Printable(fmt.Sprintf(format, args...))
}

// flush logs what echo -n has left.
func (m *machine) flush() {
	if line := m.partLine; line != "" {
		m.partLine = ""
		m.echof("%s", line)
	}
}
