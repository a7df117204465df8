package grub

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/keyboard"
)

// A command is one of GRUB's.
type command struct {
	run func(*machine, call) error
	// options are as the type option describes. Without any, a dash means nothing.
	options string
	// allowsDash takes an unknown option for an argument, and optionsFirst any
	// that follows an argument.
	allowsDash, optionsFirst bool
	takesBlock               bool
	// needs is the trait of the dialects that have the command, unless all do.
	needs trait
	// inert means that it changes nothing that a later config could see, and
	// readsConfig that it only runs another.
	inert, readsConfig bool
}

var commands = map[string]command{}

// The table is filled here because some of its commands run others.
func init() {
	succeeds := command{run: func(*machine, call) error { return nil }, inert: true}
	fails := command{run: func(*machine, call) error { return errFalse }, inert: true}
	findsNothing := command{run: func(m *machine, _ call) error { return m.cannotLook(errNoDisks) }, inert: true}
	for names, cmd := range map[string]command{
		"set":       {run: (*machine).setCommand},
		"unset":     {run: (*machine).unsetCommand},
		"export":    {run: (*machine).exportCommand},
		"load_env":  {run: (*machine).loadEnv, options: "f:file= s:skip-sig"},
		"tr":        {run: (*machine).tr, options: "s:set= U:upcase D:downcase"},
		"smbios":    {run: (*machine).smbios, options: smbiosOptions},
		"test [":    {run: (*machine).test, inert: true},
		"regexp":    {run: (*machine).regexp, options: "s:set="},
		"cat":       {run: (*machine).cat, options: ":dos"},
		"cpuid":     {run: (*machine).cpuid},
		"eval":      {run: (*machine).eval},
		"return":    {run: (*machine).returnStatus},
		"shift":     {run: (*machine).shift},
		"setparams": {run: (*machine).setParams},
		"echo":      {run: (*machine).echo, options: "n:n e:e", allowsDash: true, optionsFirst: true, inert: true},
		"read":      {run: (*machine).read, options: "s:silent"},
		"sleep":     {run: (*machine).sleep, options: "v:verbose i:interruptible", inert: true},
		"boot":      {run: (*machine).bootCommand},

		"break continue":             {run: (*machine).breakLoop},
		"increment decrement":        {run: (*machine).count, needs: counters},
		"configfile source .":        {run: (*machine).include, readsConfig: true},
		"normal":                     {run: (*machine).normal, readsConfig: true},
		"linux linuxefi linux16":     {run: (*machine).linux},
		"initrd initrdefi initrd16":  {run: (*machine).initrd},
		"net_get_dhcp_option":        {run: (*machine).dhcpOption},
		"chainloader pxechainloader": onDisk(onlyGRUB, command{run: (*machine).chainload}),
		"exit reboot reset halt":     {run: (*machine).leave},

		"syslinux_configfile syslinux_source": onDisk(onlyGRUB, command{run: (*machine).syslinux, options: syslinuxOptions}),
		"menuentry submenu": {
			run: (*machine).addEntry, options: ":class= :users= :hotkey= :id= :unrestricted", allowsDash: true, takesBlock: true,
		},

		"search": {run: (*machine).search, options: searchOptions, allowsDash: true, inert: true},
		"search.file search.fs_label search.fs_uuid": {run: (*machine).searchBy, inert: true},
		"blscfg bls_import":                          onDisk((*machine).blscfg, findsNothing),
		"uki cryptomount":                            onDisk(onlyGRUB, findsNothing),
		"save_env":                                   onDisk((*machine).saveEnv, command{run: succeeds.run, options: "f:file=", inert: true}),
		"probe": onDisk((*machine).probeVolume, command{
			run: fails.run, options: "s:set= u:fs-uuid l:label :part-uuid", allowsDash: true, inert: true,
		}),
		"fwsetup":  onDisk((*machine).hasSetup, fails),
		"cmostest": onDisk(onlyGRUB, fails),
		"drivemap": onDisk(onlyGRUB, succeeds),
		// These concern the screen, GRUB's modules, or a lease that ibboot has already.
		"true insmod rmmod clear terminal_input terminal_output terminfo serial play keymap ls lsmod connectefi " +
			"password password_pbkdf2 net_bootp net_bootp6 net_dhcp net_ipv6_autoconf net_ls_addr net_ls_cards " +
			"net_ls_dns net_ls_routes date help gettext videoinfo lsmmap lspci lsefi lsefimmap lsefisystab lsacpi lsfonts list_env " +
			"version net_efi_bootp net_efi_bootp6 net_efi_ls_addr net_efi_ls_cards net_efi_ls_routes": succeeds,
		// Configs ask these whether there is a screen, or a key held down.
		"false loadfont background_image background_color keystatus hwmatch": fails,

		"devicetree": onDisk(onlyGRUB, ignored("the kernel gets the device tree that ibboot was started with")),
		"net_add_addr net_del_addr net_add_route net_del_route net_add_dns net_del_dns net_set_vlan net_efi_add_addr": ignored(
			"ibboot's options set up the network"),

		"verify_detached trust distrust hashsum md5sum sha1sum sha256sum sha512sum": unsupported("ibboot checks files in its own way (docs/security.md)"),
		"multiboot multiboot2 module module2 xen_hypervisor xen_module kfreebsd knetbsd kopenbsd ntldr freedos": unsupported(
			"ibboot starts only Linux"),
		"file cmp testload crc hexdump rdmsr wrmsr setpci inb inw inl read_byte read_word read_dword efi-load-env net_nslookup": unsupported(
			"ibboot does not look into files, hardware or DNS for a config"),
		"legacy_source legacy_configfile extract_entries_source extract_entries_configfile extract_legacy_entries_source " +
			"extract_legacy_entries_configfile extract_syslinux_entries_source extract_syslinux_entries_configfile": unsupported(
			"ibboot reads configs with source, configfile and syslinux_configfile"),
		"loopback":     unsupported("ibboot does not open disk images"),
		"authenticate": unsupported("ibboot asks for no passwords"),
	} {
		for name := range strings.FieldsSeq(names) {
			commands[name] = cmd
		}
	}
}

