package grub_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/script/grub"
	"github.com/ibboot/ibboot/internal/script/grub/grubtest"
)

// The names that each family's code holds, of those that tell it.
var codeOf = map[string]string{
	"upstream":     "cmdpath grub_file_verifiers net_default_ip net_%s_clientuuid",
	"upstream2.04": "cmdpath net_default_ip",
	"debian13":     "fw_path grub_file_verifiers",
	"rhel7":        "fw_path",
	"rhel8":        "fw_path grub_qdprintf",
	"rhel9.4":      "fw_path grub_qdprintf grub_file_verifiers",
	"rhel9":        "fw_path grub_qdprintf grub_file_verifiers grub_is_cli_disabled",
	"auto":         "",
}

func code(dialect string) string { return strings.ReplaceAll(codeOf[dialect]+" ", " ", "\x00") }

func TestABinaryTellsItsDialect(t *testing.T) {
	for want := range codeOf {
		if got := grub.DialectOf(sniff.GRUBBuild{Code: []byte(code(want))}); got != grubtest.Dialect(want) {
			t.Errorf("a build of %s with no SBAT is taken for %v", want, got)
		}
	}
	for _, c := range []struct{ version, vendor, code, want string }{
		{"2.06", "grub.debian,5,Debian,grub2,2.06-13+deb12u2", "auto", "upstream"},
		{"2.12", "grub.debian,5,Debian,grub2,2.12-9", "rhel7", "debian13"},
		{"2.12", "grub.ubuntu,2,Ubuntu,grub2,2.12-1ubuntu7", "debian13", "debian13"},
		{"2.06", "grub.sle,1,SUSE Linux Enterprise,grub2,2.06", "upstream", "upstream"},
		{"2.02", "grub.rhel7,1,Red Hat Enterprise Linux 7,grub2,1:2.02-0.87.el7_9", "rhel7", "rhel7"},
		{"2.02", "grub.rocky,2,Rocky Linux,grub2,2.02-156.el8", "rhel7", "rhel8"},
		{"2.02", "grub.rh,2,Red Hat,grub2,2.02-156", "rhel8", "rhel8"},
		{"2.06", "grub.rh,2,Red Hat,grub2,2.06-80.el9", "rhel9.4", "rhel9.4"},
		{"2.12", "grub.almalinux,2,AlmaLinux,grub2,2.12-15.el10_0", "rhel7", "rhel9"},
		{"2.12", "grub.rh,2,Red Hat,grub2,2.12-40.fc43", "rhel9", "rhel9"},
	} {
		sbat := "sbat,1,SBAT Version,sbat,1,-\ngrub,4,Free Software Foundation,grub," + c.version + ",-\n" + c.vendor + ",-\n"
		if got := grub.DialectOf(sniff.GRUBBuild{SBAT: sbat, Code: []byte(code(c.code))}).String(); got != c.want {
			t.Errorf("%s is taken for %s", c.vendor, got)
		}
	}
}

func TestParseDialect(t *testing.T) {
	for name, want := range map[string]string{"": "auto", "Auto": "auto", "debian12": "upstream", "RHEL8": "rhel8", "fedora": "rhel9", "rhel10": "rhel9", "rocky": ""} {
		if got, err := grub.ParseDialect(name); (err != nil) != (want == "") || got.String() != cmp.Or(want, "auto") {
			t.Errorf("%q gives %v, %v", name, got, err)
		}
	}
}

// RHEL 7 and 8 have some of RHEL 9's differences from upstream, and lack the rest.
func TestOlderRedHats(t *testing.T) {
	inRHEL7 := []string{"hexadecimal escapes", "the loader's folder"}
	inRHEL8 := append(inRHEL7, "counters", "a title that starts with a digit", "an id that is a number", "an id that is an earlier title",
		"a path that starts with a number", "an id and then a title with a space", "a fallback by id", "--users with no value")
	for dialect, shared := range map[string][]string{"rhel7": inRHEL7, "rhel8": inRHEL8} {
		for _, c := range grubtest.Cases {
			r := grubtest.NewRig(c.Files())
			if r.Dialect = grubtest.Dialect(dialect); slices.Contains(shared, c.Name) {
				c.Want = c.Except["rhel9"]
			}
			t.Run(dialect+"/"+c.Name, func(t *testing.T) { wantResult(t, r, c.Want) })
		}
	}
}

