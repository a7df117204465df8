package ibboot

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/report"
)

// planned is run for a plan.
func (r *trial) planned(t *testing.T) (*Result, error) {
	r.events = nil
	return Plan(t.Context(), Config{Kexec: r.cfg.Kexec, Events: func(e Event) { r.events = append(r.events, e) }}, Question{BootFile: r.base + "boot"})
}

// codeOf returns the code of a fault that has a next step, or "" for no error.
func codeOf(t *testing.T, err error) string {
	t.Helper()
	fault, ok := errors.AsType[*Fault](err)
	switch {
	case err == nil:
		return ""
	case !ok:
		t.Fatalf("%v is not a Fault", err)
	case len(fault.Next) == 0 || !slices.Contains(report.Codes, fault.Code):
		t.Errorf("%+v lacks a code or a next step", *fault)
	}
	return fault.Code
}

func TestInitrdsThatAreText(t *testing.T) {
	const page, boots, warns = "\ufeff\r\n<!DOCTYPE html><title>Sign in</title>", "boots", "warns"
	for _, c := range []struct{ content, path, want string }{
		{page, "", report.BadInitrd},
		{page, "/index.html", boots},
		{"the image is being built\n", "", warns},
		{`{"error": "no such node"}`, "", warns},
		{`<?xml version="1.0"?><Error/>`, "", warns},
		{"#!ipxe\nreboot", "", warns},
		{"", "", warns},
		{"", "/etc/empty", boots},
		{"070701" + strings.Repeat("0", 104) + "kernel/x86/microcode\x00", "", boots},
		{"070702", "", boots},
		{"\x1f\x8b\x08", "", boots},
		{"BZh91AY&SYabc", "", boots},
		{"\x5d\x00\x00\x80", "", boots},
		{"\xfd7zXZ\x00", "", boots},
		{"\x89LZO", "", boots},
		{"\x02\x21\x4c\x18", "", boots},
		{"\x28\xb5\x2f\xfd", "", boots},
		{strings.Repeat("\x00", 32<<10) + "070701", "", boots},
		{"hsqs\x05\x00\x00\x00", "", boots},
		{"-rom1fs-\x00\x00\x04\x00", "", boots},
		{"a = b\n\x00\x00\x08\x00\x00\x00\x4a\x01\x00\x00#BOOTCONFIG\n", "", boots},
	} {
		r := newTrial(t, map[string]string{"boot": "#!ipxe\nkernel vmlinuz\ninitrd part " + c.path + "\nboot", "part": c.content})
		verdict := func(err error) string {
			switch {
			case err != nil:
				return codeOf(t, err)
			case strings.Contains(fmt.Sprint(r.events), "/part is NOT AN INITRD"):
				return warns
			}
			return boots
		}
		_, err := r.run(t)
		booted := verdict(asFault(err))
		_, err = r.planned(t)
		if planned := verdict(err); booted != c.want || planned != c.want {
			t.Errorf("%.40q as %q: a boot gives %s and a plan %s, want %s", c.content, c.path, booted, planned, c.want)
		}
	}
}

func TestAMissingMagicLineIsNamed(t *testing.T) {
	for config, want := range map[string]bool{
		"dhcp\nkernel vmlinuz\nboot":        true,
		"# compute\r\n#!ipxe\r\nreboot\r\n": true,
		"#! ipxe\nCHAIN vmlinuz":            true,
		"#!ipxe\nchain inner":               true,
		"LABEL a\nKERNEL vmlinuz\nINITRD b": false,
		"no such node":                      false,
	} {
		_, err := newTrial(t, map[string]string{"boot": config, "inner": "kernel vmlinuz\nboot"}).planned(t)
		if got := err != nil && strings.Contains(err.Error(), "not #!ipxe") && codeOf(t, err) == report.NotAKernel; got != want {
			t.Errorf("%q gives %v", config, err)
		}
	}
}