// ignored is a command that succeeds in GRUB, and has no bearing on which entry boots.
func ignored(why string) command {
	return command{run: func(m *machine, c call) error {
		m.warnf("%v", m.at.wrap(fmt.Errorf("%s does nothing: %s", c.name, why)))
		return nil
	}}
}

// unsupported is a command whose outcome ibboot cannot know. It ends the run, since a
// failure would send the config where GRUB may not go: to an else, or to the fallback.
// In a server's config, one that is about a local disk goes unanswered.
func unsupported(why string) command {
	return command{run: func(m *machine, c call) error {
		if m.home == nil && slices.ContainsFunc(c.args, m.mayBeOnDisk) {
			return m.cannotLook(errNoDisks)
		}
		return env.Abortf("%w: %s", errors.ErrUnsupported, why)
	}}
}

// The escapes of echo -e that shape lines. A log has no use for the others.
var echoEscapes = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\t`, " ", `\a`, "", `\c`, "", `\f`, "", `\r`, "", `\v`, "")

func (m *machine) echo(c call) error {
	for i, arg := range c.args {
		if c.has("e") && !arg.Outside() {
			c.args[i] = own(echoEscapes.Replace(arg.Text))
		}
	}
	rest := env.Join(c.args)
	for i := 0; i < len(rest.Text); i++ {
		if rest.Text[i] == '\n' && rest.Origins[i] == env.Own {
			m.partLine += rest.Text[:i]
			m.flush()
			rest, i = rest.From(i+1), -1
		}
	}
	if m.partLine += rest.Text; !c.has("n") || len(m.partLine) >= env.MaxLine {
		m.flush()
	}
	return nil
}

func (m *machine) read(c call) error {
	question := m.partLine
	m.partLine, m.probes = "", nil
	line, err := "", keyboard.ErrTimeout
	if m.keyboard.Attended() {
		done := m.waitForPerson(errAtRead)
		line, err = m.keyboard.ReadLine(m.ctx, question, "", c.has("silent"), 0)
		done()
	}
	switch {
	case errors.Is(err, keyboard.ErrTimeout):
		m.giveUp(errNoReader)
		return errFalse
	case err != nil || len(c.args) == 0:
		return err
	}
	return m.setNamed(c.args[0], env.Mark(line, m.Unsigned()))
}

func (m *machine) sleep(c call) error {
	if len(c.args) != 1 {
		return errors.New("it takes one number")
	}
	if m.gaveUpOnDisk() { // the wait is for a message that no disk was found
		return nil
	}
	m.flush()
	seconds, _, _ := cutNumber(c.args[0].Text, 10)
	ends := func(k keyboard.Key) bool { return c.has("interruptible") && k == keyboard.Escape }
	err := m.keyboard.Sleep(m.ctx, duration(seconds), c.leavesNext, ends)
	if errors.Is(err, keyboard.ErrCancelled) {
		return errFalse
	}
	return err
}

func duration(seconds uint64) time.Duration { return time.Duration(min(seconds, 1<<31)) * time.Second }

// leave ends the run with something other than a kernel.
func (m *machine) leave(c call) error {
	switch {
	case m.gaveUpOnDisk():
		m.end(fmt.Errorf("%s: %w", c.name, env.ErrLocalDisk))
	case c.name == "exit":
		m.giveUp(fmt.Errorf("exit: %w", env.ErrLocalBoot))
	case c.name == "halt":
		m.giveUp(&env.StopError{Command: "poweroff"})
	default:
		m.giveUp(&env.StopError{Command: "reboot"})
	}
	return nil
}
