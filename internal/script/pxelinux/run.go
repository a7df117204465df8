package pxelinux

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ibboot/ibboot/internal/script/env"
)

// An outcome says where PXELINUX would be after a command, and so which
// fallback may follow. Every outcome but finished comes with an error.
type outcome int

const (
	finished  outcome = iota // nothing follows, whether or not there is an error
	notLoaded                // a kernel or an initrd failed: ONERROR follows
	atPrompt                 // a module has ended: the prompt's ONTIMEOUT follows
)

// runConfig does what PXELINUX does with a config.
func (s *session) runConfig(ctx context.Context, file source) error {
	c, err := s.parse(ctx, file)
	if err != nil {
		return err
	}
	s.config = c
	timesOut := (c.timeout || c.totalTimeout) && !c.noEscape
	hasOnTimeout := timesOut && c.onTimeout.text != ""
	prompts := c.ui.text == "" && (c.prompt || c.initial.text == "")

	switch {
	case prompts && hasOnTimeout:
		_, err := s.runLine(ctx, c.onTimeout)
		return err
	case c.defaultLine().text == "":
		return s.runWithoutDefault(ctx)
	case prompts && !timesOut && !c.noEscape:
		if err := s.awaitEnter(ctx, c.initial.place, "DEFAULT"); err != nil {
			return err
		}
	}
	result, err := s.runLine(ctx, c.defaultLine())
	if result != finished && hasOnTimeout {
		_, err = s.fallBack(ctx, err, "ONTIMEOUT", c.onTimeout, func() (outcome, error) { return s.runLine(ctx, c.onTimeout) })
	}
	return err
}

// defaultLine returns what Enter runs at the prompt.
func (c *config) defaultLine() line {
	if c.ui.text != "" {
		return c.ui
	}
	return c.initial
}

// runWithoutDefault runs a config for which PXELINUX would only show its prompt.
// It takes what a menu of that config would highlight.
func (s *session) runWithoutDefault(ctx context.Context) (err error) {
	c := s.config
	cmd := c.global
	switch {
	case len(c.start.entries) > 0 && len(c.labels) == 1 && !c.prompt:
		cmd, err = c.onEnter() // there is nothing to choose, and nobody has asked for a prompt
	case len(c.start.entries) > 0:
		cmd, err = s.waitInMenu(ctx, c)
	case len(c.labels) > 0 || cmd.keyword == "" || cmd.file == "":
		err = c.errorf("no LABEL or DEFAULT says what to boot; if this is an iPXE script, its first line must be #!ipxe")
	}
	if err == nil {
		_, err = s.execute(ctx, cmd)
	}
	return err
}

// runLine runs a line as the prompt does, and then ONERROR if it cannot be loaded.
func (s *session) runLine(ctx context.Context, l line) (outcome, error) {
	c := s.config
	result, err := s.execute(ctx, c.promptCommand(l))
	if result != notLoaded || c.onError.text == "" {
		return result, err
	}
	cmd := c.promptCommand(c.onError)
	if cmd.module() == "" {
		// PXELINUX adds the default line, in place of any words after the label.
		cmd.extra, cmd.lateSysappend = c.defaultLine().text, c.global.sysappend
	}
	return s.fallBack(ctx, err, "ONERROR", c.onError, func() (outcome, error) { return s.execute(ctx, cmd) })
}

// fallBack runs the fallback for a failure, unless no config may catch that. A
// fallback that leads back to itself is paced.
func (s *session) fallBack(ctx context.Context, cause error, keyword string, l line, run func() (outcome, error)) (result outcome, err error) {
	if env.Aborted(cause) || ctx.Err() != nil {
		return finished, cause
	}
	s.Log.Printf("%v; going on with %s", cause, keyword)
	err = s.Pacer.Request(ctx, fmt.Sprint(keyword, l.place), func() (err error) {
		result, err = run()
		return err
	})
	if located, ok := errors.AsType[*env.Error](err); ok {
		located.Caught = cmp.Or(located.Caught, cause)
	} else if err != nil {
		err = &env.Error{File: l.file, Line: l.line, Err: err, Caught: cause}
	}
	return result, err
}

// execute starts a kernel, or does what a module would.
func (s *session) execute(ctx context.Context, c command) (outcome, error) {
	if s.steps++; s.steps > env.MaxDepth {
		return finished, c.errorf("the default leads through more than %d labels and configs without reaching a kernel", env.MaxDepth)
	}
	if c.module() == "" {
		return s.bootKernel(ctx, c)
	}
	result, err := s.runModule(ctx, c)
	if result == notLoaded {
		result = atPrompt // ONERROR is only for what the prompt itself loads
	}
	return result, err
}
