package grubtest

import (
	"archive/tar"
	"bytes"
	"cmp"
	"io"
	"maps"
	"slices"
)

const k0 = "k0 | BOOT_IMAGE=/k0 "

// dialectCases hold each difference between the builds that the lab can start.
var dialectCases = []Case{
	passes("hexadecimal escapes", "h=2f; v='\\x41'", `a\x20b 'c\x20' "d\x2F" \x$h $v \x2 \xg0 \x\20 \\x20`, `ax20b c\\x20 d\\x2F x2f \\x41 x2 xg0 x20 \\x20`).
		except("rhel9", k0+`a\x20b c\x20 d\x2F \x2f \x41 x2 xg0 x20 \x20`),
	reports("counters", "r=9; increment r; increment r; decrement r", "9").except("rhel9", k0+"10"),
	reports("the loader's folder", `if [ -n "$cmdpath" ]; then r=cmdpath; fi; if [ -n "$fw_path" ]; then r=${r}fw_path; fi`, "cmdpath").
		except("rhel9", k0+"fw_path").except("debian13", k0+"fw_path"),
	chooses("a title that starts with a digit", "timeout=0\ndefault='1.5 compute'\nmenuentry Zero { linux /k0 zero; }\nmenuentry One { linux /k0 one; }\n"+
		"menuentry '1.5 compute' { linux /k0 compute; }", k0+"one").except("rhel9", k0+"compute"),
	chooses("an id that is a number", "timeout=0\ndefault=1\nmenuentry Zero --id 1 { linux /k0 zero; }", first).except("rhel9", k0+"zero"),
	chooses("an id that is an earlier title", "timeout=0\ndefault=two\nmenuentry two --id zero { linux /k0 zero; }", k0+"zero").except("rhel9", second),
	chooses("a path that starts with a number", "timeout=0\ndefault='2>A'", "k2 | BOOT_IMAGE=/k2 more>A").except("rhel9", first),
	chooses("an id and then a title with a space", "timeout=0\ndefault='s>B b'\nmenuentry Zero { linux /k0 zero; }\n"+
		"submenu S --id s { menuentry A { linux /k0 a; }; menuentry 'B b' { linux /k0 b; } }", k0+"b").except("rhel9", k0+"zero"),
	chooses("the default in a submenu", "timeout=0\ndefault=1\nmenuentry Zero { true; }\n"+
		"submenu S { menuentry A { linux /k0 a; }; menuentry B { linux /k0 b; } }", k0+"a").except("rhel9", k0+"b"),
	{
		Name: "the default in a configfile", Config: "timeout=0\nexport timeout\ndefault=1\nconfigfile /menu", More: map[string]string{"menu": threeEntries},
		Want: first, Except: map[string]string{"rhel9": second},
	},
	{
		Name: "a countdown uses the timeout up", Config: "timeout=1\ntimeout_style=hidden\nexport timeout\nmenuentry E { configfile /menu; }",
		More: map[string]string{"menu": threeEntries}, Want: Waits,
	},
	chooses("a fallback by id", "timeout=0\nfallback=two\nmenuentry Absent { linux /absent; }", Nothing).except("rhel9", second),
	chooses("a fallback after a success", "timeout=0\nfallback=1\nmenuentry Idle { true; }", first).except("rhel9", Waits),
	chooses("a fallback after an empty line", "timeout=0\nfallback=1\nmenuentry Absent {\n linux /absent\n}", first).except("rhel9.4", Waits),
	chooses("an entry that ends in a failure", "timeout=0\nmenuentry E { linux /k0 e; false; }", k0+"e").except("rhel9", Nothing).except("rhel9.4", k0+"e"),
	chooses("--users with no value", "timeout=0\ndefault=First\nmenuentry First --users $nobody --unrestricted { linux /k0 e; }", first).except("rhel9", k0+"e"),
}

// syslinux returns a case in which an entry leads to a syslinux config.
func syslinux(name, command, config, want string) Case {
	return Case{
		Name: name, Want: want, More: map[string]string{"images/default": config, "images/more": "LABEL more\n LINUX k3\n APPEND included\n"},
		Config: "v=1; export v; timeout=0\nmenuentry Old { " + command + "; }\n",
	}
}

const labels = `
LABEL first
  KERNEL /k0
  APPEND a=$v initrd=/i0
  INITRD /i1,/i2
  TEXT HELP
    kernel absent
  ENDTEXT
label Second
  menu label The ^second
  menu default
  kernel k3
`

