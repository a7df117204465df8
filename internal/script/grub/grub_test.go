package grub_test

import (
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/script/grub"
	"github.com/ibboot/ibboot/internal/script/grub/grubtest"
)

func newRig(config string) *grubtest.Rig {
	return grubtest.NewRig(map[string]string{grubtest.Config: config})
}

func wantResult(t *testing.T, r *grubtest.Rig, want string) {
	t.Helper()
	err := r.Run(t.Context())
	if got := r.Result(err); got != want {
		t.Errorf("\ngot  %s\nwant %s\nerror: %v\n%s", got, want, err, &r.Log)
	}
}

func wantError(t *testing.T, r *grubtest.Rig, parts ...string) {
	t.Helper()
	err := r.Run(t.Context())
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) || r.Booted != "" {
			t.Fatalf("got %v and booted %q, want an error with %q\n%s", err, r.Booted, part, &r.Log)
		}
	}
}

// The lab checks the same results against the real GRUB.
func TestCases(t *testing.T) {
	for _, dialect := range []string{"upstream", "debian13", "rhel9.4", "rhel9"} {
		for _, c := range grubtest.Cases {
			t.Run(dialect+"/"+c.Name, func(t *testing.T) {
				r := grubtest.NewRig(c.Files())
				r.Dialect = grubtest.Dialect(dialect)
				wantResult(t, r, c.WantOf(r.Dialect))
			})
		}
	}
}

func TestIsConfig(t *testing.T) {
	for source, want := range map[string]bool{
		"menuentry x {\n linux /k\n}":                   true,
		"# default\n\nset default=0\n":                  true,
		"echo hello\n\ttimeout=5\n":                     true,
		"configfile /grub/$net_default_mac":             true,
		"linux /k\ninitrd /i\nboot":                     true,
		"linux (http)/k":                                true,
		"if loadfont x; then true; fi":                  true,
		"DEFAULT x\nLABEL x\n linux k\n":                false,
		"label x\n text help\n if it fails\n endtext\n": false,
		"linux k\ninitrd i\nappend a=b\n":               false,
		"set base http://h/?a=b\nkernel ${base}\nboot":  false,
		"#!ipxe\nset a=b\n":                             false,
		"<html>source of the error</html>":              false,
		"":                                              false,
	} {
		if got := grub.IsConfig(source); got != want {
			t.Errorf("IsConfig(%q) = %v", source, got)
		}
	}
}
