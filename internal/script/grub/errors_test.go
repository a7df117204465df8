package grub_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/grub/grubtest"
)

const file = "tftp://192.0.2.1/grub/grub.cfg"

// inEntry returns a config whose only entry has the given lines, from line 2 on.
func inEntry(lines string) string { return "timeout=0; menuentry E {\n" + lines + "\n}\n" }

func TestMistakesNameTheirLine(t *testing.T) {
	for config, want := range map[string]string{
		"#\n\necho 'a\n\n":                        " line 3: syntax error: the quote ' is never closed",
		"true\nif true; then\n true\n":            ` line 2: syntax error: the "if" here is never closed`,
		"menuentry a {\n if true; then true\n}":   ` line 3: syntax error: "}" stands where "fi" for the "if" on line 2 should be`,
		"menuentry a {\n # nothing\n}":            ` line 3: syntax error: no command comes before "}"`,
		"menuentry a\n{\n true\n}":                ` line 2: syntax error: "{" has no meaning here`,
		"a \\\n#\n b=c&d":                         ` line 3: syntax error: "&" has no meaning here; put it in quotes`,
		`echo "5$"`:                               " line 1: syntax error: no variable's name follows a $",
		"echo ${a:-b}":                            " line 1: syntax error: no variable's name follows a $",
		"if [ a ] then\n true\nfi":                ` line 3: syntax error: "fi" stands where "then"`,
		"for 1 in a; do true; done":               " line 1: syntax error: a word stands where a name",
		"function f { true }":                     ` line 1: syntax error: "}" stands where ";" or the end of the line`,
		"if true; then\nfunction f { true; }\nfi": ` line 2: syntax error: a function is defined inside the "if" on line 1`,
		"true \\":                 " line 1: syntax error: the file ends in a backslash",
		"":                        ": the config ends with no menuentry and no boot command",
		"\nlinux /k0\ninitrd /i0": " line 2: the config ends without booting this kernel",
		"echo\nconfigfile /a\nconfigfile /b\nbad":   " line 3: configfile: tftp://192.0.2.1//b: not found",
		inEntry("linxu /k0\ninitrd /i0"):            ` line 2: there is no command "linxu"; the nearest is linux`,
		inEntry("linux\u00a0/k0"):                   " line 2: there is no command of this name",
		inEntry("bad\nlinux /absent\ninitrd /i0"):   " line 3: linux: tftp://192.0.2.1//absent: not found",
		inEntry("linux http://h/k0"):                " line 2: linux: GRUB takes no URL; write (http,HOST)/PATH",
		inEntry("linux (nfs,h)/k0"):                 " line 2: linux: there is no device",
		inEntry("linux (http,u@h)/k0"):              " is not a host",
		inEntry("linux (http/k0"):                   " is never closed",
		inEntry("linux /i0"):                        " line 2: linux: the file given as the kernel is",
		inEntry("multiboot /xen"):                   " line 2: multiboot: unsupported operation: ibboot starts only Linux",
		inEntry(`regexp '(a)\1' aa`):                " line 2: regexp: unsupported operation: a back-reference",
		inEntry("echo hello"):                       ` line 1: the entry "E" boots nothing`,
		inEntry("source /k0"):                       ", not a GRUB config",
		inEntry("read a\nlinux /k0"):                " line 2: read waits for a line to be typed",
		"superusers=root\n" + inEntry("linux /k0"):  " line 2: the entry waits for a user's password",
		"\nmenuentry E { linux /k0; }":              " line 2: the menu has no timeout, so it waits for a key",
		"check_signatures=enforce\nlinux /k0\nboot": " line 3: boot: the config sets check_signatures",
	} {
		t.Run(want, func(t *testing.T) { wantError(t, newRig(config), file, want) })
	}
}

func TestMistakeInAnotherFile(t *testing.T) {
	r := newRig("source /inner\nconfigfile /absent")
	r.Files["inner"] = "true\ndone\n"
	wantError(t, r, "tftp://192.0.2.1//inner line 2: syntax error")
	r = newRig("configfile /inner")
	r.Files["inner"] = "#!ipxe\nlinux /k0\nboot\n"
	wantError(t, r, "not a GRUB config")
}

func TestFaultCodes(t *testing.T) {
	for config, want := range map[string]string{
		"fi":                     report.BadScript,
		inEntry("linux /absent"): report.FetchFailed,
		"exit":                   report.LocalBoot,
	} {
		if got := report.Explain(newRig(config).Run(t.Context())).Code; got != want {
			t.Errorf("%q gives %s, want %s", config, got, want)
		}
	}
}