var syslinuxCases = []Case{
	syslinux("syslinux with a default", "syslinux_configfile /images/default", "DEFAULT second"+labels, "images/k3 | BOOT_IMAGE=/images/k3"),
	syslinux("syslinux with a menu", "timeout_style=hidden; export timeout_style; syslinux_configfile -p /images/default",
		"DEFAULT menu.c32\nTIMEOUT 1"+labels, "k0 i0 i1 i2 | BOOT_IMAGE=///k0 a=1 initrd=/i0"),
	syslinux("syslinux with no default", "syslinux_configfile -r (tftp) /images/default", labels, "k0 i0 i1 i2 | BOOT_IMAGE=(tftp)//k0 a=1 initrd=/i0"),
	syslinux("syslinux with includes", "syslinux_source /images/default", "INCLUDE more\nDEFAULT more", "images/k3 | BOOT_IMAGE=/images/k3 included"),
	syslinux("syslinux with a missing include", "syslinux_source /images/default", "INCLUDE absent\nINCLUDE more\nDEFAULT more", Nothing),
	syslinux("syslinux with a missing include by HTTP", "syslinux_source "+onHTTP+"/images/default", "INCLUDE absent\nINCLUDE more\nDEFAULT more", "images/k3 | BOOT_IMAGE="+onHTTP+"/images/k3 included"),
	syslinux("syslinux with a working folder", "syslinux_source -c (tftp) /images/default", "DEFAULT a\nLABEL a\nKERNEL k1", "k1 | BOOT_IMAGE=(tftp)/k1"),
	syslinux("syslinux and the disk", "syslinux_configfile /images/default", "DEFAULT a\nLABEL a\nLOCALBOOT 0x80", LocalBoot),
}

// A LoaderCase is a Case that starts from a binary of its own, at LoaderPath.
type LoaderCase struct {
	Case
	Prefix, Early string
	Memdisk       map[string]string
}

// LoaderPath is outside the usual prefix, to tell the two folders apart.
const LoaderPath = "efi/grub.0"

func loader(name, prefix, early string, memdisk map[string]string, want string, served ...string) LoaderCase {
	c := LoaderCase{Case{Name: name, Config: says("shared"), Want: k0 + want, More: map[string]string{}}, prefix, early, memdisk}
	for _, name := range served {
		c.More[name] = says(name)
	}
	return c
}

func says(word string) string { return "root=tftp\nlinux /k0 " + word + " $v\nboot\n" }

func (c LoaderCase) withFWPath(want string) LoaderCase {
	c.Case = c.except("rhel9", k0+want).except("debian13", k0+want)
	return c
}

const byMAC = "grub/grub.cfg-01-00-02-c9-aa-00-11"

// LoaderCases are the ways from a binary to its config.
var LoaderCases = []LoaderCase{
	loader("the order of the folders", "/grub", "", nil, byMAC, byMAC, "efi/grub.cfg").withFWPath("efi/grub.cfg"),
	loader("a network's config", "/grub", "", nil, "grub/grub.cfg-C000", "grub/grub.cfg-C000"),
	loader("no names by (pxe)", "(pxe)/grub", "", nil, "shared", byMAC),
	loader("an early config that turns the names off", "/grub", "set feature_net_search_cfg=n\n", nil, "shared", byMAC),
	loader("an early config that sets variables", "/absent", "# a note\nset prefix=($root)/grub\nv=a;b'$c '\"${root}\"\\&\n", nil, "shared a;b$c tftp,"+Server+"&"),
	loader("an early config has no if", "/grub", "if false; then\nset v=ran\nfi\n", nil, "shared ran"),
	loader("an early config that tries a file", "/grub", "configfile /absent\nv=late\n", nil, "shared late"),
	{Case: Case{Name: "normal never returns", Config: says("shared"), Want: Nothing}, Prefix: "/grub", Early: "normal /absent\n"},
	loader("a config on the memory disk", "/grub", "normal (memdisk)/grub.cfg\n", map[string]string{
		"grub.cfg": "if [ -f (memdisk)/a/b -a -d (memdisk)/a -a ! -e (memdisk)/c ]; then source (memdisk)/a/b; fi\nsource /nodes/$net_default_mac\nsource $prefix/grub.cfg",
		"a/b":      "v=inside",
	}, "nodes/"+MAC+" inside", "nodes/"+MAC, byMAC, "efi/grub.cfg"),
	loader("a prefix on the memory disk", "(memdisk)/boot/grub", "", map[string]string{"boot/grub/grub.cfg": "v=$root\n" + says("inside")},
		"inside memdisk", "efi/grub.cfg").withFWPath("efi/grub.cfg"),
}

// Tar returns a memory disk with the given files.
func Tar(files map[string]string) []byte {
	var disk bytes.Buffer
	w := tar.NewWriter(&disk)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		err := w.WriteHeader(&tar.Header{Name: name, Size: int64(len(files[name])), Format: tar.FormatGNU})
		if _, writeErr := io.WriteString(w, files[name]); err != nil || writeErr != nil {
			panic(cmp.Or(err, writeErr))
		}
	}
	if err := w.Close(); err != nil {
		panic(err)
	}
	return disk.Bytes()
}
