package pxelinux

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/script/env"
)

const (
	two      = "label a\nkernel ka\nappend x=a\nlabel b\nkernel kb\nappend x=b\n"
	bootsA   = "ka | x=a"
	bootsB   = "kb | x=b"
	included = "label c\nkernel kc\n"
)

type example struct{ name, config, want string }

// configs pairs each config with what it boots. Beside it lie the files "more",
// which holds included, and "outer", which includes that.
var configs = []example{
	{"DEFAULT", "default b\n" + two, bootsB},
	{"the last DEFAULT", "default b\n" + two + "default a\n", bootsA},
	{"DEFAULT with arguments", "default b quiet\n" + two, bootsB + " quiet"},
	{"DEFAULT as a file", "append ro\ndefault os/linux initrd=i\n", "os/linux i | ro initrd=i"},
	{"no DEFAULT", two, bootsA},
	{"a label in another case", "default B\n" + two, bootsB},
	{"a label in the same case first", "default A\n" + two + "label A\nkernel kA\n", "kA |"},
	{"a label of several words", "default Rocky 9\nlabel Rocky 9\nkernel k\n", "k | 9"},
	{"a label that is the file", "default bzImage\nlabel bzImage\nappend ro\n", "bzImage | ro"},
	{"ONTIMEOUT with no prompt", "default a\nprompt 0\nontimeout b\n" + two, bootsA},
	{"ONTIMEOUT at a prompt", "default a\nprompt 1\ntimeout 20\nontimeout b\n" + two, bootsB},
	{"ONTIMEOUT at a prompt with no TIMEOUT", "default a\nprompt 1\nontimeout b\n" + two, bootsA},
	{"ONTIMEOUT with NOESCAPE", "default a\nprompt 1\nnoescape 1\ntimeout 20\nontimeout b\n" + two, bootsA},
	{"ONTIMEOUT with no DEFAULT", "totaltimeout 20\nontimeout b\n" + two, bootsB},
	{"MENU DEFAULT", "default syslinux/vesamenu.c32\n" + two + "menu default\n", bootsB},
	{"MENU DEFAULT with no menu", "default a\n" + two + "menu default\n", bootsA},
	{"MENU DEFAULT in a submenu", "ui menu.c32\n" + two + "menu default\nmenu begin\n" + included + "menu default\nmenu end\n", bootsB},
	{"DEFAULT in a menu", "ui menu.c32\ndefault b\n" + two, bootsB},
	{"a label that is the menu", "default m\nlabel m\nmenu hide\nkernel menu.c32\n" + two, bootsA},
	{"a menu that ignores APPEND", "append ro\ndefault menu.c32\n" + included, "kc | ro"},
	{"the global APPEND", "append ro\nipappend 2\n" + included, "kc | ro " + bootif},
	{"a label's own APPEND", "append ro\n" + two, bootsA},
	{"APPEND -", "append ro\n" + included + "append -\n", "kc |"},
	{"APPEND in quotes", included + "append \"ro quiet\"\n", "kc | ro quiet"},
	{"quotes inside APPEND", included + "append a=\"1  2\"   b#c\n", "kc | a=\"1  2\" b#c"},
	{"INITRD", included + "initrd a, b\n", "kc a b | initrd=a,b"},
	{"INITRD outside a label", "initrd i\n" + included, "kc |"},
	{"initrd=", included + "append initrd=a,,::b ro\n", "kc a b | initrd=a,,::b ro"},
	{"the first initrd=", included + "append initrd=a INITRD=b initrd+=c\n", "kc a c | initrd=a INITRD=b initrd+=c"},
	{"initrd= over INITRD", included + "initrd a\nappend initrd=b\n", "kc b | initrd=b initrd=a"},
	{"IPAPPEND", included + "ipappend 3\n", "kc | ip=192.0.2.11:192.0.2.1:192.0.2.254:255.255.255.0 " + bootif},
	{"SYSAPPEND", included + "sysappend 0x4034\n",
		"kc | SYSUUID=b8945908-d6a6-41a9-611d-74a6ab80b83d SYSVENDOR=Example_Systems_Inc. MBASSET=7_init=/bin/sh_x_(id)"},
	{"INCLUDE", "default c\ninclude outer\n", "kc |"},
	{"a label that goes on after INCLUDE", "menu include more\nappend ro\n", "kc | ro"},
	{"a missing INCLUDE", "include absent\n" + two, bootsA},
	{"comments and help", "# default b\n" + two + "text help\ndefault b\nendtext\nf1 help.txt\n", bootsA},
	{"LINUX", "label a\nlinux k.c32\n", "k.c32 |"},
	{"linux.c32", "label a\ncom32 linux.c32\nappend k initrd=i\n", "k i | initrd=i"},
	{"ifcpu64.c32", "default cpu\n" + two + "label cpu\nkernel ifcpu64.c32\nappend b -- a\n", bootsB},
	{"CONFIG", "label a\nconfig more\nappend os\n", "os/kc |"},
	{"a menu in another file", "label a\nkernel menu.c32\nappend more\n", "kc |"},
	{"a mistake in another label", two + "label z\ncom32 hdt.c32\nipappend yes\nkernel\ninclude\ninclude http://[\nmenu goto nowhere\n", bootsA},
	{"IPAPPEND with no number", included + "ipappend yes\n", "kc |"},
	{"IPAPPEND with a comment", included + "ipappend 2# BOOTIF\n", "kc | " + bootif},
}