// In each of these, GRUB would start something that nobody meant.
func TestNothingWrongIsBooted(t *testing.T) {
	const broken, spare = "menuentry Broken {\n linux /k0 a&b\n}\n", "menuentry Spare { linux /k1; }\n"
	for config, want := range map[string]string{
		inEntry("linux /k0\ninitrd /i0 /absent"):       "line 3: initrd: tftp://192.0.2.1//absent: not found",
		"linux /k0\ninitrd /absent\nboot":              "line 2: initrd: tftp://192.0.2.1//absent: not found",
		inEntry("linux /k0\nlinux /absent"):            "line 3: linux: tftp://192.0.2.1//absent: not found",
		"timeout=0\n" + broken + spare:                 "line 3: syntax error",
		"timeout=0; default=Broken\n" + spare + broken: "line 4: syntax error",

		"timeout=0\nmenuentry A\n{\n linux /k0\n}\n" + spare:                               "line 2: menuentry: no { follows",
		"timeout=0\nmenuentry A --id --class a { true; }\n" + spare:                        "line 2: menuentry: --id needs a value",
		"timeout=0\nMenuentry A { linux /k0; }\n" + spare:                                  `line 2: there is no command "Menuentry"`,
		"timeout=0\nsource /k0\n" + spare:                                                  "line 2: source",
		"timeout=0; default=S\nmenuentry A\n{\n linux /k0\n}\nsubmenu S {\n" + spare + "}": "line 3: syntax error",
		inEntry("configfile /stray"):                                                       "stray line 2: syntax error",

		"fallback=1; " + inEntry("false") + broken + spare:                              "line 5: syntax error",
		"if true; then\n linux /k0 a&b\nelse\n linux /k1\nfi\nboot":                     "line 2: syntax error",
		"timeout=0\n" + spare + "menuentry A&B {\n linux /k0\n boot\n}":                 "line 3: syntax error",
		"if verify_detached /k0 /k0.sig; then linux /k0; boot; fi":                      "line 1: verify_detached: unsupported",
		"superusers=a; timeout=0; menuentry E --users b --unrestricted {\nlinux /k0; }": "password",
	} {
		r := newRig(config)
		r.Files["stray"] = "menuentry A\n{\n linux /k0\n boot\n}"
		t.Run(want, func(t *testing.T) { wantError(t, r, want) })
	}
	wantResult(t, newRig(inEntry("linux /k1; initrd /i0; linux /k2")), "k2 | BOOT_IMAGE=/k2")
	wantResult(t, newRig("timeout=0; default=Spare\n"+broken+spare), "k1 | BOOT_IMAGE=/k1")
	wantResult(t, newRig("superusers=a; timeout=0; menuentry E --unrestricted { linux /k0; }"), "k0 | BOOT_IMAGE=/k0")
	wantResult(t, newRig(inEntry("linux /k0\nif ! initrd /absent; then initrd /i1; fi")), "k0 i1 | BOOT_IMAGE=/k0")
}

func TestFallbackCatchesWhatCannotBoot(t *testing.T) {
	const spare = "menuentry 'Spare one' --id spare { linux /k1; }\n"
	for _, fallback := range []string{"1", "spare", "'Spare one'", "'9 1'"} {
		for _, lines := range []string{"linux /k0", "linux /k0; boot", "linux /absent"} {
			for _, dialect := range []string{"auto", "rhel8", "rhel9"} {
				r := newRig("fallback=" + fallback + "\n" + inEntry(lines) + spare)
				r.Refuse, r.Dialect = "k0", grubtest.Dialect(dialect)
				wantResult(t, r, "k1 | BOOT_IMAGE=/k1")
			}
		}
	}
}

// GRUB never comes to the fallback after these, and that may be an installer.
func TestNoFallbackThatGRUBWouldNotTake(t *testing.T) {
	const spare = "menuentry Spare --unrestricted { linux /k1; }\n"
	for lines, want := range map[string]string{
		"linux /k0; initrd /absent":                  "initrd",
		"linux /k0; linux /absent":                   "linux",
		"multiboot /xen.gz":                          "starts only Linux",
		"loopback l /iso; linux (l)/vmlinuz":         "disk images",
		"chainloader /memtest.efi":                   "a UEFI program",
		"pxechainloader /pxelinux.0":                 "the kernel is refused",
		`if ! regexp '(a)\1' aa; then linux /k1; fi`: "back-reference",
		"if ! regexp 'a+*' aa; then linux /k1; fi":   "unsupported",
		"if ! cmp /i0 /i0; then linux /k1; fi":       "does not look into files",
	} {
		r := newRig("fallback=1\n" + inEntry(lines) + spare)
		r.Files["memtest.efi"], r.Files["pxelinux.0"], r.Refuse = string(sample.EFI(sample.AMD64, ".text", "")), "\xea PXELINUX ", "pxelinux.0"
		wantError(t, r, want)
	}
	wantError(t, newRig("fallback=1; superusers=root\n"+inEntry("linux /k0")+spare), "password")
	wantResult(t, newRig("fallback=Spare\n"+inEntry("linux /absent")+spare), grubtest.Nothing)
}

