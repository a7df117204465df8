// Package options defines each boot option once, for flags, kernel arguments
// and the defaults that are built into an image.
package options

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/internal/text"
	"github.com/ibboot/ibboot/smc"
)

// What to do when a boot fails.
const (
	Retry     = "retry"
	Shell     = "shell"
	Reboot    = "reboot"
	PowerOff  = "poweroff"
	LocalBoot = "local-boot"
)

// Options are the values of all options. The zero Options are the defaults.
type Options struct {
	ibboot.Config
	Timeout time.Duration
	OnFail  string // empty means Retry

	rebootDelay *time.Duration // nil for the default
}

const defaultRebootDelay = 10 * time.Minute

// Loader returns the options that a Loader takes, with the command's defaults.
func (o *Options) Loader() ibboot.Config {
	cfg := o.Config
	if cfg.RebootDelay = defaultRebootDelay; o.rebootDelay != nil {
		cfg.RebootDelay = *o.rebootDelay
	}
	return cfg
}

// limits fills in the default MAD limits, so that an option can change just one.
func (o *Options) limits() *smc.Limits {
	if o.SMC.Limits == (smc.Limits{}) {
		o.SMC.Limits = smc.DefaultLimits()
	}
	return &o.SMC.Limits
}

// Names returns the name of every option.
func Names() []string {
	names := make([]string, len(table))
	for i, opt := range table {
		names[i] = opt.name
	}
	return names
}

// Set sets one option, whose name and value are taken as people type them.
// After an error o is as it was.
func (o *Options) Set(name, value string) error {
	name = strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "_", "-")
	i := slices.Index(Names(), name)
	if i < 0 {
		return fmt.Errorf("unknown option %q; the nearest is %q", name, text.Nearest(name, Names()))
	}
	if err := table[i].apply(o, value); err != nil {
		return fmt.Errorf("option %s: %w", name, err)
	}
	return nil
}

func (opt option) apply(o *Options, value string) error {
	changed := *o
	if err := opt.set(&changed, text.Unquote(value)); err != nil {
		return err
	}
	*o = changed
	return nil
}

// SetAll sets options given as NAME=VALUE, and reports every bad one.
func (o *Options) SetAll(pairs []string) error {
	var errs []error
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		errs = append(errs, o.Set(name, value))
	}
	return errors.Join(errs...)
}

// Flags defines a flag for each named option. Parsing a flag sets it in o, and
// adds it to the returned list as NAME=VALUE, for SetAll to apply again.
func (o *Options) Flags(flags *flag.FlagSet, names ...string) *[]string {
	var flagged []string
	for _, opt := range table {
		if !slices.Contains(names, opt.name) {
			continue
		}
		define := flags.Func
		if opt.isSwitch {
			define = flags.BoolFunc
		}
		define(opt.name, opt.help, func(value string) error {
			flagged = append(flagged, opt.name+"="+value)
			return opt.apply(o, value)
		})
	}
	return &flagged
}

// UnknownFlag returns an error that suggests a flag, if err is the one that
// flags.Parse gives for a flag that does not exist. Otherwise it returns nil.
func UnknownFlag(flags *flag.FlagSet, err error) error {
	name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -")
	if !unknown {
		return nil
	}
	var names []string
	flags.VisitAll(func(f *flag.Flag) { names = append(names, f.Name) })
	if len(names) == 0 {
		return fmt.Errorf("%s takes no options", flags.Name())
	}
	return fmt.Errorf("unknown option -%s; the nearest is -%s", name, text.Nearest(name, names))
}
