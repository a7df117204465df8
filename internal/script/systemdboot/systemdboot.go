// Package systemdboot does what systemd-boot does with a disk's entries. It writes
// nothing, so it fails where that loader would leave a mark for a later boot.
package systemdboot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/keyboard"
	"github.com/ibboot/ibboot/internal/text"
)

const (
	loaderGUID = "4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"
	// saved stands for the entry that was started last.
	saved = "@saved"
)

// forEver is the timeout of a menu that waits for a key.
const forEver time.Duration = -1

var errAtMenu = report.NewFault(report.LocalBoot, "systemd-boot's menu waits for a key",
	"choose an entry on the node's console", "or give loader.conf a number of seconds as its timeout")

// Run starts an entry of the systemd-boot that a Start names.
func Run(ctx context.Context, e env.Env, start env.Start) error {
	s, err := readSettings(ctx, e, start.Volume)
	if err != nil {
		return err
	}
	entries, err := readEntries(ctx, e, start)
	if err != nil {
		return err
	}
	index, err := s.defaultEntry(entries)
	if err == nil {
		index, err = choose(ctx, e, entries, index, s.timeout)
	}
	if err != nil {
		return err
	}
	chosen := entries[index]
	e.Log.Printf("chose %s", keyboard.Printable(chosen.title))
	e.Chose(chosen.title, chosen.file)
	switch {
	case chosen.counted:
		return fmt.Errorf("systemd-boot would rename %s, for boot counting", chosen.file)
	case s.saves && s.last != chosen.id:
		return errors.New("systemd-boot would save this entry as the next boot's default")
	case chosen.beyond != "":
		return fmt.Errorf("%s has the line %s, which only systemd-boot can follow", chosen.file, chosen.beyond)
	}
	return boot(ctx, e, chosen)
}

// settings are those of loader.conf and of the variables that override it.
type settings struct {
	timeout time.Duration
	// patterns name the default entry. The first that matches one counts.
	patterns []string
	// saves means that the entry that is started is written down, as last was.
	saves bool
	last  string
}

func readSettings(ctx context.Context, e env.Env, esp *env.Volume) (s settings, err error) {
	source, err := readConfig(ctx, esp, "/loader/loader.conf")
	if err != nil && !errors.Is(err, fetch.ErrNotFound) {
		return s, err
	}
	var configured string
	for key, value := range pairs(source, " \t") {
		switch value := strings.ToLower(value); {
		case key == "timeout":
			s.setTimeout(value)
		case key == "default" && (value == saved || !strings.HasPrefix(value, "@")):
			configured = value
		case key == "preferred" || key == "secure-boot-enroll" && value == "force":
			return s, fmt.Errorf("loader.conf sets %s, which only systemd-boot can follow", key)
		}
	}
	variables := map[string]string{}
	for _, name := range strings.Fields("EntryOneShot ConfigTimeoutOneShot EntryPreferred EntrySysFail ConfigTimeout EntryDefault EntryLastBooted") {
		data, err := e.Variable("Loader"+name, loaderGUID)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return s, err
		case strings.HasSuffix(name, "OneShot"):
			return s, fmt.Errorf("systemd-boot would clear Loader%s, which is for one boot only", name)
		case name == "EntryPreferred" || name == "EntrySysFail":
			return s, fmt.Errorf("the variable Loader%s is set, which only systemd-boot can follow", name)
		default:
			variables[name] = strings.ToLower(env.DecodeUTF16(data))
		}
	}
	s.setTimeout(variables["ConfigTimeout"])
	s.last, s.patterns = variables["EntryLastBooted"], []string{variables["EntryDefault"], configured}
	s.saves = s.patterns[0] == saved || s.patterns[0] == "" && configured == saved
	for i, pattern := range s.patterns {
		if pattern == saved {
			s.patterns[i] = s.last
		}
	}
	return s, nil
}