func TestChainloader(t *testing.T) {
	const search = "search --file --set=root /k0\n"
	for config, want := range map[string]string{
		inEntry(`chainloader /k0 a=1 "b=2 3" 'c="'`):  `k0 | a=1 b=2 3 c="`,
		inEntry("chainloader --force (http)/k0"):      "k0 | ",
		inEntry("chainloader /k0; initrd /i0"):        "k0 | ",
		"pxechainloader (pxe)/pxelinux.0; boot":       "pxelinux.0 | ",
		"chainloader /k0":                             grubtest.Nothing,
		inEntry("chainloader /absent"):                grubtest.Nothing,
		inEntry("chainloader /i0"):                    grubtest.Nothing,
		inEntry("chainloader (hd0,gpt1)/k0"):          grubtest.LocalBoot,
		inEntry(search + "chainloader /k0"):           grubtest.LocalBoot,
		inEntry(search + "chainloader ($root)/k0"):    grubtest.LocalBoot,
		inEntry(search + "chainloader ($esp)/k0"):     grubtest.LocalBoot,
		inEntry(search + "chainloader (http)/k0"):     "k0 | ",
		search + inEntry("chainloader /k0"):           "k0 | ",
		search + inEntry("chainloader /EFI/shim.efi"): grubtest.Nothing,
	} {
		r := newRig(config)
		r.Files["pxelinux.0"] = "\xea PXELINUX "
		t.Run(config, func(t *testing.T) { wantResult(t, r, want) })
	}
}

func TestAFailedSignatureIsNeverCaught(t *testing.T) {
	const spare = "menuentry Spare { linux /k1; }\n"
	for _, lines := range []string{"linux /bad", "linux /k0; initrd /bad", "source /bad", "configfile /bad", "[ -s /bad ]", "load_env -f /bad"} {
		r := newRig("fallback=1\n" + inEntry(lines+"\nlinux /k1; boot") + spare)
		r.Errors = map[string]error{"bad": env.Abortf("the signature is wrong")}
		wantError(t, r, "line 3", "the signature is wrong")
	}
}

func TestABusyServerIsNotTakenForAMissingConfig(t *testing.T) {
	const enrol, booted = "linux /k0; boot", "k0 | BOOT_IMAGE=/k0"
	denied := &fetch.StatusError{Code: 403}
	for _, c := range []struct {
		config     string
		err        error
		skipDenied bool
		want       string
	}{
		{"configfile /node\n" + enrol, fetch.ErrTimedOut, false, grubtest.Nothing},
		{"if [ -s /node ]; then true; fi\n" + enrol, fetch.ErrTimedOut, false, grubtest.Nothing},
		{"configfile /node\n" + enrol, denied, false, grubtest.Nothing},
		{"configfile /node\n" + enrol, denied, true, booted},
		{"configfile (http,192.0.2.2)/node\n" + enrol, fetch.ErrTimedOut, false, booted},
	} {
		r := newRig(c.config)
		r.Errors, r.SkipDenied = map[string]error{"node": c.err}, c.skipDenied
		if err := r.Run(t.Context()); r.Result(err) != c.want || err != nil && !errors.Is(err, c.err) {
			t.Errorf("%q with %v: %v, %q", c.config, c.err, err, r.Booted)
		}
	}
}

