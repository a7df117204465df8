package grub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// A frame holds the arguments of a function or an entry.
type frame struct{ args []word }

// A flow is the state of break, continue and return.
type flow struct {
	// loops counts those that are running, and breaks those that are being left.
	loops, breaks int
	// resume means that the last of them goes on with its next round.
	resume    bool
	returning bool
}

// runScript runs a config or a block. As in GRUB, it goes on after a syntax error.
func (m *machine) runScript(s script) (last status) {
	m.Pacer.Work(len(s.source))
	for p := newParser(s); p.rest() != "" && m.result == nil; {
		list, mistake := p.nextLine()
		if mistake != nil {
			m.noteMistake(mistake)
			last = badArgument
		} else if len(list) > 0 {
			last = m.runList(list)
		}
	}
	return last
}

func (m *machine) noteMistake(mistake *syntaxError) {
	m.at = place{mistake.located.File, mistake.located.Line}
	m.note(mistake.located)
	m.watchDropped(mistake.skipped)
	if mistake.inBlock {
		m.brokenBlock = cmp.Or(m.brokenBlock, mistake.located)
	}
	if strings.Contains(mistake.skipped, "menuentry") || strings.Contains(mistake.skipped, "submenu") {
		m.menu.lose(mistake.located)
	}
	m.step()
}

// step comes before each command and each round of a loop. It reports whether the
// run goes on.
func (m *machine) step() bool {
	m.Pacer.Work(stepCost)
	if m.result == nil {
		m.settle(cmp.Or(context.Cause(m.ctx), m.Pacer.Step(m.ctx)))
	}
	return m.result == nil
}

func (m *machine) leaving() bool { return m.flow.returning || m.result != nil }

func (m *machine) runList(list []statement) (last status) {
	for _, s := range list {
		if m.flow.breaks > 0 {
			break
		}
		switch s := s.(type) {
		case *function:
			if m.mayRun("function") {
				m.functions[s.name] = s
			}
			continue
		case *simpleCommand:
			last = m.runCommand(s)
		case *ifStatement:
			last = m.runIf(s)
		case *forLoop:
			last = m.runFor(s)
		case *whileLoop:
			last = m.runWhile(s)
		}
		if m.setStatus(last); m.leaving() {
			break
		}
	}
	return last
}

func (m *machine) runIf(s *ifStatement) status {
	for _, b := range s.branches {
		switch result := m.runList(b.condition); {
		case m.leaving():
			return result
		case result == success:
			return m.runList(b.body)
		}
	}
	return m.runList(s.otherwise)
}

// runRound runs a loop's body, and reports whether another round may follow.
func (m *machine) runRound(body []statement) (last status, again bool) {
	last = m.runList(body)
	if m.flow.breaks == 1 && m.flow.resume {
		m.flow.breaks = 0
	}
	return last, m.flow.breaks == 0 && !m.leaving()
}

func (m *machine) leaveLoop() {
	m.flow.loops--
	m.flow.breaks = max(m.flow.breaks-1, 0)
}

func (m *machine) runFor(loop *forLoop) (last status) {
	m.at = loop.place
	values, err := m.expand(loop.words)
	if err != nil || !m.mayRun("for") {
		return m.settle(err)
	}
	m.flow.loops++
	defer m.leaveLoop()
	for i, again := 0, true; i < len(values) && again; i++ {
		m.set(loop.name, values[i])
		m.nextRound()
		last, again = m.runRound(loop.body)
	}
	return last
}

// nextRound lets a request for a config be made again without a pause, unless it is
// in a loop that may never end.
func (m *machine) nextRound() {
	if m.whiles == 0 {
		m.rounds++
	}
}

func (m *machine) runWhile(loop *whileLoop) status {
	m.flow.loops++
	m.whiles++
	defer m.leaveLoop()
	defer func() { m.whiles-- }()
	for {
		before := m.version + m.Pacer.Waits()
		if result := m.runList(loop.condition); m.leaving() || (result == success) == loop.until {
			return result
		}
		if last, again := m.runRound(loop.body); !again {
			return last
		}
		// A round that has neither changed anything nor waited needs a pause.
		m.at = loop.place
		err := m.Pacer.Loop()
		if err == nil && m.version+m.Pacer.Waits() == before {
			err = m.Pacer.Pause(m.ctx, "loops")
		}
		if err != nil {
			return m.settle(err)
		}
	}
}

func (m *machine) runCommand(s *simpleCommand) status {
	if m.at = s.place; !m.step() {
		return isFalse
	}
	args, err := m.expand(s.words)
	if err != nil || len(args) == 0 {
		return m.settle(err)
	}
	negated := keyword(args[0]) == "!"
	if negated {
		if args = args[1:]; len(args) == 0 {
			return m.settle(errors.New("a ! has no command after it"))
		}
	}
	if !m.mayRun(args[0].Text) {
		return isFalse
	}
	result, known := m.dispatch(call{name: args[0].Text, args: args[1:], block: s.block, leavesNext: s.leavesNext}, args[0])
	if !known || args[0].Text == "set" || args[0].Text == "export" {
		m.watchDefault(args)
	}
	switch {
	case !known: // GRUB counts these as a success, even after a !
		err := m.assignOrRefuse(args[0])
		if m.settle(err); err != nil && s.block != nil {
			m.menu.lose(m.locate(err))
		}
		return success
	case negated && result == success:
		return isFalse
	case negated:
		return success
	}
	return result
}

