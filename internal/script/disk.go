package script

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/linux/cmdline"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/payload/unified"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/grub"
)

// This file follows a disk's boot loader to a kernel. disk_uefi.go tells which loader
// a UEFI program leads to.

// DiskConfig is what a disk's boot loader is given. Options.Disks must be set.
type DiskConfig struct {
	Options
	// Node needs no links and no platform.
	Node env.Node
	// Variable is nil under BIOS.
	Variable env.EFIVariable
	// Load is as in Config. Its failure ends the run.
	Load   func(context.Context, payload.Entry) error
	Status *report.Status
}

// A Choice is the entry that a disk's boot loader starts.
type Choice struct {
	Loader string // such as "GRUB (rhel9)"
	// Title and Config, the file that holds the entry, are empty if there was no menu.
	Title, Config string
}

// HasLoader reports whether firmware would find something to start, or might.
func HasLoader(ctx context.Context, node env.Node, start env.Start) bool {
	if start.Volume == nil {
		return !errors.Is(sniff.CheckBootCode(start.Disk.Content), sniff.ErrNoBootCode)
	}
	info, err := start.Volume.Stat(ctx, programPath(start, node))
	return info != nil || err != nil
}

// RunDisk follows a disk's boot loader until Load has succeeded. Its error is
// env.ErrNoLoader, that of ctx, or else an *env.FirmwareError.
func RunDisk(ctx context.Context, cfg DiskConfig, start env.Start) (Choice, error) {
	h := &diskHost{DiskConfig: cfg, start: start}
	var err error
	switch {
	case !HasLoader(ctx, cfg.Node, start):
		return Choice{}, env.ErrNoLoader
	case cfg.Locked:
		err = errors.New("this image has keys, and starts nothing from a disk, where no file is signed with them")
	case start.Volume == nil:
		err = h.runBootCode(ctx)
	default:
		err = h.runProgram(ctx, programPath(start, cfg.Node), env.DecodeUTF16(start.Options), 0)
	}
	switch {
	case err == nil:
		return h.choice, nil
	case ctx.Err() != nil:
		return Choice{}, context.Cause(ctx)
	}
	return Choice{}, &env.FirmwareError{Cause: err}
}

// A diskHost is the env.Host of a disk's loader, which calls only CanBoot and Boot.
type diskHost struct {
	env.Host
	DiskConfig
	start  env.Start
	choice Choice
	// bySystemd means that systemd's loader or stub would start the kernel.
	bySystemd bool
}

func (h *diskHost) env() env.Env {
	node := h.Node
	if node.Links, node.Boot, node.Platform = []env.Link{{}}, 0, env.BIOS; h.start.Volume != nil {
		node.Platform = env.EFI
	}
	e := h.Options.env(node, h, h.Status, env.NewPacer(env.PacerConfig{
		Mode: h.Mode, Log: h.Status, OtherPortReady: func() bool { return false }, ShouldYield: func(time.Duration) bool { return false },
	}))
	e.Variable = h.variable
	e.Chose = func(title, config string) { h.choice.Title, h.choice.Config = title, config }
	return e
}

func (h *diskHost) variable(name, guid string) ([]byte, error) {
	if h.Variable == nil {
		return nil, fs.ErrNotExist
	}
	return h.Variable(name, guid)
}

func (h *diskHost) runBootCode(ctx context.Context) error {
	build, err := sniff.ReadBootCode(h.start.Disk.Content)
	if err != nil {
		return err
	}
	core := &url.URL{Scheme: env.DiskScheme, Host: h.start.Disk.Name}
	err = h.runGRUB(ctx, build, core)
	if located, ok := errors.AsType[*env.Error](err); ok && located.File == core.String() { // the caller names the disk
		return located.Err
	}
	return err
}

func (h *diskHost) runGRUB(ctx context.Context, build sniff.GRUBBuild, binary *url.URL) error {
	dialect := grub.DialectOf(build)
	if dialect == (grub.Dialect{}) {
		return fmt.Errorf("%s is %v, but nothing in it tells its vendor", binary, sniff.GRUB)
	}
	h.choice.Loader = fmt.Sprintf("GRUB (%v)", dialect)
	h.Status.Printf("%s is %v; its dialect is %v", binary, sniff.GRUB, dialect)
	return grub.RunDisk(ctx, h.env(), grub.Loader{GRUBBuild: build, URL: binary, Dialect: dialect}, h.start)
}

// CanBoot aborts, as Boot does: the real loader may start what ibboot cannot, and
// would then never come to its fallback.
func (h *diskHost) CanBoot(file *payload.File) error {
	if info := file.Inspect(); info.Kind != sniff.Kernel && info.Kind != sniff.UnifiedKernel {
		return env.Abortf("%s is %v", file.URL, info)
	}
	return nil
}

func (h *diskHost) Boot(ctx context.Context, entry payload.Entry, _ env.Node) error {
	err := h.CanBoot(entry.Kernel)
	if err == nil {
		err = h.checkWithoutSystemd(ctx, entry)
	}
	if err == nil {
		err = h.Load(ctx, entry)
	}
	if err != nil {
		return env.Abort(err)
	}
	return nil
}

// checkWithoutSystemd refuses an entry that needs more of systemd's loader or stub than
// a kernel, initrds and a command line.
func (h *diskHost) checkWithoutSystemd(ctx context.Context, entry payload.Entry) error {
	if !h.bySystemd {
		return nil
	}
	if h.Node.Sys != nil {
		if table, err := fs.ReadFile(h.Node.Sys, "firmware/dmi/tables/DMI"); err == nil && bytes.Contains(table, []byte(".kernel-cmdline-extra=")) {
			return errors.New("SMBIOS adds to the command line")
		}
	}
	line := entry.Cmdline
	if file := entry.Kernel; file.Kind() == sniff.UnifiedKernel {
		if err := h.checkNoAddOns(ctx, file.URL); err != nil {
			return err
		}
		var err error
		// Under Secure Boot, Load leaves any such image to the firmware.
		if line, err = unified.Cmdline(entry); err != nil {
			return fmt.Errorf("%s: %w", file.URL, err)
		}
	}
	if !slices.ContainsFunc(cmdline.Split(line), namesRoot) {
		return errors.New("the command line has no root=, so the system would look for it on the disk that only its loader can name")
	}
	return nil
}

func namesRoot(arg cmdline.Arg) bool {
	name, value := arg.Cut()
	return name == "root" && !strings.Contains(value, "gpt-auto") && !strings.HasPrefix(value, "dissect")
}

// checkNoAddOns looks where the stub of a unified kernel image would.
func (h *diskHost) checkNoAddOns(ctx context.Context, image *url.URL) error {
	for _, v := range h.start.Disk.Volumes {
		if v.Name != image.Host {
			continue
		}
		for _, folder := range []string{image.Path + ".extra.d", "/loader/addons", "/loader/credentials", "/loader/extensions"} {
			if names, _, err := v.List(ctx, folder); err != nil {
				return err
			} else if len(names) > 0 {
				return fmt.Errorf("%s holds files that only the image's stub can add", v.URL(folder))
			}
		}
	}
	return nil
}
