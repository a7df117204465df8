package ipxe

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/keyboard"
	"github.com/ibboot/ibboot/internal/text"
)

func (m *machine) echo(c call) error {
	line := m.partLine + env.Join(c.args).Text
	m.partLine = ""
	if c.has("n") && len(line) < env.MaxLine {
		m.partLine = line
	} else {
		m.echof("%s", line)
	}
	return nil
}

func (m *machine) exit(c call) error {
	var status uint32
	if len(c.args) > 0 {
		var err error
		if status, err = parseInteger(c.args[0].Text); err != nil {
			return err
		}
	}
	m.script.exited = true
	if status != 0 {
		return exitStatus(status)
	}
	return nil
}

func (m *machine) jump(c call) error {
	s, label := m.script, c.args[0]
	if err := m.RequireOwn("choose a label", label); err != nil {
		return err
	}
	target, ok := s.find(label.Text)
	if !ok && len(s.labels) == 0 {
		return fmt.Errorf("there is no label %s", text.Brief(label.Text))
	}
	if !ok {
		m.Pacer.Work(len(s.labels) * stepCost * stepCost)
		nearest := text.Nearest(label.Text, slices.Sorted(maps.Keys(s.labels)))
		return fmt.Errorf("there is no label %s; the nearest is %s", text.Brief(label.Text), text.Brief(nearest))
	}
	back := target.offset < s.next.offset && s.visited[label.Text]
	s.next, s.jumped = target, true
	if back {
		return m.paceJump(s)
	}
	return nil
}

// paceJump pauses a loop that has neither changed a setting nor waited since its
// last round.
func (m *machine) paceJump(s *script) error {
	state := func() int { return 1 + m.settings.version + m.Pacer.Waits() }
	err := m.Pacer.Loop()
	if err == nil && s.jumps[s.line] == state() {
		err = m.Pacer.Pause(m.ctx, "loops")
	}
	s.jumps[s.line] = state()
	return err
}

func (m *machine) iseq(c call) error {
	if c.args[0].Text != c.args[1].Text {
		return no("the values differ")
	}
	return nil
}

func (m *machine) isset(c call) error {
	if c.args[0].Text == "" {
		return no("the value is empty")
	}
	return nil
}

func (m *machine) sleep(c call) error {
	seconds, err := parseInteger(c.args[0].Text)
	if err != nil || seconds == 0 || m.Unattended {
		return err
	}
	m.flush()
	interrupts := func(k keyboard.Key) bool { return k == keyboard.Interrupt }
	return asNo(m.keyboard.Sleep(m.ctx, time.Duration(seconds)*time.Second, m.script.leavesNext(), interrupts))
}

func (m *machine) time(c call) error {
	// Each time in "time time ..." would otherwise take stack for nothing.
	if strings.EqualFold(c.args[0].Text, c.name) {
		return errors.New("it cannot time itself")
	}
	start := time.Now()
	m.script.lastOnLine = false
	err := m.dispatch(c.args)
	m.printf("time: %.1fs", time.Since(start).Seconds())
	return err
}

func (m *machine) reboot(c call) error {
	if c.has("setup") {
		return unsupported("ibboot cannot open the firmware's setup")
	}
	return stop(c)
}

func (m *machine) poweroff(c call) error { return stop(c) }

func (m *machine) shell(c call) error {
	if m.Locked {
		return errors.New("an image with signing keys offers no shell to a script")
	}
	m.flush()
	err := m.Host.Shell(m.ctx)
	if err == nil || env.Aborted(err) {
		return err
	}
	return env.Abortf("%w, and %w", errNobody, err)
}

func stop(c call) error { return env.Abort(&env.StopError{Command: c.name}) }

// sanboot without a URL is how scripts boot the local disk.
func (m *machine) sanboot(c call) error {
	if len(c.args) > 0 {
		return unsupported(noSAN)
	}
	return env.Abort(env.ErrLocalDisk)
}
