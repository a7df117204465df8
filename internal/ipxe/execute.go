package ipxe

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/kexec"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/sniff"
)

func (img *image) kind() sniff.Kind { return sniff.Identify(img.file, img.file.Size()) }

// runnable returns why an image is nothing that could be started, or nil.
func (m *machine) runnable(img *image) error {
	info := sniff.Inspect(img.file, img.file.Size())
	if info.Kind == sniff.Kernel || info.Kind == sniff.IPXEScript || m.Host.Loader != nil && info.Kind.IsLoader() {
		return nil
	}
	err := error(&kexec.NotKernelError{URL: img.url, Kind: info.Kind, Found: info.String()})
	if img.url != nil {
		err = fmt.Errorf("%s: %w", fetch.Redact(img.url), err)
	}
	return err
}

// execute runs an image, and then each one that takes its place. It returns nil
// only for a script that has come to its end.
func (m *machine) execute(img *image) error {
	for img != nil {
		next, err := m.executeOne(img)
		// A script that has been replaced is gone, so a chain of them holds one.
		if img.autofree || next != nil {
			if freeErr := m.free(img); freeErr != nil {
				return Abort(freeErr)
			}
		}
		if err != nil {
			return err
		}
		img = next
	}
	return nil
}

func (m *machine) executeOne(img *image) (next *image, err error) {
	if err := m.mayRun(img); err != nil {
		return nil, err
	}
	img.program, img.running = true, true
	defer func() { img.running = false }()
	switch img.kind() {
	case sniff.IPXEScript:
		m.pace.credit -= fruitlessCost
		return m.runScript(img)
	case sniff.Kernel:
		return nil, m.boot(img)
	}
	return nil, m.stage(func() error {
		return m.Host.Loader(m.ctx, img.file, m.settings.text("209:string").text, m.settings.text("210:string").text)
	})
}

func (m *machine) mayRun(img *image) error {
	if m.needTrust && !img.trusted {
		return fmt.Errorf("%s: %w", brief(img.name), ErrUntrusted)
	}
	return m.runnable(img)
}

func (m *machine) boot(kernel *image) error {
	cmdline, err := m.commandLine(kernel.args)
	if err != nil {
		return err
	}
	entry := payload.Entry{Kernel: kernel.file, Cmdline: cmdline}
	for _, img := range m.images {
		// iPXE passes on finished scripts and other kernels too, which Linux can
		// only reject.
		if img.program {
			continue
		}
		initrd, err := m.initrd(img)
		if err != nil {
			return err
		}
		if m.needTrust && !img.trusted {
			m.printf("%s has not been through imgverify, and imgtrust does not cover initrds", brief(img.name))
		}
		entry.Initrds = append(entry.Initrds, initrd)
	}
	return m.stage(func() error { return m.Host.Load(m.ctx, entry) })
}

// stage runs a hook whose success ends every script.
func (m *machine) stage(load func() error) error {
	switch err := m.request("boot", load); {
	case err == nil:
		return errStaged
	case errors.Is(err, payload.ErrLocalBoot):
		return Abort(err)
	default:
		return err
	}
}

// initrd reads an image's arguments as "PATH [mode=OCTAL] [mkdir=COUNT]".
func (m *machine) initrd(img *image) (payload.Initrd, error) {
	initrd := payload.Initrd{File: img.file}
	if err := m.mustOwn("be part of an initrd's path", img.args); err != nil {
		return initrd, err
	}
	for i := range len(img.args.text) {
		if img.args.origins[i] != own && img.args.text[i] <= ' ' {
			return initrd, refuse("bring spaces to an initrd's path", img.args)
		}
	}
	args := strings.Split(img.args.text, " ")
	initrd.Path = args[0]
	for _, arg := range slices.Backward(args[1:]) {
		var err error
		switch name, number, _ := strings.Cut(arg, "="); name {
		case "mode":
			var mode uint64
			mode, err = strconv.ParseUint(number, 8, 32)
			initrd.Mode = uint32(mode) & 0o7777
		case "mkdir":
			initrd.Mkdir, err = strconv.Atoi(number)
		}
		if err != nil {
			return initrd, fmt.Errorf("%s has a bad number in %s", brief(img.name), brief(arg))
		}
	}
	return initrd, nil
}
