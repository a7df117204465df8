package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/cmd/internal/options"
	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
)

// No test here gives "boot" arguments that it would act on: that is the lab's job.

func ibbootCommand(t *testing.T, args ...string) (status int, stdout, stderr string) {
	var results, progress strings.Builder
	status = run(t.Context(), args, &results, &progress)
	return status, results.String(), progress.String()
}

func TestHelpAndVersion(t *testing.T) {
	for args, want := range map[string]string{
		"":           "  ibboot boot ",
		"--help":     "  ibboot plan ",
		"help help":  "  ibboot status ",
		"help plan":  "-guid GUID",
		"fabric -h":  "-mad-window NUMBER",
		"boot -help": "-on-fail ACTION",
		"-version":   "ibboot 0.",
		"version":    "ibboot 0.",
	} {
		if status, stdout, stderr := ibbootCommand(t, strings.Fields(args)...); status != exitSuccess || !strings.Contains(stdout, want) || stderr != "" {
			t.Errorf("ibboot %s: status %d, want %q in:\n%s%s", args, status, want, stdout, stderr)
		}
	}
}

func TestWrongUsage(t *testing.T) {
	for args, want := range map[string]string{
		"stauts":                        `the nearest is "status"`,
		"-dry-run":                      "ibboot boot -dry-run",
		"status -jsno":                  "the nearest is -json",
		"status -pkey zz":               "option -pkey: ",
		"status mlx5_0":                 `unexpected argument "mlx5_0"`,
		"plan":                          "an argument is missing",
		"plan a b":                      `unexpected argument "b"`,
		"plan -set hostname a":          "NAME=VALUE",
		"plan -guid 12 a":               "option -guid",
		"plan -proxy ftp://u:hunter2@h": "option -proxy",
	} {
		status, stdout, stderr := ibbootCommand(t, strings.Fields(args)...)
		if status != exitUsage || stdout != "" || !strings.Contains(stderr, want) || strings.Contains(stderr, "hunter2") {
			t.Errorf("ibboot %s: status %d, want %q in:\n%s%s", args, status, want, stdout, stderr)
		}
	}
}

func TestPlanOfAFile(t *testing.T) {
	dir := t.TempDir()
	script := filepath.Join(dir, "my boot#1.ipxe")
	err := errors.Join(
		os.WriteFile(script, []byte("\ufeff#!ipxe\r\nchain ${kernel} guid=${guid}\r\n"), 0o644),
		os.WriteFile(filepath.Join(dir, "vmlinuz"), sample.BzImage(), 0o644))
	if err != nil {
		t.Fatal(err)
	}

	status, stdout, stderr := ibbootCommand(t, "plan", "-guid", "0002:C903:00AA:0011", script, "-json", "-set", "kernel=vmlinuz", "-arch", "x86_64")
	var result ibboot.Result
	if err := json.Unmarshal([]byte(stdout), &result); err != nil || status != exitSuccess || result.Kernel.Size != sample.Size || !strings.HasSuffix(result.Cmdline, "11") {
		t.Errorf("status %d, %v:\n%s%s", status, err, stdout, stderr)
	}
	status, stdout, stderr = ibbootCommand(t, "plan", "-set", "kernel=missing", script)
	if status != exitFailure || stdout != "" || strings.Count(stderr, "fetch-failed: ") != 1 || !strings.Contains(stderr, "\n    next: ") {
		t.Errorf("status %d:\n%s%s", status, stdout, stderr)
	}
}

func TestOptionsOfInit(t *testing.T) {
	builtIn := options.Options{Timeout: time.Second, Config: ibboot.Config{PKey: 1, MTU: 1500, Append: "site"}}
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flagged := builtIn.Flags(flags, "mtu")
	if err := flags.Parse([]string{"-mtu", "2044"}); err != nil {
		t.Fatal(err)
	}

	opts, err := initOptions(builtIn, "ibboot.pkey=2 ibboot.mtu=1280 hfi1.piothreshold=128\n", *flagged)
	if err != nil || opts.Timeout != time.Second || opts.PKey != 2 || opts.MTU != 2044 || opts.Append != "site" || len(opts.KernelArgs) != 3 {
		t.Errorf("got %+v, %v", opts, err)
	}
	opts, err = initOptions(builtIn, "ibboot.pkye=2 ibboot.on-fail=poweroff", *flagged)
	if err == nil || !strings.Contains(err.Error(), `"pkey"`) || opts.OnFail != options.PowerOff {
		t.Errorf("a typing mistake gives %+v, %v", opts, err)
	}
}

func TestConsole(t *testing.T) {
	var shown strings.Builder
	c := newConsole(&shown, func() time.Duration { return 3210 * time.Millisecond })
	first := &ibboot.Fault{Port: "p/1", Code: "no-sm", Cause: "silence", Next: []string{"start one"}}
	second := &ibboot.Fault{Port: "p/2", Code: "no-link", Cause: "down"}
	c.write("choice? ")
	c.event(first.Event())
	c.failure(errors.Join(first, second, errors.New("a\nb\x1b")))
	const want = "choice? \n" +
		"[   3.210] p/1: no-sm: silence\n    next: start one\n" +
		"[   3.210] p/2: no-link: down\n" +
		"[   3.210] a; b\\x1b\n"
	if shown.String() != want {
		t.Errorf("shown:\n%s\nwant:\n%s", &shown, want)
	}
}

func TestEveryEndOfAnAttemptHasACode(t *testing.T) {
	var out strings.Builder
	c := &call{console: newConsole(&out, sinceStart())}
	for _, err := range []error{
		newInitLoop(c, []string{"url=gopher://root:hunter2@head"}).attempt(t.Context()),
		(&booter{}).act(ibboot.Shell),
		errors.New("unforeseen at http://root:hunter2@head"),
	} {
		c.console.fault(err)
	}
	got := captures(`(?m)\] ([a-z-]+): .*\n +next: `, out.String())
	if fmt.Sprint(got) != "[bad-option local-boot system-error]" || strings.Contains(out.String(), "hunter2") {
		t.Errorf("the console shows\n%s", &out)
	}
}

// A loader that could not be made must not be closed before on-fail halts the node.
func TestABadConfigLeavesNothingToClose(t *testing.T) {
	l := &initLoop{console: newConsole(&strings.Builder{}, sinceStart())}
	l.booter, l.unusable = newBooter(options.Options{Config: ibboot.Config{Handoff: "sideways"}}, &terminal{console: l.console})
	halted := errors.New("halted")
	if err := l.leave(func(*console) error { return halted }); l.unusable == nil || !errors.Is(err, halted) {
		t.Errorf("the config gave %v, and leaving gave %v", l.unusable, err)
	}
}