func TestWithNoBinaryADisputedDefaultIsRefused(t *testing.T) {
	const two = "timeout=0\nmenuentry Install { linux /k1; }\nmenuentry '9.4 compute' --id compute { linux /k0 compute; }\n"
	for config, refused := range map[string]bool{
		"default=compute\n" + two:                                                false,
		"default=1\n" + two:                                                      false,
		"default=1; export default; configfile /two":                             false,
		"default=compute; source /two":                                           false,
		"default='9.4 compute'\n" + two:                                          true,
		"default=compute; configfile /two":                                       true,
		"role=compute; configfile /by-role":                                      true,
		"role=compute; configfile /by-file":                                      true,
		"default=0\n" + inEntry("configfile /two"):                               false,
		"timeout=0; default=1; menuentry A { true; }\nsubmenu B {\n" + two + "}": true,
	} {
		r := newRig(config)
		r.Dialect, r.Files["two"], r.Files["role-compute"] = grub.Dialect{}, two, "default=1"
		r.Files["by-role"], r.Files["by-file"] = `if [ "$role" = compute ]; then default=1; fi`+"\n"+two, "source /role-$role\n"+two
		err := r.Run(t.Context())
		if got := strings.Contains(fmt.Sprint(err), `"Install" for upstream's GRUB and "9.4 compute" for Red Hat's`); got != refused || got == (r.Booted != "") {
			t.Errorf("%q: %v, and booted %q", config, err, r.Booted)
		}
		if asked := slices.Sorted(slices.Values(r.Requests)); len(slices.Compact(asked)) != len(r.Requests) {
			t.Errorf("%q asks twice: %q", config, r.Requests)
		}
	}
	// A person's choice is no default.
	r := attended("default='9.4 compute'\n"+two+"unset timeout", "2\r")
	r.Dialect = grub.Dialect{}
	wantResult(t, r, booted+"compute")
}

// chosen returns the entries that a run starts, its result, and whether that is a refusal to choose.
func chosen(t *testing.T, seed uint64, dialect string) (entries []string, result string, disputed bool) {
	r := grubtest.NewRig(grubtest.Generate(seed, grub.Dialect{}))
	r.Dialect = grubtest.Dialect(dialect)
	err := r.Run(t.Context())
	for line := range strings.Lines(r.Log.String()) {
		if strings.HasPrefix(line, "chose ") {
			entries = append(entries, line)
		}
	}
	return entries, r.Result(err), strings.Contains(fmt.Sprint(err), "no binary says")
}

func TestWithNoBinaryTheEntryIsBothDialects(t *testing.T) {
	refused, differing := 0, 0
	for seed := range uint64(seeds) {
		got, result, disputed := chosen(t, seed, "auto")
		upstream, upstreamResult, _ := chosen(t, seed, "upstream")
		redHat, redHatResult, _ := chosen(t, seed, "rhel9")
		if upstreamResult != redHatResult {
			differing++
		}
		switch {
		case disputed:
			if refused++; slices.Equal(upstream, redHat) {
				t.Errorf("seed %d is refused, but both start %q", seed, upstream)
			}
		case strings.Contains(result, "|") && len(got) == 1 && len(redHat) > 0 && (got[0] != upstream[0] || got[0] != redHat[0]):
			t.Errorf("seed %d starts %q, where they start %q and %q", seed, got, upstream, redHat)
		}
	}
	if t.Logf("of %d configs, %d end differently and %d are refused", seeds, differing, refused); refused < seeds/20 || differing < seeds/5 {
		t.Error("the generator seldom draws what the dialects differ in")
	}
}

func TestASlipNeverStartsAnotherEntry(t *testing.T) {
	const menu = "\ntimeout=0\nmenuentry Install { linux /k0 install; }\nmenuentry 'Compute node' --id compute { linux /k0 compute; }\n" +
		"submenu More { menuentry A { linux /k0 a; }; menuentry B { linux /k0 b; } }\n"
	const refused, warns = "refused", ", with a warning"
	for want, lines := range map[string][]string{
		refused: {
			"set\u00a0default=compute", "set default\u00a0=compute", "set default=\u00a0compute", "set default=compute\u200b", "\u00a0set default=1",
			"set default = compute", "set default =1", "set default= compute", "default = compute", "set default 1", "default compute", "set default: 1",
			"set default==compute", "set default=Compute node", "set default=“compute”", "set default=Compute", "set default='compute '",
			"Set default=compute", "SET DEFAULT=1", "sett default=1", "setdefault=1", "export default=compute", "set defualt=compute", "set Default=1",
			"set default=More>B", "if true; then set default=$v; a&b; fi", "default=0; if true; then set deafult=1; fi", "set default='compute",
		},
		"install" + warns: {"set default = 0", "set default=compte", "set default=7", "set default=$typo", "set default = nothing", "a\u00a0=1"},
		"compute" + warns: {"set default = 2\nset default=1", "set default=1 quiet", "set default=1x"},
		"compute":         {"set default=compute # default = 0", "DEFAULT=1; default=$DEFAULT", "default='Compute node'; export default", "default=1; default2=0; a=default"},
		"install":         {"", "echo default 1", "DEFAULT=1; echo $DEFAULT"},
	} {
		for _, line := range lines {
			r := newRig(line + menu)
			err := r.Run(t.Context())
			got := strings.TrimPrefix(r.Booted, booted)
			if err != nil && (strings.Contains(err.Error(), `would start the entry "Install"`) || strings.Contains(err.Error(), "never closed")) {
				got = refused
			} else if strings.Contains(r.Log.String(), "warning: ") {
				got += warns
			}
			if got != want {
				t.Errorf("%+q: %s, want %s (%v)\n%s", line, got, want, err, &r.Log)
			}
		}
	}
}
