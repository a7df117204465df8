package ipxe

import (
	"errors"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/ibboot/ibboot/internal/script/env"
)

func TestLanguage(t *testing.T) {
	for _, c := range []struct{ name, script, want string }{
		{"no precedence", "iseq a a || echo no && echo yes", "yes"},
		{"a skipped command keeps the status", "iseq a b && echo no || echo yes", "yes"},
		{"semicolon", "iseq a b ; echo one ; echo two", "one|two"},
		{"an empty command succeeds", "iseq a b ||\n&& echo on", "on"},
		{"operators are whole words", "echo a&&b;c||d | e", "a&&b;c||d | e"},
		{"a value is never an operator", "set bar |\necho a ${bar}${bar} b", "a || b"},
		{"comments", "# echo no\necho a#b #c || echo no", "a#b"},
		{"no quoting", `echo "a   b" 'c'`, `"a b" 'c'`},
		{"an unset value is an empty word", "iseq ${x} ${y} && echo a ${x} b", "a  b"},
		{"a value with spaces is one word", "set x a b\nset y a b\niseq ${x} ${y} && echo same", "same"},
		{"each command expands when reached", "set x 1 && echo ${x} && set x 2 && echo ${x}", "1|2"},
		{"nested names", "set n 0\nset k mac\necho ${net${n}/${k}:hexraw}", "0002c9aa0011"},
		{"a result is scanned again", "set d:hex 24\nset x ${d:string}\nset y deep\necho ${x}{y}", "deep"},
		{"unclosed braces", "echo ${a $b} {c} ${", "${a $b} {c} ${"},
		{"unknown scope or type", "set x 1\necho [${no/x}${x:nosuch}${}]", "[]"},
		{"continuation", "echo a \\\n  b\\\nc", "a bc"},
		{"a comment can be continued", "# a \\\necho no\necho yes", "yes"},
		{"label and command", "goto b\n:a echo no\n  :b echo yes", "yes"},
		{"the first label wins", "goto a\n:a echo 1\n:a echo 2", "1|2"},
		{"goto ends its line", "goto a && echo no\n:a", ""},
		{"a missing label can be caught", "goto none || echo caught", "caught"},
		{"computed goto", "set l b\ngoto ${l}\n:a exit\n:b echo yes", "yes"},
		{"mistakes that are never reached", "goto on\nbogus --x ${\nsleep 1s\n:on echo yes", "yes"},
		{"an unknown command can be caught", "hdboot || echo caught", "caught"},
		{"counting", "set i:int32 -2\n:l inc i\necho -- ${i}\niseq ${i} 1 || goto l", "-1|0|1"},
		{"inc starts from nothing", "inc i 5\ninc i -7\necho -- ${i}", "-2"},
		{"inc wraps", "set i:uint8 255\ninc i\necho ${i}", "0x0"},
		{"inc needs a number", "set i 1\ninc i || echo ${i}", "1"},
		{"clear, and set without a value", "set a 1\nset b 1\nclear a\nset b\nisset ${a}${b} || echo gone", "gone"},
		{"options end at the first argument", "echo a -n\necho -- -n", "a -n|-n"},
		{"echo -n", "echo -n a\necho b", "ab"},
		{"exit ends the script", "exit || echo no\necho no", ""},
		{"errno", "chain three || echo ${errno:int32}", "3"},
		{"exit returns to the caller", "chain zero && echo back ${inner}", "back 1"},
		{"labels are a script's own", ":outer\nchain jump || echo caught", "caught"},
		{"--replace does not return", "chain --replace zero\necho no", ""},
		{"show", "set x:int8 5\nshow x\nshow y || echo unset", "x:int8 = 5|unset"},
		{"imgstat", "initrd a secret=1\nimgstat\nimgfree", "a: 1 bytes, text"},
		{"colours are dropped and controls escaped", "set e:hex 1b\necho ${e:string}[1;31mred${e:string}[2J", `red\x1b[2J`},
		{"commands with nothing to act on", "console --x 1024 --y 768\ncolour --rgb 0xffffff 1\ncpair -f 1 0\nsync\nshim x.efi", ""},
	} {
		r := newRig(files{"zero": "#!ipxe\nset inner 1\nexit\necho no", "three": "#!ipxe\nexit 3", "jump": "#!ipxe\ngoto outer"})
		equal(t, c.name, r.output(t, c.script), c.want)
	}
}

