package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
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
