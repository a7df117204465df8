package ipxe

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/text"
)

func (m *machine) echo(c call) error {
	line := m.partLine + join(c.args).text
	m.partLine = ""
	if c.has("n") && len(line) < maxLine {
		m.partLine = line
	} else {
		m.printf("%s", line)
	}
	return nil
}

func (m *machine) exit(c call) error {
	var status uint32
	if len(c.args) > 0 {
		var err error
		if status, err = parseInteger(c.args[0].text); err != nil {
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
	if err := m.mustOwn("choose a label", label); err != nil {
		return err
	}
	target, ok := s.find(label.text)
	if !ok && len(s.labels) == 0 {
		return fmt.Errorf("there is no label %s", brief(label.text))
	}
	if !ok {
		m.pace.work += len(s.labels) * stepCost * stepCost
		nearest := text.Nearest(label.text, slices.Sorted(maps.Keys(s.labels)))
		return fmt.Errorf("there is no label %s; the nearest is %s", brief(label.text), brief(nearest))
	}
	back := target.offset < s.next.offset
	s.next, s.jumped = target, true
	if back {
		return m.paceJump(s)
	}
	return nil
}

func (m *machine) iseq(c call) error {
	if c.args[0].text != c.args[1].text {
		return no("the values differ")
	}
	return nil
}

func (m *machine) isset(c call) error {
	if c.args[0].text == "" {
		return no("the value is empty")
	}
	return nil
}

func (m *machine) sleep(c call) error {
	seconds, err := parseInteger(c.args[0].text)
	if err != nil || seconds == 0 || m.Plan {
		return err
	}
	deadline := time.Now().Add(time.Duration(seconds) * time.Second)
	for left := time.Until(deadline); left > 0; left = time.Until(deadline) {
		switch k, err := m.readKey(left); {
		case errors.Is(err, errNo):
		case err != nil:
			return err
		case k == keyInterrupt:
			return errCancelled
		}
	}
	return nil
}

func (m *machine) time(c call) error {
	// Each time in "time time ..." would otherwise take stack for nothing.
	if strings.EqualFold(c.args[0].text, c.name) {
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
	return m.leave(c, m.Host.Reboot)
}

func (m *machine) poweroff(c call) error { return m.leave(c, m.Host.Poweroff) }

func (m *machine) shell(c call) error {
	if m.Locked {
		return errors.New("an image with signing keys offers no shell to a script")
	}
	return m.leave(c, m.Host.Shell)
}

func (m *machine) leave(c call, hook func(context.Context) error) error {
	if hook == nil {
		return Abort(&StopError{Command: c.name})
	}
	m.flush()
	return hook(m.ctx)
}

// sanboot without a URL is how scripts boot the local disk.
func (m *machine) sanboot(c call) error {
	if len(c.args) > 0 {
		return unsupported(noSAN)
	}
	return Abort(payload.ErrLocalBoot)
}