var allConfigs = slices.Concat(configs, menus, moduleConfigs, fallbacks)

func bootConfig(t *testing.T, config string) (string, error) {
	t.Helper()
	return serve(config, "more", included, "outer", "include more").boot(t, start{name: defaultFile})
}

func TestConfigs(t *testing.T) {
	for _, c := range allConfigs {
		if got, err := bootConfig(t, c.config); err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.want)
		}
	}
}

// resave returns a config as an editor or a typist might have left it.
func resave(r *rand.Rand, config string) string {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	out, end := pick("", "\ufeff"), pick("\n", "\r\n", "\r")
	for line := range strings.Lines(config) {
		keyword, rest := cutWord(strings.TrimSuffix(line, "\n"))
		keyword = pick(keyword, strings.ToUpper(keyword), strings.ToUpper(keyword[:1])+keyword[1:])
		out += pick("", "\t", "  ") + keyword + pick(" ", "\t", " \t ") + rest + pick("", " ", "\t") + end + pick("", end)
	}
	return pick(out, strings.TrimRight(out, end), out+"\x1a")
}

func TestHowAConfigIsSavedDoesNotMatter(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, c := range allConfigs {
		for range 20 {
			saved := resave(r, c.config)
			if got, err := bootConfig(t, saved); err != nil || got != c.want {
				t.Fatalf("%q: got %q, %v; want %q", saved, got, err, c.want)
			}
		}
	}
}

func TestLocalBoot(t *testing.T) {
	for _, config := range []string{
		"default a\nlabel a\nlocalboot 0\n",
		"DEFAULT menu\nONTIMEOUT a\nLABEL a\n\tLOCALBOOT -1\n",
		"\n\nlabel a\ncom32 chain.c32\nappend hd0\n",
		"label a\nkernel ::bios/CHAIN.C32\n",
		"default .localboot 0x80\n",
		"localboot 0\n",
	} {
		if got, err := bootConfig(t, config); !errors.Is(err, env.ErrLocalDisk) {
			t.Errorf("%q: got %q, %v", config, got, err)
		}
	}
}

