package ipxe

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// execute runs an image, and then each one that takes its place. It returns nil
// only for a script that has come to its end.
func (m *machine) execute(img *image) error {
	for round := 0; img != nil; round++ {
		// Scripts that replace one another under ever new URLs are a loop too.
		if round > env.MaxDepth {
			if err := m.Pacer.Loop(); err != nil {
				return err
			}
		}
		next, err := m.executeOne(img)
		// A script that has been replaced is gone, so a chain of them holds one.
		if img.autofree || next != nil {
			if freeErr := m.free(img); freeErr != nil {
				return env.Abort(freeErr)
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
	img.noInitrd, img.running = true, true
	defer func() { img.running = false }()
	switch img.file.Kind() {
	case sniff.IPXEScript:
		m.Pacer.Fruitless()
		return m.runScript(img)
	case sniff.Kernel, sniff.UnifiedKernel:
		return nil, m.boot(img)
	}
	node, err := m.nodeForLoader()
	if err != nil {
		return nil, err
	}
	return nil, m.load(payload.Entry{Kernel: img.file}, node)
}

// nodeForLoader describes the node as the script has left it. iPXE passes its
// settings to another boot loader as if DHCP had given them.
func (m *machine) nodeForLoader() (env.Node, error) {
	before, err := newMachine(m.ctx, m.Env)
	if err != nil {
		return env.Node{}, err
	}
	var settings []string
	pass := func(name, from string) { settings = append(settings, name+"="+m.settings.text(from).Text) }
	changed := func(name string) bool { return m.settings.text(name).Text != before.settings.text(name).Text }

	pass("209:string", "209:string")
	pass("210:string", "210:string")
	for _, name := range []string{"ip", "netmask", "gateway"} {
		if changed(name) {
			pass(name, name)
		}
	}
	// The server and the boot file together say where the loader's files are.
	// PXELINUX reads ProxyDHCP's answer last.
	for _, scope := range []string{"", "proxydhcp/"} {
		if changed(scope+"next-server") || changed(scope+"filename") {
			for _, name := range []string{"next-server", "filename"} {
				if m.settings.text(scope+name).Text != "" {
					pass(name, scope+name)
				}
			}
		}
	}
	node, err := With(m.Node, settings...)
	return node, errors.Join(err, before.close())
}

func (m *machine) mayRun(img *image) error {
	if img.origin == env.Label {
		return env.Abortf("%w may not be part of a data: URL that is run; write its ${ as %%24{", env.ErrOutsideValue)
	}
	if m.needTrust && !img.trusted {
		return fmt.Errorf("%s: %w", text.Brief(img.name), errUntrusted)
	}
	return m.Host.CanBoot(img.file)
}

func (m *machine) boot(kernel *image) error {
	cmdline, err := m.CommandLine(kernel.args)
	if err != nil {
		return err
	}
	entry := payload.Entry{Kernel: kernel.file, Cmdline: cmdline}
	for _, img := range m.images {
		// iPXE passes on finished scripts and other kernels too, which Linux can
		// only reject.
		if img.noInitrd {
			continue
		}
		initrd, err := m.initrd(img)
		if err != nil {
			return err
		}
		if m.needTrust && !img.trusted {
			m.printf("%s has not been through imgverify, and imgtrust does not cover initrds", text.Brief(img.name))
		}
		entry.Initrds = append(entry.Initrds, initrd)
	}
	return m.load(entry, m.Node)
}

// load hands an entry to the host. Success ends every script.
func (m *machine) load(entry payload.Entry, node env.Node) error {
	switch err := m.request("boot", func() error { return m.Host.Boot(m.ctx, entry, node) }); {
	case err == nil:
		return errLoaded
	case errors.Is(err, env.ErrLocalBoot):
		return env.Abort(err)
	default:
		return err
	}
}

// initrd reads an image's arguments as "PATH [mode=OCTAL] [mkdir=COUNT]".
func (m *machine) initrd(img *image) (payload.Initrd, error) {
	initrd := payload.Initrd{File: img.file}
	if err := m.RequireOwn("be part of an initrd's path", img.args); err != nil {
		return initrd, err
	}
	for i := range len(img.args.Text) {
		if img.args.Origins[i] != env.Own && img.args.Text[i] <= ' ' {
			return initrd, env.Refuse("bring spaces to an initrd's path", img.args)
		}
	}
	args := strings.Split(img.args.Text, " ")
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
			return initrd, fmt.Errorf("%s has a bad number in %.40q", text.Brief(img.name), arg)
		}
	}
	return initrd, nil
}
