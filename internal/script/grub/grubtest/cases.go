package grubtest

import "slices"

// Cases are the project's own configs.
var Cases = slices.Concat(wordCases, flowCases, menuCases, fileCases, mistakeCases, dialectCases, syslinuxCases)

// reports returns a case whose lines leave their result in $r.
func reports(name, lines, want string) Case {
	return Case{Name: name, Config: lines + "\nlinux /k0 $r\nboot\n", Want: "k0 | BOOT_IMAGE=/k0 " + want}
}

// passes returns a case of the arguments that some words give.
func passes(name, lines, words, want string) Case {
	return Case{Name: name, Config: lines + "\nlinux /k0 " + words + "\nboot\n", Want: "k0 | BOOT_IMAGE=/k0 " + want}
}

// check is a function that notes in $r whether a command succeeds.
const check = `function check { if "$@"; then r="${r}y"; else r="${r}n"; fi; }` + "\n"

var wordCases = []Case{
	{
		Name: "quoting on the way to the kernel",
		Config: `set timeout=0
two="a=1   b=2"
function start { linux "$@"; }
nosuchcommand is passed over
menuentry 'Only' --class os {
  start k1 "ds=nocloud;s=http://192.0.2.1/" x\;y title="rack 7" $two $unset map:\{'k':'v'\} # a note
  initrd i0
}`,
		Want: `k1 i0 | BOOT_IMAGE=k1 ds=nocloud;s=http://192.0.2.1/ x;y "title=rack 7" a=1 b=2 map:{k:v}`,
	},
	passes("quotes and backslashes", "", `'it"s' "it's" a\\b "c\d" 'e\f' "\$x\"\\"`, `it\"s it\'s a\\b c\\d e\\f $x\"\\`),
	passes("empty arguments", "", `a $none b "$none" c '' d`, "a b  c  d"),
	passes("blanks at a value's ends", `v=" 1 2 "`, `a${v}b "a${v}b"`, `a1 2b "a 1 2 b"`),
	reports("blank arguments at the ends of $@", `function f { for a in x${@}y x${*}y; do r="$r $a"; done; }
f "" 1 " "; f " " 1 "" 2 ""; f "" ""`, "x1y x1y x1 2y x1 2y xy xy"),
	passes("a value is not parsed again", `v='"a b" $v \x;'`, `$v`, `\"a b\" $v \\x;`),
	passes("names", "a=1; a_b=2; ab=3", `$a-b $a_b ${a}b $ab $a.b`, "1-b 2 1b 3 1.b"),
	passes("a hash inside a word", "", `a#b "#c" \#d #e`, "a#b #c #d"),
	passes("continued lines", "", "a \\\n  b\\\nc \\\n#dropped \\\n  d \"e\\\nf\"", "a bc d ef"),
	passes("text to translate", "v=1", `$"a $v"`, `"a 1"`),
	passes("stars", "", `/k? "*"`, "/k? *"),
	passes("keywords as arguments", "", "if then fi done function", "if then fi done function"),
	passes("braces at the end", "", "a={b c}", `a= "{b c}"`),
	passes("an assignment takes one word", "v=\"1 2\"\na=$v\nset b=$v\nc=3 4\nset d = 5", "$a $b $c $d", "1 1 3"),
	passes("variables of the node", "", "$net_default_mac $net_default_ip $net_default_server $pxe_default_server $net_pxe_mac "+
		"$net_default_interface $grub_platform $grub_cpu $feature_menuentry_id $root $prefix $config_directory",
		MAC+" "+Address+" "+Server+" "+Server+" "+MAC+" pxe pc i386 y tftp,"+Server+" (tftp,"+Server+")/grub (tftp,"+Server+")/grub"),
	passes("tr", "tr --set=a : - $net_default_mac\nb=xY\ntr -U -s b\ntr --set c -D ABc", "$a $b $c", "00-02-c9-aa-00-11 XY abc"),
	passes("eval", `eval "set a=\$net_${net_default_interface}_ip; b=2"`, "$a $b", Address+" 2"),
}