func TestErrorsNameTheirLineAndCause(t *testing.T) {
	for script, want := range map[string]string{
		"\nkernal vmlinuz":                 "boot.ipxe line 3: there is no command \"kernal\"; the nearest is kernel",
		"echo \\\nx\ngoto strat\n:start":   `line 4: goto: there is no label "strat"; the nearest is "start"`,
		"kernel\u00a0vmlinuz":              `line 2: there is no such command: "kernel\u00a0vmlinuz" holds the invisible character U+00A0`,
		"\u200bboot":                       "the invisible character U+200B",
		"sleep 30s":                        `sleep: "30s" is not a whole number`,
		"chain --nmae x a":                 `unknown option "--nmae"; usage: chain [--timeout VALUE]`,
		"chain --name":                     "--name needs a value",
		"chain --quiet=1 a":                "--quiet takes no value",
		"iseq a":                           "wrong number of arguments (1); usage: iseq VALUE VALUE",
		"isset ${x}":                       "the value is empty, and no || follows",
		"set hwaddr text":                  `hwaddr has the type hex, and "text" is not of that type`,
		"set x:float 1":                    `there is no type "float"`,
		"set net0/mac 02:00:00:00:00:01":   "net0/mac cannot be changed",
		"boot":                             "no kernel has been selected",
		"kernel vmlinuz":                   `ends without booting "vmlinuz"; add a boot command`,
		"kernel page":                      "an HTML page",
		"echo \\":                          "the file ends in the middle of a line",
		"chain inner\necho":                "/inner line 2: initrd: 404",
		"kernel gone || goto typo":         `no label "typo" (after http://192.0.2.1/boot.ipxe line 2: kernel: 404`,
		"kernel gone || goto r\n:r reboot": "the script runs reboot (after http://192.0.2.1/boot.ipxe line 2: kernel: 404",
		"choose x":                         "no menu command came before it",
		"imgfree x":                        `there is no image "x"`,
	} {
		r := newRig(files{"page": "<html><title>Oops</title>", "inner": "#!ipxe\ninitrd gone"})
		failsWith(t, script, r.run(t, script), want)
	}
}

func TestTokensStayOutOfErrors(t *testing.T) {
	r := newRig(files{"inner": "#!ipxe\nbogus"})
	err := r.run(t, "chain http://me:hunter2@192.0.2.1/inner?token=hunter2 || chain http://me:hunter2@[bad/")
	if all := strings.Join(r.log, "\n") + err.Error(); strings.Contains(all, "hunter2") {
		t.Errorf("the secret shows in %s", all)
	}
}

func TestUnsupportedCommandsFailAndCanBeCaught(t *testing.T) {
	scripts := []string{"sanboot iscsi:192.0.2.1::::iqn", "reboot --setup", "ping h", "ntp h", "nslookup x h", "imgverify a b"}
	for names := range impossible {
		scripts = append(scripts, strings.Fields(names)...)
	}
	for _, script := range scripts {
		if err := newRig(nil).run(t, script); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%s: %v", script, err)
		}
		equal(t, script, newRig(nil).output(t, script+" || echo caught"), "caught")
	}
}

func TestWaysToTheNextBootDevice(t *testing.T) {
	for _, script := range []string{"", "exit", "exit 1", "prompt --timeout 180\nreboot", "sanboot --no-describe --drive 0x80 || reboot"} {
		if err := newRig(nil).run(t, script); !errors.Is(err, env.ErrLocalBoot) {
			t.Errorf("%q: %v", script, err)
		}
	}
}

func TestPlanStopsAtWhatWouldLeaveIt(t *testing.T) {
	for _, command := range []string{"reboot", "poweroff", "shell"} {
		var stop *env.StopError
		if err := newRig(nil).run(t, command+" || chain vmlinuz"); !errors.As(err, &stop) || stop.Command != command {
			t.Errorf("%s: %v", command, err)
		}
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	const clean = "#!ipxe\ngoto on\n:off exit\n:on\nset x 1\n\nkernel vmlinuz x=${x} \\\n y=2\ninitrd a /a\nboot\n"
	wide := "\xff\xfe"
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide += string([]byte{byte(unit), byte(unit >> 8)})
	}
	for name, content := range map[string]string{
		"clean":           clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":             "\ufeff" + clean,
		"UTF-16":          wide,
		"tabs":            strings.ReplaceAll(clean, " ", "\t"),
		"trailing blanks": strings.ReplaceAll(clean, "\n", " \t\n"),
		"indented":        strings.ReplaceAll(clean, "\n", "\n\t"),
		"blank first":     "\n" + clean,
		"no last newline": strings.TrimSpace(clean),
		"capitals":        strings.NewReplacer("ipxe", "iPXE", "kernel", "KERNEL", "boot", "Boot").Replace(clean),
	} {
		r := newRig(nil)
		equal(t, name, r.runFile(t.Context(), t, content), nil)
		equal(t, name, r.cmdline+" "+strings.Join(r.initrds, " "), "x=1 y=2 A>/a,0,0")
	}
}