// dispatch runs one of GRUB's commands, or else a function.
func (m *machine) dispatch(c call, name word) (_ status, known bool) {
	cmd, isCommand := commands[c.name]
	isCommand = isCommand && (cmd.needs == 0 || m.dialect.has(cmd.needs))
	f, isFunction := m.functions[c.name]
	if !isCommand && !isFunction {
		return success, false
	}
	if err := m.RequireOwn("choose a command", name); err != nil {
		return m.settle(err), true
	}
	if c.block != nil && !cmd.takesBlock {
		c.args = append(c.args, own("{"+c.block.source+"}"))
	}
	if !isCommand {
		return m.callFunction(f, c.args), true
	}
	at := m.at
	err := c.parseOptions(cmd, m.dialect)
	if err == nil {
		err = cmd.run(m, c)
	}
	if m.at = at; err != nil {
		err = fmt.Errorf("%s: %w", c.name, err)
		if cmd.takesBlock {
			m.menu.lose(m.locate(err))
		}
	}
	return m.settle(err), true
}

var errNoCommand = errors.New("there is no command")

func (m *machine) assignOrRefuse(w word) error {
	if strings.Contains(w.Text, "=") {
		return m.assign(w)
	}
	if err := text.CheckVisible(w.Text); err != nil {
		return fmt.Errorf("%w of this name: %w", errNoCommand, err)
	}
	m.Pacer.Work(len(commands) * stepCost * stepCost)
	return fmt.Errorf("%w %s; the nearest is %s", errNoCommand, text.Brief(w.Text), text.Nearest(w.Text, slices.Sorted(maps.Keys(commands))))
}

// nested runs a function, an entry or an eval, with the given arguments.
func (m *machine) nested(f *frame, run func() status) status {
	if m.calls == maxCalls {
		return m.settle(env.Abortf("calls are nested deeper than the limit of %d", maxCalls))
	}
	outer := m.frame
	m.frame, m.calls = f, m.calls+1
	defer func() { m.frame, m.calls = outer, m.calls-1 }()
	return run()
}

func (m *machine) callFunction(f *function, args []word) status {
	loops := m.flow.loops
	m.flow.loops = 0
	m.nextRound()
	defer func() { m.flow.loops, m.flow.returning = loops, false }()
	return m.nested(&frame{args}, func() status { return m.runList(f.body) })
}

// count returns the one number that a call may have, or else a default.
func (c call) count(otherwise int) (int, error) {
	if len(c.args) == 0 {
		return otherwise, nil
	}
	n, rest, ok := cutNumber(c.args[0].Text, 10)
	if !ok || rest != "" || len(c.args) > 1 {
		return 0, errors.New("it takes one number")
	}
	return int(min(n, 1<<30)), nil
}

func (m *machine) breakLoop(c call) error {
	n, err := c.count(1)
	if err != nil || n == 0 {
		return cmp.Or(err, errors.New("it cannot leave 0 loops"))
	}
	m.flow.breaks, m.flow.resume = min(n, m.flow.loops), c.name == "continue"
	return nil
}

var errNoFrame = errors.New("it stands outside any function or entry")

func (m *machine) returnStatus(c call) error {
	n, err := c.count(int(m.status))
	if err != nil || m.frame == nil {
		return cmp.Or(err, errNoFrame)
	}
	m.flow.returning = true
	return exitStatus(n)
}

func (m *machine) shift(c call) error {
	if m.frame == nil {
		return nil
	}
	n, err := c.count(1)
	if err != nil || n > len(m.frame.args) {
		return exitStatus(badArgument)
	}
	m.frame.args, m.version = m.frame.args[n:], m.version+n
	return nil
}

func (m *machine) setParams(c call) error {
	if m.frame == nil {
		return errNoFrame
	}
	if !slices.Equal(m.frame.args, c.args) {
		m.frame.args, m.version = c.args, m.version+1
	}
	return nil
}

func (m *machine) eval(c call) error {
	code := env.Join(c.args)
	if err := m.RequireOwn("be run as code", code); err != nil {
		return err
	}
	for i := range len(code.Text) {
		if code.Origins[i] != env.Own && !env.IsPlain(code.Text[i]) {
			return env.Refuse("bring characters other than letters, digits and ._:- to code", code)
		}
	}
	if strings.Contains(code.Text, "function") { // which is kept, as a config's are
		if err := m.countRead(0, len(code.Text)); err != nil {
			return err
		}
	}
	return exitStatus(m.nested(m.frame, func() status { return m.runScript(script{m.at, code.Text}) }))
}
