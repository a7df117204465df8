package grub

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/provisioner"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
)

// A kernel is what linux and initrd have loaded.
type kernel struct {
	payload.Entry
	at place // of the linux command
	// stray means that the command stood outside any entry, after a broken block.
	stray bool
	// chained means that chainloader has loaded it, so it takes no initrd.
	chained bool
	// broken is a failure after which GRUB would start the kernel all the same: that of
	// the latest initrd command, or of a second linux.
	broken *env.Error
}

var (
	errNoFile     = errors.New("it needs a file's name")
	errNoKernel   = errors.New("no linux command has loaded a kernel")
	errSignatures = report.NewFault(report.BadSignature, "the config sets check_signatures, and ibboot cannot check GRUB's signatures",
		"sign the files for ibboot, and build its image with the key (docs/security.md)")
)

func (m *machine) unload() {
	if err := m.kernel.Close(); err != nil {
		m.warnf("%v", err)
	}
	m.kernel = kernel{}
}

func (m *machine) linux(c call) error {
	if len(c.args) == 0 {
		return errNoFile
	}
	if m.home == nil && provisioner.KernelMeansDisk(c.args[0].Text) {
		m.end(fmt.Errorf("%s: %w", path.Base(c.args[0].Text), env.ErrLocalDisk))
		return errFalse
	}
	cmdline, err := m.commandLine(c.args)
	if err != nil {
		return err
	}
	return m.load(c, cmdline, m.Host.CanBoot)
}

func (k kernel) isLoaded() bool { return k.Kernel != nil || k.broken != nil }

// load replaces the kernel with the file that a call names first, unless check refuses that.
func (m *machine) load(c call, cmdline string, check func(*payload.File) error) error {
	replaces := m.kernel.isLoaded()
	m.unload()
	m.unansweredDisk = false
	file, _, err := m.open(c.args[0], env.Request{})
	if err == nil {
		m.kernel = kernel{Entry: payload.Entry{Kernel: file, Cmdline: cmdline}, at: m.at, stray: m.afterBrokenBlock()}
		err = check(file)
	}
	if err == nil {
		return nil
	}
	if m.unload(); replaces {
		m.kernel = kernel{at: m.at, broken: m.at.wrap(fmt.Errorf("%s: %w", c.name, err))}
	}
	return loadError{err}
}

// chainload loads a server's kernel, unified kernel image or boot loader. The kernel
// gets the arguments as they are, with no BOOT_IMAGE and no quotes.
func (m *machine) chainload(c call) error {
	for len(c.args) > 0 && slices.Contains([]string{"--force", "--bpb"}, keyword(c.args[0])) {
		c.args = c.args[1:]
	}
	if len(c.args) == 0 {
		return errNoFile
	}
	switch file := c.args[0]; {
	case sectors.MatchString(file.Text) || m.mayBeOnDisk(file) && (len(c.args) > 1 || !m.isOnDisk(file)):
		return env.Abort(env.ErrLocalDisk)
	case m.isOnDisk(file):
		return m.leaveForDisk(file, true)
	}
	cmdline, err := m.CommandLine(env.Join(c.args[1:]))
	if err != nil {
		return err
	}
	err = m.load(c, cmdline, func(f *payload.File) error {
		info := f.Inspect()
		if info.Kind.IsText() {
			return fmt.Errorf("the file is %v, which GRUB cannot start", info)
		}
		if err := m.Host.CanBoot(f); err != nil { // GRUB would start it, and never come to the fallback
			return env.Abort(err)
		}
		return nil
	})
	m.kernel.chained = err == nil
	return err
}

// sectors matches a list of a disk's sectors, such as +1.
var sectors = regexp.MustCompile(`^(\(.*\))?\d*\+\d`)

// commandLine builds the kernel's command line from its path and its arguments.
func (m *machine) commandLine(args []word) (string, error) {
	file, _ := cutDigest(args[0])
	line := []string{"BOOT_IMAGE=" + m.quote(m.imageName(file))}
	for _, w := range args[1:] {
		arg, err := m.Argument(w)
		if err != nil {
			return "", err
		}
		line = append(line, m.quote(arg))
	}
	return strings.Join(line, " "), nil
}

// quote spells an argument as GRUB does, though Linux knows of no backslashes.
func (m *machine) quote(arg string) string {
	var out strings.Builder
	for i := range len(arg) {
		if c := arg[i]; c == '"' || c == '\'' || c == '\\' && (!m.dialect.has(hexEscapes) || !startsHex(arg[i+1:])) {
			out.WriteByte('\\')
		}
		out.WriteByte(arg[i])
	}
	if strings.Contains(arg, " ") {
		return `"` + out.String() + `"`
	}
	return out.String()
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
	case m.kernel.Kernel == nil || m.kernel.chained:
		return errNoKernel
	case len(c.args) > env.MaxFiles:
		return env.Abortf("there are more files than the limit of %d", env.MaxFiles)
	}
	err := m.kernel.CloseExcept(payload.Entry{Kernel: m.kernel.Kernel})
	m.kernel.Initrds, m.kernel.broken = nil, nil
	if len(c.args) == 0 {
		err = errors.Join(err, errNoFile)
	}
	for i := 0; i < len(c.args) && err == nil; i++ {
		err = m.addInitrd(c.args[i])
	}
	if err != nil {
		m.kernel.broken = m.at.wrap(fmt.Errorf("%s: %w", c.name, err))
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
	m.unansweredDisk = false
	if initrd.File, _, err = m.open(name, env.Request{Initrd: true, Kernel: m.kernel.Kernel}); err == nil {
		m.kernel.Initrds = append(m.kernel.Initrds, initrd)
	}
	return err
}

// afterBrokenBlock reports whether the running line may be the rest of a broken
// entry, or stand on either side of a broken if.
func (m *machine) afterBrokenBlock() bool { return m.brokenBlock != nil && m.inEntries == 0 }

func (m *machine) bootCommand(call) error {
	if !m.kernel.isLoaded() {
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
	// GRUB would start the kernel for it to panic, and never come to the fallback.
	if m.kernel.broken != nil {
		m.printf("not starting a kernel that has not been loaded in full")
		m.end(m.kernel.broken)
		return errFalse
	}
	if !m.Locked && slices.Contains([]string{"enforce", "1"}, m.get("check_signatures").Text) {
		return env.Abort(errSignatures)
	}
	m.unansweredDisk = false
	m.flush()
	kind := m.kernel.Kernel.Kind()
	isLoader := kind.IsLoader() || kind == sniff.IPXEScript
	err := m.Pacer.Request(m.ctx, fmt.Sprint("boot", m.kernel.at), func() error { return m.Host.Boot(m.ctx, m.kernel.Entry, m.Node) })
	switch {
	case err == nil:
		m.end(errLoaded)
	case errors.Is(err, env.ErrLocalBoot), isLoader: // another loader does not come back to GRUB
		m.end(err)
	default:
		m.at = m.kernel.at
		return exitStatus(m.settle(loadError{err}))
	}
	return nil
}
