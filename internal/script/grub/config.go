package grub

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/script/env"
)

func (m *machine) readConfig(f *payload.File, u *url.URL) (s script, err error) {
	s.file, s.line = "the config", 1
	if u != nil && u.Scheme == memdiskDevice {
		s.file = fetch.Redact(m.loader.URL) + "'s (memdisk)" + u.Path
	} else if u != nil {
		s.file = fetch.Redact(u)
	}
	if s.source, err = env.ReadConfig(s.file, f); err != nil {
		return script{}, err
	}
	// An iPXE script's set, initrd and boot would all run, with other meanings.
	if info := f.Inspect(); info.Kind == sniff.IPXEScript || strings.Contains(s.source, "\x00") {
		return script{}, fmt.Errorf("%s is %v, not a GRUB config", s.file, info)
	}
	return s, m.countRead(1, len(s.source))
}

func (m *machine) countRead(files, bytes int) error {
	m.files, m.bytes = m.files+files, m.bytes+bytes
	if m.files > env.MaxFiles || m.bytes > maxRead {
		return env.Abortf("more than the limit of %d configs or %d MiB have been read", env.MaxFiles, maxRead>>20)
	}
	return nil
}

func (m *machine) fetchConfig(path word) (_ script, u *url.URL, err error) {
	if m.home != nil && m.isOnDisk(path) {
		s, err := m.readOnDisk(path)
		if strings.Contains(s.source, "\x00") {
			err = env.Abortf("%s holds a NUL, so it is damaged or is no config", s.file)
		}
		s.source = strings.ReplaceAll(s.source, "\r", "")
		return s, nil, err
	}
	f, u, err := m.open(path, env.Request{Request: fetch.Request{Config: true}})
	if err != nil {
		return script{}, u, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	m.Pacer.Fruitless()
	s, err := m.readConfig(f, u)
	return s, u, err
}

// fetchCommands is fetchConfig for a file that is to be run. It keeps track of a
// binary's way to its first config on a server.
func (m *machine) fetchCommands(path word) (script, error) {
	s, u, err := m.fetchConfig(path)
	switch {
	case m.served || u == nil || u.Scheme == memdiskDevice:
	case m.Absent(err) && len(m.missing) < env.MaxFiles:
		m.missing = append(m.missing, u)
	case err == nil:
		if m.served = true; isShared(u) && m.loader.InsteadOfShared != nil && m.follow == nil {
			if done, result := m.loader.InsteadOfShared(); done {
				m.result = cmp.Or(result, errLoaded)
				return script{}, errFalse
			}
		}
		m.printf("GRUB config %s", s.file)
	}
	return s, err
}

// runConfig runs a config's commands. The path is the one that it was read by.
func (m *machine) runConfig(s script, path word) {
	if m.depth == env.MaxDepth {
		m.giveUp(fmt.Errorf("configs are nested deeper than the limit of %d", env.MaxDepth))
		return
	}
	m.depth++
	defer func() { m.depth-- }()
	if !strings.HasPrefix(path.Text, "(") {
		path = concat(inBrackets(m.get("root")), path)
	}
	defer func(outer bool) { m.inBuiltIn = outer }(m.inBuiltIn)
	m.inBuiltIn = strings.HasPrefix(path.Text, "("+memdiskDevice+")")
	defer m.restore("config_file")()
	defer m.restore("config_directory")()
	m.setExported("config_file", path)
	m.setExported("config_directory", folderOf(path))
	m.runScript(s)
}

// include is configfile and source. As in GRUB, it succeeds even if the file is
// missing: configs try one name after another in this way.
func (m *machine) include(c call) error {
	if len(c.args) != 1 {
		return errors.New("it takes one file's name")
	}
	s, err := m.fetchCommands(c.args[0])
	switch {
	case m.result != nil:
	case err != nil:
		err = loadError{fmt.Errorf("%s: %w", c.name, err)}
		if m.settle(err); c.name != "configfile" && !m.Absent(err) {
			m.menu.lose(m.locate(err))
		}
	case c.name == "configfile":
		defer func(outer int) { m.inEntries = outer }(m.inEntries)
		m.inEntries = 0 // its own lines stand outside any of its entries
		m.inNewScope(func() {
			m.runConfig(s, c.args[0])
			m.showMenu(menuMode{nested: true})
		})
	default:
		m.runConfig(s, c.args[0])
	}
	return nil
}

// runToEnd runs a config and its menu, and ends the run.
func (m *machine) runToEnd(s script, path word) {
	m.runConfig(s, path)
	m.showMenu(menuMode{})
	ends := &env.Error{File: s.file, Err: errors.New("the config ends with no menuentry and no boot command")}
	switch {
	case m.kernel.Kernel == nil && m.endForWantOfConfig():
	case m.gaveUpOnDisk():
		m.end(&env.Error{File: s.file, Err: fmt.Errorf("the config looks for a local disk, so %w", env.ErrLocalDisk)})
	case m.kernel.Kernel != nil && m.kernel.broken == nil && !errors.Is(m.whyNothing(ends), errSyntax):
		m.end(m.kernel.at.wrap(errors.New("the config ends without booting this kernel; add a boot command")))
	default:
		m.end(m.whyNothing(ends))
	}
}
