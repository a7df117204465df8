// Package grub runs GRUB configs, with GRUB's semantics. docs/grub.md describes
// the language, and where it differs.
//
// The lexer and the parser turn a line into statements, and a machine runs them.
// An entry's commands run only once the menu has chosen it. dialect.go holds the
// differences between vendors' builds.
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
	// Config stays the caller's to close. Its folder is $prefix.
	Config *payload.File
	// LoaderDir is the boot loader's folder, for $cmdpath or $fw_path, or nil.
	LoaderDir *url.URL
	Dialect   Dialect
}

// Run runs a config, and returns nil once a kernel is loaded. Any other end is an
// *env.Error. It wraps env.ErrLocalBoot if the config asks for the next boot device.
func Run(ctx context.Context, e env.Env, s Start) error {
	return run(ctx, e, s.Dialect, func(m *machine) {
		m.describe(s.Config.URL, s.LoaderDir)
		config, err := m.readConfig(s.Config, m.first)
		if err != nil {
			m.result = err
			return
		}
		path := own("(tftp)/grub.cfg")
		if m.first != nil {
			path = m.path(m.first)
		}
		m.setPrefix(folderOf(path))
		m.at, m.served = config.place, true
		m.runToEnd(config, path)
	})
}

// RunConfig runs a config as if GRUB had come from its folder.
func RunConfig(ctx context.Context, e env.Env, config *payload.File, d Dialect) error {
	s := Start{Config: config, Dialect: d}
	if config.URL != nil {
		s.LoaderDir = env.FolderOf(config.URL)
	}
	return Run(ctx, e, s)
}

// run gives start a new machine, and returns how that has ended.
func run(ctx context.Context, e env.Env, d Dialect, start func(*machine)) error {
	m := newMachine(ctx, e, d)
	if !d.known() {
		defer m.startRival(start)()
	}
	start(m)
	m.flush()
	m.unload()
	if errors.Is(m.result, errLoaded) {
		return nil
	}
	return m.result
}

func newMachine(ctx context.Context, e env.Env, d Dialect) *machine {
	m := &machine{
		Env: e, ctx: ctx, dialect: d, scope: &scope{variables: map[string]variable{}},
		functions: map[string]*function{}, unanswered: map[string]failedRequest{},
	}
	m.keyboard = keyboard.New(&m.Env, m.printf)
	m.keyboard.ConfigReportsWaits = true
	return m
}

// describe sets the variables that say which node this is, and where GRUB came from.
func (m *machine) describe(first, loaderDir *url.URL) {
	if m.first, m.loaderDir = first, loaderDir; first != nil && first.Scheme == "file" {
		m.hostRoot = serverRoot(first.Path)
	}
	if m.describeNode(); loaderDir == nil {
		return
	}
	dir := m.loaderPath()
	if !m.dialect.has(fwPath) {
		m.setExported("cmdpath", dir)
	}
	if m.dialect.has(fwPath) || !m.dialect.known() {
		m.setExported("fw_path", dir)
	}
	if m.dialect.has(fwPath) && strings.HasPrefix(loaderDir.Scheme, "http") {
		folder := strings.TrimSuffix(loaderDir.EscapedPath(), "/")
		m.setExported("http_path", env.Mark(folder, env.Given))
		m.set("http_url", env.Mark(loaderDir.Scheme+"://"+loaderDir.Host+folder, env.Given))
	}
}

// loaderPath spells the loader's folder. By TFTP it starts with a slash only if the
// boot file's name does, since that makes another path on some servers.
func (m *machine) loaderPath() word {
	dir := m.path(m.loaderDir).Text
	if m.loaderDir.Scheme == "tftp" && !strings.HasPrefix(m.loaderDir.Path, "//") {
		dir = strings.Replace(dir, ")/", ")", 1)
	}
	return env.Mark(strings.TrimRight(dir, `/\`), env.Given)
}

func (m *machine) setPrefix(prefix word) {
	m.setExported("prefix", prefix)
	if end := strings.IndexByte(prefix.Text, ')'); end > 0 {
		m.setExported("root", prefix.Slice(1, end))
	}
}

func folderOf(path word) word {
	if slash := strings.LastIndexByte(path.Text, '/'); slash >= 0 {
		return path.Slice(0, slash)
	}
	return path
}
