package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/ibboot/ibboot/cmd/internal/options"
	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/text"
)

// A call is one run of a command.
type call struct {
	command command
	args    []string
	results io.Writer
	console *console // for progress
}

type usageError string

func (e usageError) Error() string { return text.Escape(string(e)) }

func usagef(format string, args ...any) error { return usageError(fmt.Sprintf(format, args...)) }

func (c *call) newFlags() *flag.FlagSet {
	flags := flag.NewFlagSet("ibboot "+c.command.name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	return flags
}

// parse returns the operands, of which there must be count. Flags may stand on
// either side of them.
func (c *call) parse(flags *flag.FlagSet, count int) (operands []string, err error) {
	for args := c.args; len(args) > 0; args = args[1:] {
		if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
			return nil, c.printHelp(flags)
		} else if err != nil {
			return nil, explainFlag(flags, err)
		}
		if args = flags.Args(); len(args) == 0 {
			break
		}
		operands = append(operands, args[0])
	}
	if len(operands) > count {
		return nil, usagef("unexpected argument %q; usage: %s %s", operands[count], flags.Name(), c.command.arguments)
	}
	if len(operands) < count {
		return nil, usagef("an argument is missing; usage: %s %s", flags.Name(), c.command.arguments)
	}
	return operands, nil
}

// printHelp returns flag.ErrHelp, unless printing fails.
func (c *call) printHelp(flags *flag.FlagSet) error {
	var b strings.Builder
	fmt.Fprintf(&b, "Usage: %s %s\n  %s\n\n", flags.Name(), c.command.arguments, c.command.purpose)
	flags.SetOutput(&b)
	flags.PrintDefaults()
	if err := c.print(b.String()); err != nil {
		return err
	}
	return flag.ErrHelp
}

func explainFlag(flags *flag.FlagSet, err error) error {
	if name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); unknown {
		var names []string
		flags.VisitAll(func(f *flag.Flag) { names = append(names, f.Name) })
		if len(names) == 0 {
			return usagef("%s takes no options", flags.Name())
		}
		return usagef("unknown option -%s; the nearest is -%s", name, text.Nearest(name, names))
	}
	// The flag package quotes the value, which may be a URL with a password.
	if _, reason, ok := strings.Cut(err.Error(), `" for flag `); ok {
		return usagef("option %s", reason)
	}
	return usageError(err.Error())
}

func (c *call) print(s string) error {
	_, err := io.WriteString(c.results, s)
	return err
}

func (c *call) printJSON(v any) error {
	encoder := json.NewEncoder(c.results)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// builtIn returns the settings of the running image, and the options that they
// amount to. Outside an image there are none.
func builtIn() (image.Config, options.Options, error) {
	var opts options.Options
	settings, err := image.Load(os.DirFS("/"))
	if err == nil {
		err = opts.SetAll(settings.Defaults)
	}
	return settings, opts, err
}

// madOptions are the options of the commands that send MADs.
var madOptions = []string{"port", "smp", "mad-window", "mad-interval", "mad-cap", "mad-timeout", "mad-retries", "timeout"}

// within ends a context after the timeout option, if that is set.
func within(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %v", timeout))
}