func TestWaysToLeave(t *testing.T) {
	const search = "search --file --set=esp /EFI/shim.efi\nif [ -f ($esp)/EFI/shim.efi ]; then chainloader x; fi\n"
	for lines, want := range map[string]string{
		"exit 1":                          "exit",
		"linux chain.c32 mbr:0x1234":      "disk",
		"reboot":                          "reboot",
		"halt --no-apm":                   "poweroff",
		"chainloader (hd0)+1":             "disk",
		search + "sleep 120\nhalt":        "disk",
		search + "exit":                   "disk",
		"linux (hd0,gpt2)/vmlinuz":        "disk",
		"root=hd0,1; configfile /a.cfg":   "disk",
		search + "linux /absent; reboot":  "reboot",
		search + "linux /k0; initrd /i0 ": "<nil>",
	} {
		err := newRig(inEntry(lines)).Run(t.Context())
		got := fmt.Sprint(err)
		if stop, ok := errors.AsType[*env.StopError](err); ok {
			got = stop.Command
		} else if errors.Is(err, env.ErrLocalDisk) {
			got = "disk"
		} else if errors.Is(err, env.ErrLocalBoot) {
			got = "exit"
		}
		if got != want {
			t.Errorf("%q gives %s, want %s", lines, got, want)
		}
	}
	wantError(t, newRig("configfile /absent\necho failed\nreboot"), "line 3: the script runs reboot (after "+file+" line 1: configfile")
}

func TestASearchHidesNoFault(t *testing.T) {
	const search = "search --set=root -l LABEL\n"
	for config, want := range map[string]string{
		search + "menuentry 'Install {":                    "line 2: syntax error",
		search + "configfile /denied":                      "line 2: configfile",
		inEntry("linux /k0\n" + search + "initrd /absent"): "line 4: initrd",
		inEntry("linux /k1\n" + search):                    "line 2: the kernel is refused",
	} {
		r := newRig(config)
		r.Errors, r.Refuse = map[string]error{"denied": &fetch.StatusError{Code: 403}}, "k1"
		wantError(t, r, want)
	}
}

func TestTheStatusOfAMissingFile(t *testing.T) {
	wantResult(t, passing("linux /absent", "$?"), booted+"5")
}

func TestProbesAreNotTakenForASuccess(t *testing.T) {
	for probe, want := range map[string]string{"cat /i0": "yes", "cat /absent": "no", "file --is-arm64-linux (hd0)/k0": "no"} {
		wantResult(t, passing("if "+probe+"; then a=yes; else a=no; fi", "$a"), booted+want)
	}
}

// A plan's verdict counts the lines that start with "warning".
func TestWarnings(t *testing.T) {
	for config, want := range map[string]bool{
		"intird /i0": true, "fi": true, "devicetree /dtb": true, "chainloader (hd0)+1": false, "configfile /absent": false, "date": false,
	} {
		r := newRig(config)
		if err := r.Run(t.Context()); strings.HasPrefix(r.Log.String(), "warning: ") != want {
			t.Errorf("%q: %v\n%s", config, err, &r.Log)
		}
	}
}

func TestLimits(t *testing.T) {
	const ten = " 0 1 2 3 4 5 6 7 8 9; do\n"
	big := "a=" + strings.Repeat("x", 30<<10) + "\n"
	for want, config := range map[string]string{
		"longer than the limit of 64 KiB":        "a=x; while true; do a=$a$a; done",
		"syntax error: the command is longer":    "echo " + strings.Repeat("x ", 40<<10),
		"blocks are nested deeper":               strings.Repeat("if ", 100_000),
		"calls are nested deeper":                "function f { f; }; f",
		"deeper than the limit of 256":           `a='eval "$a"'; eval "$a"`,
		"entries take more than the limit":       big + "for b in" + ten + "for c in" + ten + "for d in" + ten + "menuentry $a { true; }; done; done; done",
		"variables and entries take more":        big + "for b in" + ten + "for c in" + ten + "for d in" + ten + "v$b$c$d=$a; done; done; done",
		"have handled more than the limit":       big + strings.Repeat("for b in"+ten, 9) + "true $a\n" + strings.Repeat("done\n", 9),
		"more than the limit of 256 configs":     strings.Repeat("source /empty\n", 300),
		"more files than the limit of 256":       "linux /k0; initrd" + strings.Repeat(" /i0", 300),
		"the limit of 1024 and 4096 bytes":       big + "regexp x $a",
		"more than the limit of 4096 parts":      "regexp '" + strings.Repeat("(a?){1000}", 100) + "' a",
		"the pattern has more than the limit":    "regexp '((a?b?c?){30}){30}' a",
		"configs are nested deeper":              "a=x$a; source (http)/grub/grub.cfg?$a",
		"a config may have":                      strings.Repeat("#", env.MaxConfig+1),
		"the script keeps looping":               "while true; do true; done",
		"would go on trying, ever more slowly (": "until linux /absent; do true; done",
	} {
		t.Run(want, func(t *testing.T) {
			r := newRig(config)
			r.Files["empty"] = "\n"
			wantError(t, r, want)
		})
	}
}