// setTimeout passes over what is no timeout, as systemd-boot does.
func (s *settings) setTimeout(value string) {
	seconds, err := strconv.ParseUint(value, 10, 64)
	switch {
	case value == "menu-force" || err == nil && seconds >= 1<<32-1: // which is how a variable says so
		s.timeout = forEver
	case value == "menu-hidden" || value == "menu-disabled" || err == nil:
		s.timeout = time.Duration(seconds) * time.Second
	}
}

// automatic are the entries that systemd-boot adds by itself, after all others.
var automatic = strings.Fields("auto-osx auto-windows auto-efi-shell auto-efi-default auto-reboot-to-firmware-setup auto-poweroff auto-reboot")

func (s settings) defaultEntry(entries []*entry) (int, error) {
	for _, pattern := range s.patterns {
		glob := strings.ReplaceAll(pattern, "[^", `[\^`) // which does not negate here
		if _, err := path.Match(glob, ""); err != nil || strings.Contains(pattern, "@") {
			return 0, fmt.Errorf("the default, %s, names a profile or is no plain pattern", text.Brief(pattern))
		}
		matches := func(id string) bool {
			ok, err := path.Match(glob, id)
			return ok && err == nil
		}
		if i := slices.IndexFunc(entries, func(e *entry) bool { return matches(e.id) }); i >= 0 {
			return i, nil
		}
		if slices.ContainsFunc(automatic, matches) {
			return 0, fmt.Errorf("the default, %s, is no entry for Linux", text.Brief(pattern))
		}
		// Some releases leave the counter out of an entry's id.
		if slices.ContainsFunc(entries, func(e *entry) bool { return matches(counter.ReplaceAllString(e.id, "$2")) }) {
			return 0, fmt.Errorf("the default, %s, is under boot counting", text.Brief(pattern))
		}
	}
	return 0, nil
}

// choose shows the menu, if that has a timeout and there is somebody to see it.
func choose(ctx context.Context, e env.Env, entries []*entry, index int, timeout time.Duration) (int, error) {
	keys := keyboard.New(&e, func(format string, args ...any) { e.Log.Printf("%s", keyboard.Printable(fmt.Sprintf(format, args...))) })
	keys.ConfigReportsWaits = true
	if timeout == forEver && !keys.Attended() {
		return 0, errAtMenu
	} else if timeout == 0 || !keys.Attended() {
		return index, nil
	}
	choices := make([]keyboard.Choice, len(entries))
	for i, entry := range entries {
		choices[i].Text = entry.title
		e.Log.Echo(keyboard.Printable(choices[i].Line(i)))
	}
	for ; ; timeout = forEver {
		done := func() {}
		if timeout == forEver {
			done = e.Waiting(errAtMenu)
		}
		picked, err := keys.Pick(ctx, choices, index, max(timeout, 0), 0)
		switch done(); {
		case errors.Is(err, keyboard.ErrTimeout) && timeout != forEver:
			return index, nil
		case !errors.Is(err, keyboard.ErrCancelled):
			return picked, err
		}
	}
}

func boot(ctx context.Context, e env.Env, chosen *entry) (err error) {
	var loaded payload.Entry
	defer func() {
		if err := loaded.Close(); err != nil { // a kernel may be loaded by now
			e.Log.Warnf("%v", err)
		}
	}()
	if loaded.Kernel, err = chosen.volume.Load(ctx, chosen.program); err != nil {
		return err
	}
	var args []string
	for _, name := range chosen.initrds {
		file, err := chosen.volume.Load(ctx, name)
		if err != nil {
			return err
		}
		args = append(args, "initrd="+strings.ReplaceAll(name, "/", `\`))
		if file.Size() > 0 {
			loaded.Initrds = append(loaded.Initrds, payload.Initrd{File: file})
		} else if err := file.Close(); err != nil {
			return err
		}
	}
	loaded.Cmdline = strings.Join(append(args, chosen.options...), " ")
	return e.Host.Boot(ctx, loaded, e.Node)
}