var flowCases = []Case{
	reports("text tests", check+`check [ a = a ]; check [ a == b ]; check [ a != b ]; check [ a "<" b ]; check [ b "<=" a ]
check [ -n "" ]; check [ -z "" ]; check [ a ]; check [ "" ]; check [ ]; check test a ">" B`, "ynyynnyynyy"),
	reports("tests of unset variables", check+`check [ -n $none ]; check [ -z $none ]; check [ $none = a ]; check [ $none != a ]
check [ !"{$none}" == "unknown" ]`, "yyyyn"),
	reports("number tests", check+`check [ 10 -gt 9 ]; check [ 010 -eq 8 ]; check [ 0x10 -eq 16 ]; check [ -1 -lt 0 ]
check [ 2a -ne 2 ]; check [ k-2 -plt k-11 ]; check [ k-19 -pgt k-110 ]`, "yyyynyn"),
	reports("and, or, not", check+`check [ a -a "" ]; check [ "" -o a ]; check [ a -o a -a "" ]; check [ ( a -o a ) -a "" ]
check [ ! a = b ]; check [ ! ( a ) ]; check ! true; check ! false`, "nyynynny"),
	reports("file tests", check+`check [ -f /k0 ]; check [ -e /k0 ]; check [ -d /images ]; check [ -s /i0 ]; check [ -s /absent ]
check [ -d (tftp)/ ]; check [ -r /absent ]`, "nnnynyy"),
	reports("status", `false; r=$?
nosuchcommand; r=$r,$?
false; a=1; r=$r,$?
configfile /absent; r=$r,$?
set a b; r=$r,$?
if false; then true; fi; r=$r,$?
while false; do true; done; r=$r,$?`, "1,0,0,0,18,0,1"),
	reports("if on many lines", "if false\nthen\n r=a\nelif true; false\nthen r=b\nelif true; then\n\n r=c\nelse\n r=d\nfi", "c"),
	reports("break and continue", `for a in 1 2 3; do for b in x y z; do
  if [ $b = y ]; then continue; fi
  if [ $a$b = 1z ]; then continue 2; fi
  if [ $a = 3 ]; then break 9; fi
  r="$r $a$b"
done; r="$r end$a"; done`, "1x 2x 2z end2"),
	reports("while and until", `while [ "$r" != xxx ]; do r=x$r; done; until [ $r = xxxyy ]; do r=${r}y; done`, "xxxyy"),
	reports("functions", `function f {
  r="$r $#:$1"
  shift
  for a in "$@"; do r="$r,$a"; done
  setparams p "q r"
  for a in $*; do r="$r+$a"; done
  return 3
  r=late
}
f a b "" c; r="$r $? $1"`, "4:a,b,,c+p+q+r 3"),
	reports("recursion", `function f { if [ $# -gt 0 ]; then r=$1$r; shift; f $@; fi; }; f a b c`, "cba"),
	reports("a command comes before a function", `function true { r=f; }; r=c; true`, "c"),
	reports("regexp", check+`check regexp --set=1:a --set 2:b -s c '^(..):(..)' $net_default_mac
d=kept; e=lost
check regexp -s d x y
check regexp -s 2:e '(a)|(b)' a
check regexp -s f '(a|ab)' ab
check regexp '^[\.]\d$' '\d'
check regexp '^[[:digit:]]{2}\w' 12_
check regexp '(' a
r="$r $a $b $c $d $e $f"`, "ynyyyyn 00 02 00 kept ab"),
}

const threeEntries = `
menuentry First { linux /k0 "$chosen"; }
menuentry "Second one" --id two extra { linux /k1 "$chosen" "$@"; initrd /i0 /i1; }
submenu More --id=more {
  menuentry --hotkey=a A { linux /k2 "$chosen"; }
  menuentry "B>C" { linux /images/k3 "$chosen" kept=$kept lost=$lost; }
}
`

func chooses(name, lines, want string) Case {
	return Case{Name: name, Config: lines + threeEntries, Want: want}
}

const (
	first  = "k0 | BOOT_IMAGE=/k0 First"
	second = `k1 i0 i1 | BOOT_IMAGE=/k1 two "Second one" extra`
)

var menuCases = []Case{
	chooses("no default", "set timeout=0", first),
	chooses("default by number", "set timeout=0\nset default=1", second),
	chooses("default by title", "timeout=0\ndefault='Second one'", second),
	chooses("default by id", "timeout=0\ndefault=two", second),
	chooses("an unknown default", "timeout=0\ndefault=local", first),
	chooses("a default past the end", "timeout=0\ndefault=3", first),
	chooses("a submenu's first", "timeout=0\ndefault=more", "k2 | BOOT_IMAGE=/k2 more>A"),
	chooses("a path to an entry", "timeout=0\ndefault='More>B>>C'\nkept=1\nlost=1\nexport kept", "images/k3 | BOOT_IMAGE=/images/k3 more>B>>C kept=1 lost=").
		except("rhel9", "images/k3 | BOOT_IMAGE=/images/k3 more>B>>C kept=1 lost=1"),
	chooses("a hidden menu", "timeout=1\ntimeout_style=hidden", first),
	chooses("no timeout", "default=1", Waits),
	chooses("a negative timeout", "timeout=-1", Waits),
	chooses("an empty timeout", "timeout=", Waits),
	chooses("fallback", "timeout=0\nfallback='1 3'\nmenuentry Absent { linux /absent; initrd /i0; }\nmenuentry Idle { false; }", second),
	chooses("fallback from a submenu", "timeout=0\nfallback=1\nsubmenu S { menuentry Idle { true; } }", first).except("rhel9", Waits),
	chooses("no fallback", "timeout=0\nmenuentry Absent { linux /absent; }", Nothing),
	chooses("entries from a loop", "timeout=0\ndefault=b\nfor v in a b c; do if true; then menuentry $v { linux /k0 $1 $v; }; fi; done", "k0 | BOOT_IMAGE=/k0 b c"),
	chooses("a later initrd replaces an earlier", "timeout=0\nmenuentry E { linux /k1; initrd /i0; initrd /i2 /i1; }", "k1 i2 i1 | BOOT_IMAGE=/k1"),
	chooses("return in an entry", "timeout=0\nmenuentry E {\n return; linux /k1\n linux /k2\n}", "k2 | BOOT_IMAGE=/k2"),
	chooses("exit", "timeout=0\nmenuentry Disk { exit; }", LocalBoot),
	chooses("chainloader", "timeout=0\nmenuentry Disk { set root=(hd0); chainloader +1; }", LocalBoot),
	{Name: "no entry and no boot", Config: "linux /k0\n", Want: Nothing},
}

