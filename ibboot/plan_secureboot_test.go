package ibboot_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/lab/fixture"
)

func TestPlanForSecureBoot(t *testing.T) {
	site, other := fixture.NewIssuer(t, "Site CA"), fixture.NewIssuer(t, "Other CA")
	loader, own, foreign := site.Sign(t, "2025", kernel), site.Sign(t, "2026", kernel), other.Sign(t, "Other", kernel)
	around := func(kernel string) string {
		return site.Sign(t, "images", string(sample.Unified(".cmdline", "own", ".linux", kernel)))
	}
	arm64 := site.Sign(t, "2026", string(sample.Image()))
	withFileLoad := sample.Image()
	copy(withFileLoad[2048:], "kexec_file: ")
	changed := own[:2048] + "x" + own[2049:]

	for name, c := range map[string]struct{ loader, kernel, says string }{
		"the same issuer":       {loader, own, "2026: no warning"},
		"an executable's key":   {around(foreign), own, "2026: no warning"},
		"a unified image":       {loader, around(own), "2026: no warning"},
		"arm64":                 {site.Sign(t, "2025", string(withFileLoad)), arm64, "2026: no warning"},
		"another issuer":        {loader, foreign, `Other: kexec-refused: the kernel is signed by "Other" under "Other CA", and the loader under another key`},
		"unsigned":              {loader, kernel, "the new kernel is not signed"},
		"unsigned inside":       {loader, around(kernel), "inside the unified kernel image is refused"},
		"changed after signing": {loader, changed, `has changed since it was signed by "2026"`},
		"arm64 without a call":  {arm64, arm64, "kexec-refused: the loader's kernel has no kexec_file_load"},
		"an unsigned loader":    {kernel, own, "has no signature, so Secure Boot would not start it"},
		"no loader":             {"text", own, "neither a kernel nor"},
	} {
		base := serve(t, map[string]string{"/boot": "#!ipxe\nchain k given", "/k": c.kernel})
		result, err := ibboot.Plan(t.Context(), ibboot.Config{}, ibboot.Question{BootFile: base + "/boot", SecureBoot: fixture.TempFile(t, c.loader)})
		var said string
		switch fault, failed := errors.AsType[*ibboot.Fault](err); {
		case failed && fault.Code == "bad-option":
			said = fault.Cause
		case err != nil:
			t.Fatalf("%s: %v", name, err)
		case len(result.Warnings) > 0:
			said = fmt.Sprintf("%s: %s: %s", result.Signer, result.Warnings[0].Code, result.Warnings[0].Cause)
		case strings.Contains(fmt.Sprint(result.NotChecked), "MOK list"):
			said = result.Signer + ": no warning"
		}
		if !strings.Contains(said, c.says) {
			t.Errorf("%s: got %q, want %q", name, said, c.says)
		}
		if err == nil && (result.Cmdline == "own") != (result.Unified.Size > 0) {
			t.Errorf("%s: the command line is %q", name, result.Cmdline)
		}
	}
}

func TestPlanForSecureBootRefusesTheDirectPath(t *testing.T) {
	loader := fixture.TempFile(t, fixture.NewIssuer(t, "CA").Sign(t, "signer", kernel))
	_, _, err := plan(t, ibboot.Config{Kexec: "direct"}, ibboot.Question{BootFile: serve(t, nil) + "/vmlinuz", SecureBoot: loader})
	if err == nil || !strings.Contains(err.Error(), "Secure Boot forbids kexec=direct") {
		t.Errorf("got %v", err)
	}
}
