package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"os"
	"strings"
	"time"

	"github.com/ibboot/ibboot/cmd/internal/options"
	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/linux/kexec"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/restage"
)

// restageOptions are the options of a boot that apply on a running node.
var restageOptions = []string{
	"port", "pkey", "mode", "mtu", "ip", "client-id", "mac", "user-class", "vendor-class", "platform", "url", "mirror", "proxy", "swarm",
	"skip-denied", "grub", "answer-timeout", "append", "handoff", "root-image", "kexec", "timeout", "smp",
}

// A restageCall is one run of stage or reboot.
type restageCall struct {
	*call
	trust           ibboot.Trust
	asJSON, verbose bool
}

func newRestageCall(c *call) *restageCall {
	r := &restageCall{call: c}
	trustFlags(c.flags, &r.trust.Keys, &r.trust.CA, &r.trust.HTTPSScripts)
	c.flags.BoolVar(&r.asJSON, "json", false, "print the result, or the fault, as JSON")
	c.flags.BoolVar(&r.verbose, "verbose", false, "show progress even if standard error is no terminal")
	return r
}

// parse puts the flags over the options of the node's own boot.
func (c *restageCall) parse() error {
	record, recordErr := restage.ReadRecord(os.DirFS("/"))
	if recordErr == nil {
		recordErr = report.Advise(c.opts.SetAll(record.Defaults), report.BadOption, "install the loader's release of ibboot on the node")
	}
	if _, err := c.parseOptions(0, restageOptions...); err != nil {
		return err
	}
	c.opts.Ipconfig = ipconfigProgram()
	if c.verbose = c.verbose || c.console.isTerminal(); c.verbose {
		c.opts.Events = c.console.event
	}
	return recordErr
}

// with runs work on the machine's Restager, within the timeout.
func (c *restageCall) with(ctx context.Context, work func(context.Context, *ibboot.Restager) error) error {
	ctx, stop := c.untilHangUp(ctx)
	defer stop()
	ctx, cancel := withTimeout(ctx, c.opts.Timeout)
	defer cancel()
	r, err := ibboot.NewRestager(c.opts.Config, c.trust)
	if err != nil {
		return err
	}
	return errors.Join(work(ctx, r), r.Close())
}

func runStage(ctx context.Context, call *call) (err error) {
	c := newRestageCall(call)
	staging := ibboot.Staging{Seed: 10 * time.Minute}
	c.flags.StringVar(&staging.Dir, "dir", "", "keep the files in this `FOLDER` on a disk (default: in at most half of the available memory)")
	c.flags.Func("seed", "`TIME` to go on sharing the files with the swarm, in the background; 0 for none (default 10m)", func(v string) (err error) {
		staging.Seed, err = options.Duration(v)
		return err
	})
	drop := c.flags.Bool("clear", false, "drop the staged files, and stop sharing them")
	strict := c.flags.Bool("strict", false, "exit with 1 if there is a warning")
	var staged *ibboot.Staged
	defer func() { err = c.conclude(staged, err) }()
	if err := c.parse(); err != nil {
		return err
	}
	if err := restage.GiveWay(); err != nil {
		return err
	}
	return c.with(ctx, func(ctx context.Context, r *ibboot.Restager) (err error) {
		if *drop {
			return r.Clear(staging.Dir)
		}
		if staged, err = r.Stage(ctx, staging); err != nil {
			return err
		}
		return checkResult(&staged.Result, *strict)
	})
}

func runReboot(ctx context.Context, call *call) (err error) {
	c := newRestageCall(call)
	defer func() {
		if err != nil {
			err = c.conclude(nil, err)
		}
	}()
	parseErr := c.parse()
	if errors.Is(parseErr, flag.ErrHelp) || errs.Has[usageError](parseErr) {
		return parseErr
	}
	return c.with(ctx, func(ctx context.Context, r *ibboot.Restager) error {
		err := cmp.Or(restage.Systemd{}.Check(ctx), parseErr)
		if err == nil {
			err = c.reboot(ctx, r)
		}
		// A reboot that follows this failure would start a loaded kernel, whoever
		// loaded it. But if a shutdown has begun, that kernel is on its way.
		if err != nil && explain(err).Code != report.Busy {
			err = errors.Join(err, r.Unload())
		}
		return err
	})
}

func (c *restageCall) reboot(ctx context.Context, r *ibboot.Restager) error {
	hooks, err := restage.FindHooks(restage.HookDir)
	if err != nil {
		return err
	}
	next, err := r.Load(ctx)
	if err == nil {
		err = checkResult(&next.Result, false)
	}
	if err == nil {
		err = hooks.Run(ctx, c.progress())
	}
	// With no kernel loaded, systemd would look for one on a disk.
	if err == nil && !kexec.Loaded() {
		err = report.NewFault(report.KexecRefused, "something has unloaded the kernel", "check that no hook runs kexec -u")
	}
	if err = cmp.Or(err, context.Cause(ctx)); err != nil {
		return err
	}
	// The shutdown may end this process at any moment, so nothing is left for after it.
	if !strings.HasPrefix(next.Folder, restage.RunDir) { // files on a disk would stay for good
		if err := r.Clear(""); err != nil {
			c.progress().Warnf("%v", err)
		}
	}
	if err := c.printStaged("rebooting into", next, nil); err != nil {
		return err
	}
	return restage.Systemd{}.Jump(ctx)
}

func (c *restageCall) progress() report.Lines {
	if !c.verbose {
		return nil
	}
	return func(line string) { c.console.printf("%s", line) }
}

// checkResult refuses any action but a boot, and if strict, any warning.
func checkResult(r *ibboot.Result, strict bool) error {
	if r.Action != ibboot.Boot {
		return nothingBooted(r.Action)
	}
	if strict && len(r.Warnings) > 0 {
		first := r.Warnings[0]
		return &ibboot.Fault{Code: first.Code, Cause: first.Cause, Next: first.Next}
	}
	return nil
}

// trustFlags defines the flags that stand in for what an image is built with.
func trustFlags(flags *flag.FlagSet, keys, ca *[]string, httpsScripts *bool) {
	each := func(files *[]string) func(string) error {
		return func(file string) error {
			*files = append(*files, file)
			return nil
		}
	}
	flags.Func("key", "act as an image that is built with the minisign public key in `FILE`; may be repeated", each(keys))
	flags.Func("ca", "act as an image that is built with the certificates in `FILE`; may be repeated", each(ca))
	flags.BoolVar(httpsScripts, "https-scripts", false, "with -key and -ca, accept unsigned scripts that come by HTTPS")
}
