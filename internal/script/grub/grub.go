// Package grub runs GRUB configs, with GRUB's semantics. docs/grub.md describes
// the language, and where it differs.
//
// The lexer and the parser turn a line into statements, and a machine runs them.
// An entry's commands run only once the menu has chosen it.
package grub

import (
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/keyboard"
)

// A Start is a config, and what GRUB knows when it has found it.
type Start struct {
	// Config stays the caller's to close.
	Config *payload.File
	// Prefix is $prefix, such as "(tftp,192.0.2.1)/grub". Its device is $root.
	// Empty means the config's folder.
	Prefix string
	// LoaderDir is the boot loader's folder, for $cmdpath and $fw_path, or nil.
	LoaderDir *url.URL
}

// Run runs a config, and returns nil once a kernel is loaded. Any other end is an
// *env.Error. It wraps env.ErrLocalBoot if the config asks for the next boot device.
func Run(ctx context.Context, e env.Env, s Start) error {
	m := &machine{
		Env: e, ctx: ctx, first: s.Config.URL, loaderDir: s.LoaderDir,
		scope: &scope{variables: map[string]variable{}}, functions: map[string]*function{}, unanswered: map[string]failedRequest{},
	}
	m.keyboard = keyboard.New(&m.Env, m.printf)
	m.keyboard.ConfigReportsWaits = true
	config, err := m.readConfig(s.Config, m.first)
	if err != nil {
		return err
	}
	m.at = config.place
	m.describeNode()
	m.runToEnd(config, m.describeStart(s))
	m.flush()
	m.unload()
	if errors.Is(m.result, errLoaded) {
		return nil
	}
	return m.result
}

// RunConfig runs the config in entry.Kernel as if GRUB had come from its folder.
func RunConfig(ctx context.Context, e env.Env, entry payload.Entry) error {
	s := Start{Config: entry.Kernel}
	if u := entry.Kernel.URL; u != nil {
		s.LoaderDir = env.FolderOf(u)
	}
	return Run(ctx, e, s)
}

// describeStart sets the variables that say where GRUB is, and returns the config's path.
func (m *machine) describeStart(s Start) (config word) {
	config = own("(tftp)/grub.cfg")
	if m.first != nil {
		if m.first.Scheme == "file" {
			m.hostRoot = serverRoot(m.first.Path)
		}
		config = m.path(m.first)
	}
	prefix := env.Mark(s.Prefix, env.Given)
	if s.Prefix == "" {
		prefix = folderOf(config)
	}
	m.setExported("prefix", prefix)
	if end := strings.IndexByte(prefix.Text, ')'); end > 0 {
		m.setExported("root", prefix.Slice(1, end))
	}
	if s.LoaderDir != nil {
		dir := m.path(s.LoaderDir)
		dir = dir.Slice(0, len(strings.TrimSuffix(dir.Text, "/")))
		m.setExported("cmdpath", dir)
		m.setExported("fw_path", dir)
	}
	return config
}

func folderOf(path word) word {
	if slash := strings.LastIndexByte(path.Text, '/'); slash >= 0 {
		return path.Slice(0, slash)
	}
	return path
}
