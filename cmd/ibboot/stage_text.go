package main

import (
	"cmp"
	"encoding/hex"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strings"

	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/text"
)

// This file words the end of stage and reboot. It is read for a thousand nodes at
// once, through a tool that folds equal text, so it has nothing of one node's own.

// errReported fails a command that has said why.
var errReported = errors.New("see above")

// conclude prints how a run ended. The result may be nil.
func (c *restageCall) conclude(s *ibboot.Staged, err error) error {
	if errors.Is(err, flag.ErrHelp) || errs.Has[usageError](err) {
		return err
	}
	printErr := c.printStaged("staged", s, err)
	switch {
	case err == nil || printErr != nil:
		return errors.Join(err, printErr)
	case c.verbose:
		c.console.fault(err)
	default:
		fault := explain(err)
		c.console.write(alike(brief(fault.Code, fault.Cause, fault.Next)))
	}
	return errReported
}

// printStaged writes to standard output.
func (c *restageCall) printStaged(verb string, s *ibboot.Staged, err error) error {
	switch {
	case c.asJSON:
		return c.printJSON(struct {
			*ibboot.Staged
			Fault *report.Fault `json:"fault,omitempty"`
		}{s, explain(err)})
	case s != nil && s.Action == ibboot.Boot:
		return c.print(summary(verb, s))
	case err == nil:
		return c.print("nothing is staged\n")
	}
	return nil
}

// explain returns the first fault in an error, or nil for none.
func explain(err error) *report.Fault {
	if fault, isFault := errors.AsType[*ibboot.Fault](err); isFault || err == nil {
		return (*report.Fault)(fault)
	}
	return report.Explain(err)
}

func summary(verb string, s *ibboot.Staged) string {
	line := fmt.Sprintf("%s Linux %s, with an image of %s (sha256 %.12s)", verb, text.Escape(cmp.Or(s.Release, "of an unknown release")), text.Size(s.Image.Size), s.Image.SHA256)
	if s.Warnings != nil {
		line += ": " + verdictLine(s.Verdict)
	}
	line += "\n"
	for _, w := range s.Warnings {
		line += alike("warning: " + brief(w.Code, w.Cause, w.Next))
	}
	return line
}

func brief(code, cause string, next []string) string {
	lines := code + ": " + text.Escape(cause) + "\n"
	for _, step := range next[:min(len(next), 2)] {
		lines += "    next: " + text.Escape(step) + "\n"
	}
	return lines
}

// varying matches what tells one node, or one try, from another.
var varying = []struct {
	pattern *regexp.Regexp
	with    string
}{
	{regexp.MustCompile(`(?i)\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b`), "UUID"},
	{regexp.MustCompile(`(?i)\b0x[0-9a-f]{16}\b`), "GUID"},
	{regexp.MustCompile(`(?i)\b[0-9a-f]{2}((:|-|%3a)[0-9a-f]{2}){5,}\b`), "ID"},
	{regexp.MustCompile(` after \d+ requests in \w+|; \d+ replies to other nodes were heard|; trying again in [\d.]+s`), ""},
	{regexp.MustCompile(`\bADDRESS\]?:\d+`), "ADDRESS"},
	{regexp.MustCompile(`only [\d.]+ \w+ is free`), "less is free"},
}

// alike takes this node's names, addresses, identities and counts out of a message.
func alike(message string) string {
	hide := func(own, with string) {
		message = regexp.MustCompile(`(?i)\b`+regexp.QuoteMeta(own)+`\b`).ReplaceAllString(message, with)
	}
	// A name with no number might be a word of the message.
	if name, err := os.Hostname(); err == nil && strings.ContainsAny(name, "0123456789") {
		short, _, _ := strings.Cut(name, ".")
		hide(short, "NODE")
	}
	held, err := net.InterfaceAddrs()
	for _, a := range held {
		if prefix, parseErr := netip.ParsePrefix(a.String()); err == nil && parseErr == nil && !prefix.Addr().IsLoopback() {
			hide(prefix.Addr().String(), "ADDRESS")
			hide(hex.EncodeToString(prefix.Addr().AsSlice()), "ADDRESS") // as pxelinux spells it
		}
	}
	for _, v := range varying {
		message = v.pattern.ReplaceAllString(message, v.with)
	}
	return message
}