func TestMistakesAndLimits(t *testing.T) {
	const self = "pxelinux.cfg/default"
	for _, c := range []struct{ config, want string }{
		{"", "default: no LABEL or DEFAULT says what to boot"},
		{"<html>\n<h1>Oops</h1>\n", "default: no LABEL or DEFAULT"},
		{"#!ipxe\nlabel a\nkernel k\n", "default: this is an iPXE script"},
		{"default menu.c32\n", "default: no LABEL is in the menu"},
		{"\x7fELF\x00", "line 1: a NUL byte"},
		{"\ndefault absent\nlabel absent2\nlabel local\n", `line 2: there is no LABEL "absent"; the nearest is "absent2"`},
		{"label a\nkernel\n", "line 2: bad file name: it is missing"},
		{"dhcp\nkernel k\ninitrd i\nboot\n", "its first line must be #!ipxe"},
		{"label a\nkernel mboot.c32\nappend xen.gz\n", `line 2: unsupported operation: "mboot.c32" is a program`},
		{"label a\nkernel http://me:secret@head/hdt.c32\n", `head/hdt.c32" is a program`},
		{"label a\npxe \x1b[2J\n", `"\x1b[2J" is a program`},
		{"label a\nkernel http://me:secret@[/k\n", "line 2: bad file name: bad URL"},
		{"label a\nconfig\n", "line 2: bad file name: it is missing"},
		{"default absent\nlabel absent\nmenu disable\n", `line 1: LABEL "absent" is disabled`},
		{"label a\nconfig absent\n", "line 2: " + root + "absent: not found"},
		{"include " + self, "line 1: INCLUDEs are nested more than 32 deep"},
		{strings.Repeat("include absent\n", 300), "line 256: the config is made of more than 256 files"},
		{strings.Repeat("#\n", env.MaxConfig/2-20) + "include " + self, "the config's files hold more than 4"},
		{"label a\nconfig " + self, "more than 32 labels and configs"},
		{"default menu\ntimeout 1\nontimeout menu\nlabel a\n", "more than 32 labels and configs"},
		{"default m\nlabel m\nkernel menu.c32\n" + two, "more than 32 labels and configs"},
		{"default menu " + strings.Repeat("~ ", 9) + strings.Repeat("\n", env.MaxConfig/2), "the config's files hold more than 4"},
		{"label a\ninitrd " + strings.Repeat("i,", env.MaxFiles), "more than 256 images"},
		{"\nappend " + strings.Repeat("x", env.MaxLine), "line 2: the line has 65543 bytes, and the limit is 64"},
		{strings.Repeat("\n", env.MaxConfig+1), "a config may have"},
	} {
		got, err := bootConfig(t, c.config)
		if message := fmt.Sprint(err); !strings.Contains(message, c.want) || strings.Contains(message, "secret") {
			t.Errorf("%.80q: got %q, %v; want %q", c.config, got, err, c.want)
		}
	}
}

func TestLog(t *testing.T) {
	s := serve("say \x1b[2Jhello\ninclude absent\ndefault a\n" + two)
	_, err := s.boot(t, start{})
	want := []string{
		"pxelinux config " + defaultFile,
		`\x1b[2Jhello`,
		defaultFile + " line 2: " + root + "absent: not found; going on without it",
		"pxelinux label a",
	}
	if err != nil || !slices.Equal(s.log, want) {
		t.Errorf("got %q, %v", s.log, err)
	}
}

func TestTheFirstDirectiveLostToAnInvisibleCharacterIsTold(t *testing.T) {
	s := serve("#\u00a0a comment\nmenu title Caf\u00e9\u00a0menu\nAPPEND\u00a0quiet\nINITRD\u00a0i\ndefault a\n" + two)
	_, err := s.boot(t, start{})
	want := "warning: " + defaultFile + ` line 3: "append\u00a0quiet" holds the invisible character U+00A0, so retype it; such lines are passed over`
	if err != nil || len(s.log) != 3 || s.log[1] != want {
		t.Errorf("got %q, %v", s.log, err)
	}
}

func FuzzResolve(f *testing.F) {
	for _, c := range allConfigs {
		f.Add(c.config, "")
	}
	f.Add("include pxelinux.cfg/default", "http://head/")
	f.Fuzz(func(t *testing.T, config, prefix string) {
		s := serve(config, "more", included, "outer", config)
		got, err := s.boot(t, start{name: defaultFile, prefix: prefix})
		if len(s.asked) > 3*(env.MaxFiles+len(searchOrder)+1) {
			t.Errorf("asked for %d files", len(s.asked))
		}
		if err != nil {
			got = err.Error()
		}
		if all := got + strings.Join(s.log, ""); strings.ContainsAny(all, "\n\x00") {
			t.Errorf("%q holds a line end or a NUL", all)
		}
	})
}
