package restage

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/lab/fixture"
)

// tree writes executable files. The tests that run them are not parallel, since a
// fork meanwhile would keep one open for writing.
func tree(t *testing.T, files fixture.Files) string {
	root := t.TempDir()
	for name, content := range files {
		fixture.Check(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		fixture.Check(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o755))
	}
	return root
}

func outcome(err error) string {
	if err == nil {
		return "nil"
	}
	return report.Explain(err).Summary()
}

func TestSystemdIsCheckedBeforeAnythingStops(t *testing.T) {
	for _, test := range []struct{ version, state, also, want string }{
		{"252.39-1~deb12u1", "running", "", "nil"},
		{"v255", "degraded", "", "nil"},
		{"239 (239-82.el8)", "running", "", "needs-firmware: systemd 239 needs the program kexec"},
		{"239 (239-82.el8)", "running", "usr/sbin/kexec", "nil"},
		{"252", "stopping", "", "busy: the system is already shutting down"},
	} {
		root := tree(t, fixture.Files{
			"run/systemd/system/unit": "", cmp.Or(test.also, "other"): "",
			"bin/systemctl": fmt.Sprintf("#!/bin/sh\necho 'Version=%s'\necho SystemState=%s\n", test.version, test.state),
		})
		if got := outcome(Systemd{root}.Check(t.Context())); !strings.HasPrefix(got, test.want) {
			t.Errorf("%+v: got %s", test, got)
		}
	}
	if got := outcome(Systemd{t.TempDir()}.Check(t.Context())); !strings.Contains(got, "needs-firmware: systemd does not manage") {
		t.Errorf("with no systemd, got %s", got)
	}
}

func TestAJumpFailsOnlyIfNoShutdownHasBegun(t *testing.T) {
	const (
		refused, ended    = "echo it is inhibited; exit 1", "kill $$"
		running, stopping = "echo SystemState=running", "echo SystemState=stopping"
		silent            = "echo Failed to connect to bus; exit 1"
	)
	for _, test := range []struct{ kexec, show, want string }{
		{refused, running, "exit status 1: it is inhibited"},
		{refused, silent, "exit status 1: it is inhibited"},
		{refused, stopping, "nil"},
		{refused, ended, "nil"},
		{ended, running, "signal: terminated"},
		{ended, stopping, "nil"},
		{ended, ended, "nil"},
		{ended, silent, "nil"},
	} {
		root := tree(t, fixture.Files{
			"bin/systemctl": fmt.Sprintf("#!/bin/sh\nif [ $1 = show ]; then %s; else %s; fi\n", test.show, test.kexec),
		})
		if got := outcome(Systemd{root}.Jump(t.Context())); !strings.HasSuffix(got, test.want) {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

func TestHooksRunInOrderUpToAFailure(t *testing.T) {
	const note = "#!/bin/sh\necho ${0##*/} >>${0%/*}/.ran\n"
	dir := tree(t, fixture.Files{
		"10-a": note, "20 b; c.sh": note, "30-fails": note + "echo in use >&2; exit 1\n", "40-d": note,
		"10-a~": note, "10-a.rpmsave": note, "10-a.dpkg-old": note, "old/00": note,
	})
	hooks, err := FindHooks(dir)
	fixture.Check(t, err)
	got := outcome(hooks.Run(t.Context(), report.Lines(nil)))
	if ran := fixture.ReadFile(t, dir+"/.ran"); ran != "10-a\n20 b; c.sh\n30-fails\n" || !strings.HasSuffix(got, "30-fails: exit status 1: in use") {
		t.Errorf("it ran %q, and gave %s", ran, got)
	}
}

func TestAHookThatCannotRunIsRefused(t *testing.T) {
	for content, want := range map[string]string{
		"#!/bin/sh\r\ntrue\r\n": "Windows line ends", "\ufeff#!/bin/sh\n": "byte order mark", "true\n": "does not begin with #!", "#!/bin/sh\n": "not executable",
	} {
		dir := tree(t, fixture.Files{"hook": content})
		if want == "not executable" {
			fixture.Check(t, os.Chmod(dir+"/hook", 0o644))
		}
		if _, err := FindHooks(dir); !strings.Contains(outcome(err), want) {
			t.Errorf("%q: got %v", content, err)
		}
	}
	if hooks, err := FindHooks(t.TempDir() + "/none"); hooks != nil || err != nil {
		t.Errorf("with no folder, got %v, %v", hooks, err)
	}
}
