package main

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/lab/fixture"
)

func TestParseMemory(t *testing.T) {
	for text, want := range map[string]int64{
		"64G": 64 << 30, "64 GiB": 64 << 30, "512mb": 512 << 20, "1.5T": 3 << 39,
		"64": 0, "G": 0, "0G": 0, "-1G": 0, "NaNG": 0, "1e30G": 0, "64 gigs": 0,
	} {
		if got, err := parseMemory(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q gives %d, %v", text, got, err)
		}
	}
}

func TestWarningsLeaveThePlansStatusAlone(t *testing.T) {
	image := filepath.Join(t.TempDir(), "image.efi")
	content := sample.Unified(".cmdline", "ip=eth\x1b0:dhcp", ".initrd", "junk", ".linux", string(sample.BzImage()))
	if err := os.WriteFile(image, content, 0o644); err != nil {
		t.Fatal(err)
	}
	args := []string{"plan", "-arch", "amd64", "-guid", "0x0002c90300aa0011", "-memory", "1M", image}
	status, stdout, stderr := ibbootCommand(t, args...)
	if status != exitSuccess || strings.Count(stdout, "\nwarning  ") != 3 || !strings.HasSuffix(stdout, "\nverdict  3 warnings\n") || strings.Contains(stdout, "\x1b") {
		t.Errorf("status %d:\n%s%s", status, stdout, stderr)
	}

	status, stdout, stderr = ibbootCommand(t, append(args, "-json")...)
	var result struct {
		Warnings   []struct{ Code string }
		NotChecked []string `json:"not_checked"`
	}
	if err := json.Unmarshal([]byte(stdout), &result); err != nil || status != exitSuccess || len(result.Warnings) != 3 ||
		result.Warnings[0].Code != "bad-initrd" || len(result.NotChecked) != 1 {
		t.Errorf("status %d, %v:\n%s%s", status, err, stdout, stderr)
	}
}

// gate runs a command with -json, and returns its status, its fault's code and its fields.
func gate(t *testing.T, args ...string) (status int, code string, fields map[string]json.RawMessage) {
	t.Helper()
	status, stdout, stderr := ibbootCommand(t, append(args, "-json")...)
	var outcome struct{ Fault report.Fault }
	if err := errors.Join(json.Unmarshal([]byte(stdout), &outcome), json.Unmarshal([]byte(stdout), &fields)); err != nil {
		t.Fatalf("%q: %v\n%s%s", args, err, stdout, stderr)
	}
	if f := outcome.Fault; (status == exitFailure) != (f.Cause != "" && len(f.Next) > 0) || status == exitFailure && string(fields["warnings"]) == "[]" {
		t.Errorf("%q has the status %d:\n%s", args, status, stdout)
	}
	return status, outcome.Fault.Code, fields
}

func planFolder(t *testing.T, script string) (dir string) {
	dir = t.TempDir()
	fixture.Check(t, os.WriteFile(filepath.Join(dir, "s"), []byte("#!ipxe\n"+script), 0o644))
	fixture.Check(t, os.WriteFile(filepath.Join(dir, "k"), sample.BzImage(), 0o644))
	return dir
}

func TestAPlanAsAGate(t *testing.T) {
	for _, c := range []struct {
		script, flags, fault string
		hasAction            bool
	}{
		{"chain k", "-strict", "", true},
		{"chain gone", "", "fetch-failed", false},
		{"chain k", "-set pkey=x", "bad-option", false},
		{"chain k", "-key /no/such/key", "bad-option", false},
		{"chain k", "-https-scripts", "bad-option", false},
		{"chain k", "-memory 1M", "", true},
		{"chain k", "-memory 1M -strict", "too-large", true},
		{"poweroff", "", "", true},
		{"poweroff", "-strict", "local-boot", true},
	} {
		args := append([]string{"plan", "-arch", "amd64", filepath.Join(planFolder(t, c.script), "s")}, strings.Fields(c.flags)...)
		if _, code, fields := gate(t, args...); code != c.fault || (fields["action"] != nil) != c.hasAction {
			t.Errorf("%s, with %s: the fault is %q, in %s", c.script, c.flags, code, fields)
		}
	}
}
