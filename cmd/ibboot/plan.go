package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/text"
	"github.com/ibboot/ibboot/smc"
)

// architectures maps the usual spellings to Go's.
var architectures = map[string]string{"amd64": "amd64", "x86_64": "amd64", "x86-64": "amd64", "arm64": "arm64", "aarch64": "arm64"}

func runPlan(ctx context.Context, c *call) (err error) {
	var q ibboot.Question
	c.flags.Func("guid", "the node's port `GUID`, which also gives its MAC", func(v string) (err error) {
		q.GUID, err = smc.ParseGUID(v)
		return err
	})
	c.flags.Func("set", "give a setting, as `NAME=VALUE`; may be repeated", func(v string) error {
		if name, _, ok := strings.Cut(v, "="); !ok || name == "" {
			return fmt.Errorf("%q is not NAME=VALUE", v)
		}
		q.Settings = append(q.Settings, v)
		return nil
	})
	c.flags.Func("arch", "the node's `ARCHITECTURE`: amd64 or arm64 (default: this machine's)", func(v string) error {
		if q.Arch = architectures[strings.ToLower(v)]; q.Arch == "" {
			return fmt.Errorf("%q is neither amd64 nor arm64", v)
		}
		return nil
	})
	c.flags.StringVar(&q.Driver, "driver", "", "the `FAMILY` of the node's adapter: mlx5 (default), mlx4, mthca, qib or hfi1")
	c.flags.Func("memory", "warn if a node with this `SIZE` of memory, as 64G, has too little", func(v string) (err error) {
		q.Memory, err = parseMemory(v)
		return err
	})
	c.flags.StringVar(&q.SaveDir, "save", "", "write kernel, initrd and cmdline to this `FOLDER`")
	c.flags.StringVar(&q.SecureBoot, "secure-boot", "", "plan for Secure Boot, with ibboot started from this `FILE`: its signed kernel or UEFI executable")
	trustFlags(c.flags, &q.Keys, &q.CA, &q.HTTPSScripts)
	strict := c.flags.Bool("strict", false, "exit with 1 unless the action is boot and there is no warning")
	asJSON := c.flags.Bool("json", false, "print the result, or the fault, as JSON")
	var result *ibboot.Result
	defer func() { err = c.printOutcome(result, err, *asJSON) }()
	operands, err := c.parseOptions(1, "mac", "pkey", "platform", "mirror", "proxy", "answer-timeout", "skip-denied", "grub", "append", "handoff", "root-image", "kexec", "timeout")
	if err != nil {
		return err
	}
	q.BootFile, c.opts.Events, c.opts.Ipconfig = operands[0], c.console.event, ipconfigProgram()

	ctx, stop := c.untilHangUp(ctx)
	defer stop()
	ctx, cancel := withTimeout(ctx, c.opts.Timeout)
	defer cancel()
	if result, err = ibboot.Plan(ctx, c.opts.Config, q); err != nil || !*strict {
		return err
	}
	return checkResult(result, true)
}

var memorySize = regexp.MustCompile(`^(\d{1,6}(?:\.\d+)?) ?([MGT])(?:I?B)?$`)

// parseMemory takes every unit as a power of two, as memory is sold.
func parseMemory(v string) (int64, error) {
	if match := memorySize.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(v))); match != nil {
		if n, err := strconv.ParseFloat(match[1], 64); err == nil && n > 0 {
			return int64(math.Ceil(math.Ldexp(n, 20+10*strings.Index("MGT", match[2])))), nil
		}
	}
	return 0, fmt.Errorf("%q is not a size such as 512M or 64G", v)
}

// printOutcome shows where a plan or a dry run led, which may be to a result, an
// error or both. It returns that error, with any of its own.
func (c *call) printOutcome(r *ibboot.Result, err error, asJSON bool) error {
	outcome := struct {
		*ibboot.Result
		Fault *report.Fault `json:"fault,omitempty"`
	}{r, explain(err)}
	switch {
	case errors.Is(err, flag.ErrHelp) || errs.Has[usageError](err), r == nil && !asJSON:
		return err
	case !asJSON:
		return errors.Join(err, c.printResult(r))
	}
	return errors.Join(err, c.printJSON(outcome))
}

func (c *call) printResult(r *ibboot.Result) error {
	var b strings.Builder
	row := func(name, value string) { fmt.Fprintf(&b, "%-8s %s\n", name, text.Escape(value)) }
	file := func(name string, f ibboot.File) {
		source := cmp.Or(f.URL, "(made by ibboot)")
		if f.Section != "" {
			source += " section " + f.Section
		}
		if f.Path != "" {
			source += " as " + f.Path
		}
		row(name, source)
		row("", fmt.Sprintf("%s, sha256 %s", text.Size(f.Size), f.SHA256))
	}
	row("action", string(r.Action))
	if d := r.Disk; d != nil {
		for _, known := range [][2]string{
			{"disk", d.Device}, {"uefi", d.BootEntry}, {"loader", d.Loader}, {"config", d.Config}, {"entry", d.Title}, {"firmware", d.Firmware},
		} {
			if known[1] != "" {
				row(known[0], known[1])
			}
		}
	}
	if r.Action == ibboot.Boot || r.Kernel.Size > 0 {
		if r.Unified.Size > 0 {
			file("unified", r.Unified)
		}
		file("kernel", r.Kernel)
		for _, initrd := range r.Initrds {
			file("initrd", initrd)
		}
		row("cmdline", r.Cmdline)
	}
	if r.Warnings != nil { // a dry run has no verdict
		verdictRows(r.Verdict, row)
	}
	return c.print(b.String())
}

func verdictRows(v ibboot.Verdict, row func(name, value string)) {
	switch h := v.Handoff; {
	case h == nil:
	case len(h.Changes) == 0:
		row("handoff", "changes nothing")
	default:
		for _, change := range h.Changes {
			row("handoff", change)
		}
		row("boots", h.Cmdline)
	}
	if v.Signer != "" {
		row("signer", v.Signer+", under "+v.Issuer)
	}
	row("memory", "at least "+text.Size(v.Memory))
	for _, line := range v.NotChecked {
		row("note", "not checked: "+line)
	}
	for _, w := range v.Warnings {
		row("warning", w.Code+": "+w.Cause)
		for _, next := range w.Next {
			row("", "next: "+next)
		}
	}
	row("verdict", verdictLine(v))
}

func verdictLine(v ibboot.Verdict) string {
	switch n := len(v.Warnings); {
	case n == 1:
		return "1 warning"
	case n > 1:
		return fmt.Sprint(n, " warnings")
	case len(v.NotChecked) > 0:
		return "no warnings, but not all was checked"
	}
	return "no warnings"
}