const onHTTP = "(http," + Server + HTTPPort + ")"

var fileCases = []Case{
	{
		Name:   "a config starts with no status, unless it is sourced",
		Config: "r=first:$?\nexport r\nfalse\nsource /grub/sourced\nfalse\nconfigfile /grub/next",
		More: map[string]string{
			"grub/sourced": "r=$r,sourced:$?",
			"grub/next":    "r=$r,next:$?\nlinux /k0 $r $?\nboot",
		},
		Want:   "k0 | BOOT_IMAGE=/k0 first:,sourced:1,next: 0",
		Except: map[string]string{"rhel9": "k0 | BOOT_IMAGE=/k0 first:,sourced:1,next:1 0"},
	},
	{
		Name: "a config for this node, on another port",
		Config: `role=compute
export role
configfile /grub/absent.cfg
configfile ` + onHTTP + `/grub/${net_default_mac}`,
		More: map[string]string{"grub/" + MAC: `set timeout=0
set default=single
base="` + onHTTP + `"
menuentry "Two stages" --id double { linux $base/k0; }
menuentry "One stage" --id single {
    linux $base/k1?node=1 role=$role id=${net_default_mac} $config_directory
    if [ $? = 0 ]; then
        initrd $base/i0 $base/i1
    else
        reboot
    fi
}`},
		Want: "k1 i0 i1 | BOOT_IMAGE=" + onHTTP + "/k1?node=1 role=compute id=" + MAC + " (tftp," + Server + ")/grub",
	},
	{
		Name:   "root on HTTP",
		Config: "set root=http," + Server + HTTPPort + "\nlinux /k0\ninitrd /i0 (tftp)/i1 (pxe)i2\nboot",
		Want:   "k0 i0 i1 i2 | BOOT_IMAGE=/k0",
	},
	{Name: "a path is not relative to its config", Config: "linux images/k3\nboot", Want: "images/k3 | BOOT_IMAGE=images/k3"},
	{Name: "a device from a variable", Config: "linux ($root)//k0\nboot", Want: "k0 | BOOT_IMAGE=(tftp," + Server + ")//k0"},
	{
		Name:   "source shares, and configfile does not",
		Config: "a=1\nsource $prefix/s\nconfigfile $prefix/c\nf\nlinux /k0 $a $b $c $r\nboot",
		More:   map[string]string{"grub/s": "b=$a$a", "grub/c": "c=3\na=lost\nfunction f { r=kept; }"},
		Want:   "k0 | BOOT_IMAGE=/k0 1 11 kept",
	},
	{
		Name:   "source adds to the menu",
		Config: "timeout=0\ndefault=two\nmenuentry Zero { linux /k0; }\nsource /menu",
		More:   map[string]string{"menu": threeEntries},
		Want:   second,
	},
	{
		Name:   "configfile does not see the timeout",
		Config: "timeout=0\nconfigfile /menu\nlinux /k1\nboot",
		More:   map[string]string{"menu": threeEntries},
		Want:   Waits,
		Except: map[string]string{"rhel9": first},
	},
	{
		Name:   "configfile in an entry",
		Config: "timeout=0\ndefault='Outer>1'\nexport timeout default\nmenuentry Outer { configfile /menu; }",
		More:   map[string]string{"menu": threeEntries},
		Want:   `k1 i0 i1 | BOOT_IMAGE=/k1 Outer>two "Second one" extra`,
	},
	{
		Name:   "load_env",
		Config: "load_env\nload_env -f /other b\nlinux /k0 $a $b $c\nboot",
		More:   map[string]string{"grub/grubenv": "# GRUB Environment Block\na=1\\\\\n####", "other": "# GRUB Environment Block\nb=2\nc=3\n####"},
		Want:   `k0 | BOOT_IMAGE=/k0 1\\ 2`,
	},
	reports("a failed search leaves root alone", "search --file --set=root /absent\nr=$root", "tftp,"+Server),
}

var mistakeCases = []Case{
	reports("a mistake drops its line", "r=a\nr=b; echo x | y; r=c\nfi\nr=$r\"$\"\nr=${r}d", "ad"),
	reports("an empty branch drops its if", "r=a\nif true; then\n r=b\nelse\n # nothing\nfi", "a"),
	{Name: "a mistake in a later entry", Config: "timeout=0" + threeEntries + "menuentry Last {\n linux /k1 url=a?b&c\n initrd /i0\n}\n", Want: first},
	{Name: "an open quote", Config: "echo \"never closed\nlinux /k0\nboot\n", Want: Nothing},
	{Name: "an open if", Config: "if true; then\nlinux /k0\nboot\n", Want: Nothing},
}