func TestEveryFailureHasACode(t *testing.T) {
	good := scriptTrial(t, "chain vmlinuz")
	stopped, stop := context.WithCancel(t.Context())
	stop()
	plan := func(ctx context.Context, q Question) error {
		_, err := Plan(ctx, Config{}, q)
		return err
	}
	open := func(cfg Config, builtIn image.Config) error {
		_, err := newLoader(cfg, builtIn)
		return err
	}
	attempt := func(applyErr error) error {
		r := scriptTrial(t, "chain vmlinuz")
		r.lease.applyErr = applyErr
		if _, err := r.run(t); err == nil {
			return nil
		}
		return r.events[0].Fault
	}
	loader, err := newLoader(Config{}, image.Config{})
	if err != nil {
		t.Fatal(err)
	}
	for i, c := range []struct {
		err  error
		code string
	}{
		{plan(t.Context(), Question{}), report.BadOption},
		{plan(t.Context(), Question{BootFile: "http://[/"}), report.BadOption},
		{plan(t.Context(), Question{BootFile: good.base, Settings: []string{"mac=x"}}), report.BadOption},
		{plan(t.Context(), Question{BootFile: good.base, Settings: []string{"a:int8=x"}}), report.BadOption},
		{plan(t.Context(), Question{BootFile: good.base + "boot", SaveDir: os.DevNull}), report.SystemError},
		{open(Config{IP: "x"}, image.Config{}), report.BadOption},
		{open(Config{Handoff: "x"}, image.Config{}), report.BadOption},
		{open(Config{}, image.Config{Keys: []string{"x"}}), report.BadOption},
		{attempt(unix.EPERM), report.SystemError},
		{attempt(errors.New("unforeseen")), report.SystemError},
		{plan(stopped, Question{BootFile: good.base + "boot"}), report.Stopped},
		{loader.explain(stopped, nil, nil), report.Stopped},
		{loader.explain(t.Context(), nil, nil), report.Stopped},
		{loader.Jump(), report.KexecRefused},
	} {
		if got := codeOf(t, c.err); got != c.code {
			t.Errorf("case %d gives %v, want %s", i, c.err, c.code)
		}
	}
	for config, want := range map[string]string{
		"":                   report.NotAKernel,
		"\x00\x01":           report.NotAKernel,
		"no such node":       report.BadScript,
		"#!ipxe\n:l goto l":  report.BadScript,
		"#!ipxe\nchain a://": report.FetchFailed,
		"#!ipxe\nkernel vmlinuz\ninitrd initrd /\nboot": report.BadScript,
	} {
		if _, err := newTrial(t, map[string]string{"boot": config}).planned(t); codeOf(t, err) != want {
			t.Errorf("%q gives %v, want %s", config, err, want)
		}
	}
}

// Syslog is sent the events' text, and JSON is the result.
func TestNoSecretReachesAnEventOrAResult(t *testing.T) {
	const token = "Zq8xK2mPvR7tW4nB9cLd3FhJ"
	var configs []string
	for _, secret := range []string{
		"http://admin:hunter2@SERVER/gone", "http://admin:hunter2/x@SERVER/k", "http://admin:hunter2#x@SERVER/k",
		"http://admin:hunter2?x@SERVER/k", "http://admin:hunter2%zz@SERVER/k", "http://admin:" + strings.Repeat("hunter2", 20) + "@SERVER/k",
		"admin:hunter2@SERVER/k", "gopher://admin:hunter2@SERVER/k", "vmlinuz?mac=1;token=hunter2", "gone?token=hunter2", token, token + "/k",
	} {
		for _, line := range []string{"%s", "kernel %s", "chain %s", "imgfree %s", "goto %s", "sleep %s", "set a:int8 %s", "sanboot %s",
			"imgfetch %s\nimgstat", "sha256sum %s", "boot --%s", "ifopen %s", "show %s"} {
			configs = append(configs, "#!ipxe\n"+fmt.Sprintf(line, secret))
		}
		for _, line := range []string{"kernel %s", "com32 %s", "kernel vmlinuz\ninitrd %s", "include %s", "config %s"} {
			configs = append(configs, "default a\nlabel a\n"+fmt.Sprintf(line, secret))
		}
	}
	for _, config := range append(configs, "#!ipxe\necho http://admin:hunter2@head/", "#!ipxe\nkernel vmlinuz\ntoken=hunter2") {
		files := newTrial(t, nil)
		config = strings.ReplaceAll(config, "SERVER/", strings.TrimPrefix(files.base, "http://"))
		r := newTrial(t, map[string]string{"boot": config, token: ipxeBinary})
		result, err := r.planned(t)
		if result != nil {
			result.Cmdline = "" // which a plan is asked to show
		}
		if all := strings.ToLower(fmt.Sprint(r.events, result, err)); strings.Contains(all, "hunter2") || strings.Contains(all, strings.ToLower(token)) {
			t.Errorf("%q gives %v", config, err)
		}
	}
}

func TestAPlanRefusesAFileByItsAnnouncedSize(t *testing.T) {
	// The server sends none of it, so no other check can refuse it.
	for mode, size := range map[string]int64{"auto": payload.Available()/2 + 256<<20, "file": 4<<30 + 1} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", fmt.Sprint(size))
		}))
		defer server.Close()
		r := scriptTrial(t, "initrd "+server.URL)
		r.cfg.Kexec = mode
		if _, err := r.planned(t); codeOf(t, err) != report.TooLarge {
			t.Errorf("%d bytes give %v", size, err)
		}
	}
}
