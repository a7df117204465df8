package grub

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
)

// A kernel is what linux and initrd have loaded.
type kernel struct {
	payload.Entry
	at place // of the linux command
	// stray means that the command stood outside any entry, after a broken block.
	stray bool
	// initrdErr is the failure of the latest initrd command.
	initrdErr *env.Error
}

var (
	errNoFile     = errors.New("it needs a file's name")
	errNoKernel   = errors.New("no linux command has loaded a kernel")
	errSignatures = report.NewFault(report.BadSignature, "the config sets check_signatures, and ibboot cannot check GRUB's signatures",
		"sign the files for ibboot, and build its image with the key (docs/security.md)")
)

func (m *machine) unload() {
	if err := m.kernel.Close(); err != nil {
		m.printf("warning: %v", err)
	}
	m.kernel = kernel{}
}

func (m *machine) linux(c call) error {
	if len(c.args) == 0 {
		return errNoFile
	}
	m.unload()
	if path.Base(c.args[0].Text) == "chain.c32" { // Ironic sends a node to its disk in this way
		m.end(fmt.Errorf("chain.c32: %w", env.ErrLocalDisk))
		return errFalse
	}
	cmdline, err := m.commandLine(c.args)
	if err != nil {
		return err
	}
	m.wantsDisk = false
	file, _, err := m.open(c.args[0], fetch.Request{})
	if err != nil {
		return loadError{err}
	}
	m.kernel = kernel{Entry: payload.Entry{Kernel: file, Cmdline: cmdline}, at: m.at, stray: m.afterBrokenBlock()}
	if err := m.Host.CanBoot(file); err != nil {
		m.unload()
		return loadError{err}
	}
	return nil
}

// commandLine builds the kernel's command line from its path and its arguments.
func (m *machine) commandLine(args []word) (string, error) {
	file, _ := cutDigest(args[0])
	line := []string{"BOOT_IMAGE=" + quote(m.imageName(file))}
	for _, w := range args[1:] {
		arg, err := m.Argument(w)
		if err != nil {
			return "", err
		}
		line = append(line, quote(arg))
	}
	return strings.Join(line, " "), nil
}

var escapeQuotes = strings.NewReplacer(`\`, `\\`, `'`, `\'`, `"`, `\"`)

// quote spells an argument as GRUB does, though Linux knows of no backslashes.
func quote(arg string) string {
	if arg = escapeQuotes.Replace(arg); strings.Contains(arg, " ") {
		return `"` + arg + `"`
	}
	return arg
}

// imageName keeps the outside parts of a path within BOOT_IMAGE. They are escaped
// and not refused, since the config did not ask for this argument.
func (m *machine) imageName(file word) string {
	var out strings.Builder
	for i := range len(file.Text) {
		c := file.Text[i]
		harmless := env.IsPlain(c) || strings.IndexByte("/(),[]", c) >= 0 || !m.Locked && ' ' < c && c < 0x7f && strings.IndexByte("\"'\\`", c) < 0
		if file.Origins[i] == env.Own || harmless {
			out.WriteByte(c)
		} else {
			fmt.Fprintf(&out, "%%%02X", c)
		}
	}
	return out.String()
}

// initrd replaces the kernel's initrds.
func (m *machine) initrd(c call) error {
	switch {
	case m.kernel.Kernel == nil:
		return errNoKernel
	case len(c.args) > env.MaxFiles:
		return env.Abortf("there are more files than the limit of %d", env.MaxFiles)
	}
	err := m.kernel.CloseExcept(payload.Entry{Kernel: m.kernel.Kernel})
	m.kernel.Initrds, m.kernel.initrdErr = nil, nil
	if len(c.args) == 0 {
		err = errors.Join(err, errNoFile)
	}
	for i := 0; i < len(c.args) && err == nil; i++ {
		err = m.addInitrd(c.args[i])
	}
	if err != nil {
		m.kernel.initrdErr = m.at.wrap(fmt.Errorf("%s: %w", c.name, err))
		return loadError{err}
	}
	return nil
}

// addInitrd fetches FILE, or newc:PATH:FILE to have it at a path in the initramfs.
func (m *machine) addInitrd(name word) (err error) {
	var initrd payload.Initrd
	if fields := strings.SplitN(keyword(name), ":", 3); len(fields) == 3 && fields[0] == "newc" {
		end := len(name.Text) - len(fields[2])
		if err := m.RequireOwn("be part of an initrd's path", name.Slice(0, end)); err != nil {
			return err
		}
		initrd = payload.Initrd{Path: "/" + strings.TrimLeft(fields[1], "/"), Mode: 0o777, Mkdir: -1}
		name = name.From(end)
	}
	m.wantsDisk = false
	if initrd.File, _, err = m.open(name, fetch.Request{}); err == nil {
		m.kernel.Initrds = append(m.kernel.Initrds, initrd)
	}
	return err
}

// afterBrokenBlock reports whether the running line may be the rest of a broken
// entry, or stand on either side of a broken if.
func (m *machine) afterBrokenBlock() bool { return m.brokenBlock != nil && m.inEntries == 0 }

func (m *machine) bootCommand(call) error {
	if m.kernel.Kernel == nil {
		return errNoKernel
	}
	m.kernel.stray = m.kernel.stray || m.afterBrokenBlock()
	return m.boot()
}

// boot hands the kernel to the host. Success ends every config.
func (m *machine) boot() error {
	defer m.unload()
	if m.kernel.stray {
		m.end(m.brokenBlock)
		return errFalse
	}
	// GRUB would start the kernel without its initrd, for it to panic.
	if m.kernel.initrdErr != nil {
		m.cause = m.kernel.initrdErr
		m.printf("not starting a kernel whose initrd is missing")
		return errFalse
	}
	if !m.Locked && slices.Contains([]string{"enforce", "1"}, m.get("check_signatures").Text) {
		return env.Abort(errSignatures)
	}
	m.wantsDisk = false
	m.flush()
	err := m.Pacer.Request(m.ctx, fmt.Sprint("boot", m.kernel.at), func() error { return m.Host.Boot(m.ctx, m.kernel.Entry, m.Node) })
	switch {
	case err == nil:
		m.end(errLoaded)
	case errors.Is(err, env.ErrLocalBoot):
		m.end(err)
	default:
		m.at = m.kernel.at
		return exitStatus(m.settle(loadError{err}))
	}
	return nil
}
