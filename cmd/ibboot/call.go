package main

import (
	"cmp"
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
	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/text"
)

// A call is one run of a command.
type call struct {
	command command
	args    []string
	flags   *flag.FlagSet // the command defines its own, and then calls parse
	results io.Writer
	console *console // for progress

	// Outside an image, there are no settings and opts starts at the defaults.
	settings    image.Config    // built into the running image
	opts        options.Options // the built-in ones, until flags change them
	settingsErr error           // why the settings could not be read
}

// start runs a command.
func (c *call) start(ctx context.Context, command command, args []string) error {
	c.command, c.args = command, args
	c.flags = flag.NewFlagSet("ibboot "+command.name, flag.ContinueOnError)
	c.flags.SetOutput(io.Discard)
	if c.settings, c.settingsErr = image.Load(os.DirFS("/")); c.settingsErr == nil {
		c.settingsErr = c.opts.SetAll(c.settings.Defaults)
	}
	if c.settingsErr != nil {
		c.settingsErr = (*ibboot.Fault)(report.Explain(report.AsBadOption(c.settingsErr)))
	}
	return command.run(ctx, c)
}

type usageError string

func (e usageError) Error() string { return text.Line(string(e)) }

func usagef(format string, args ...any) error { return usageError(fmt.Sprintf(format, args...)) }

// parse returns the operands, of which there must be count. Flags may stand on
// either side of them.
func (c *call) parse(count int) (operands []string, err error) {
	flags := c.flags
	for args := c.args; len(args) > 0; args = args[1:] {
		if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
			return nil, c.printHelp()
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

// parseOptions is parse for a command that takes the named options as flags.
func (c *call) parseOptions(count int, names ...string) (operands []string, err error) {
	c.opts.Flags(c.flags, names...)
	operands, err = c.parse(count)
	return operands, cmp.Or(err, c.settingsErr)
}

// printHelp returns flag.ErrHelp, unless printing fails.
func (c *call) printHelp() error {
	var b strings.Builder
	fmt.Fprintf(&b, "Usage: %s %s\n  %s\n\n", c.flags.Name(), c.command.arguments, c.command.purpose)
	c.flags.SetOutput(&b)
	c.flags.PrintDefaults()
	if err := c.print(b.String()); err != nil {
		return err
	}
	return flag.ErrHelp
}

func explainFlag(flags *flag.FlagSet, err error) error {
	if unknown := options.UnknownFlag(flags, err); unknown != nil {
		return usageError(unknown.Error())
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

// madOptions are the options of the commands that send MADs.
var madOptions = []string{"port", "smp", "mad-window", "mad-interval", "mad-cap", "mad-timeout", "mad-retries", "timeout"}

// withTimeout applies the timeout option, for which zero means none.
func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %v", timeout))
}
