package script_test

import (
	"testing"
	"testing/fstest"

	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
)

func systemdBoot() *machine {
	m := newMachine()
	m.esp.files = files{
		"EFI/BOOT/BOOTX64.EFI": string(sample.SystemdBoot()), "loader/loader.conf": "timeout 3\n", "k/new": kernel, "k/old": kernel, "k/u": "u", "k/i": "i",
		"loader/entries/id-6.1.0-9.conf":  "title Debian\nsort-key debian\nversion 6.1.0-9\nlinux /k/old\noptions root=a\n",
		"loader/entries/id-6.1.0-21.conf": "title Debian\nsort-key debian\nversion 6.1.0-21\nlinux /k/new\ninitrd /k/u\ninitrd /k/i\noptions root=a\noptions ro\n",
	}
	return m
}

func onESP(name, content string) func(*machine) {
	return func(m *machine) { m.esp.files[name] = content }
}

func variable(name, value string) func(*machine) {
	return func(m *machine) { m.variables[name] = wide(value + "\x00") }
}

func image(release, cmdline string) string {
	return string(sample.Unified(".osrel", release, ".cmdline", cmdline, ".linux", kernel))
}

func TestSystemdBoot(t *testing.T) {
	const (
		newest = `sda1/k/new sda1/k/u sda1/k/i | initrd=\k\u initrd=\k\i root=a ro`
		old    = "sda1/k/old | root=a"
		first  = "sort-key a\nlinux /k/old\noptions root=a\n"
	)
	conf := func(content string) func(*machine) { return onESP("loader/loader.conf", content) }
	entry := func(name, content string) func(*machine) { return onESP("loader/entries/"+name, content) }
	extended := func(format string) func(*machine) {
		return func(m *machine) {
			m.boot.Type, m.boot.Format = "bc13c2ff-59e6-4262-a352-b275fd6f7172", format
			m.boot.files = files{"loader/entries/a.conf": first, "k/old": kernel}
		}
	}
	unified := onESP("EFI/Linux/a.efi", image("ID=arch\nPRETTY_NAME=\"Arch\"", "root=u"))
	runCases(t, systemdBoot, map[string]diskCase{
		"the newest":               {both(), newest},
		"a pattern":                {conf("default ID-*-9.conf"), old},
		"a pattern for nothing":    {conf("default id-6.1.0-9"), newest},
		"a variable comes first":   {both(conf("default *21*"), variable("LoaderEntryDefault", "id-6.1.0-9.conf")), old},
		"the saved entry":          {both(conf("default @saved"), variable("LoaderEntryLastBooted", "id-6.1.0-9.conf")), old},
		"the menu":                 {func(m *machine) { m.press("2\r") }, old},
		"no menu":                  {both(conf("timeout 0"), func(m *machine) { m.press("2\r") }), newest},
		"as Windows saves it":      {entry("A.CONF", "\r\n  sort-key\ta \r\n\r\nlinux \"\\k\\old\"\r\n#x\r\noptions root=a"), old},
		"no sort key is last":      {entry("z.conf", "linux /k/old"), newest},
		"another architecture":     {entry("a.conf", first+"architecture aa64"), newest},
		"a missing kernel":         {entry("a.conf", first+"linux /absent"), newest},
		"no tries are left":        {entry("a+0-3.conf", first), newest},
		"the extended partition":   {extended("vfat"), "sda2/k/old | root=a"},
		"a unified image":          {unified, "sda1/EFI/Linux/a.efi | "},
		"an image by the firmware": {both(unified, func(m *machine) { m.start.Path, m.start.Options = `\EFI\Linux\a.efi`, []byte(wide("root=f")) }), "sda1/EFI/Linux/a.efi | root=f"},
		"an image by shim": {both(unified, onESP("EFI/x/shim.efi", string(sample.Shim())), func(m *machine) {
			m.start.Path, m.start.Options = `\EFI\x\shim.efi`, []byte(wide(`\EFI\Linux\a.efi `))
		}), "sda1/EFI/Linux/a.efi | "},

		"a one-time entry":        {variable("LoaderEntryOneShot", "id-6.1.0-9.conf"), "firmware: LoaderEntryOneShot, which is for one boot only"},
		"boot counting":           {entry("a+3-1.conf", first), "firmware: a+3-1.conf, for boot counting"},
		"a counted default":       {both(entry("z+3.conf", "linux /k/old"), conf("default z.conf")), "firmware: under boot counting"},
		"nothing is saved yet":    {conf("default @saved"), "firmware: would save this entry"},
		"Windows":                 {conf("default auto-windows"), "firmware: no entry for Linux"},
		"a menu that waits":       {conf("timeout menu-force"), "firmware: waits for a key"},
		"equal versions":          {both(entry("a1.conf", first), entry("a01.conf", first)), "firmware: for the same version"},
		"a partition of ext4":     {extended("ext4"), "firmware: sda2, the extended boot partition, is not FAT"},
		"a root that is found":    {entry("a.conf", "sort-key a\nlinux /k/old\noptions ro"), "firmware: has no root="},
		"an image with no root":   {onESP("EFI/Linux/a.efi", image("ID=arch", "root=gpt-auto")), "firmware: has no root="},
		"an add-on":               {both(unified, onESP("EFI/Linux/a.efi.extra.d/x.addon.efi", "x")), "firmware: only the image's stub can add"},
		"a device tree":           {entry("a.conf", first+"devicetree /d"), "firmware: has the line devicetree"},
		"another program":         {entry("a.conf", "sort-key a\nefi /k/u"), "firmware: sda1/k/u is text"},
		"a missing initrd":        {entry("a.conf", first+"initrd /k/absent"), "firmware: sda1/k/absent: not found"},
		"a garbled entry":         {entry("a.conf", "\x00\x00"), "firmware: a.conf holds a NUL"},
		"a loader.conf in UTF-16": {conf(wide("timeout 3")), "firmware: loader.conf holds a NUL"},
		"a cut image":             {onESP("EFI/Linux/a.efi", image("ID=arch", "root=u")[:sample.Size+1100]), "firmware: image is damaged"},
		"arguments from SMBIOS": {func(m *machine) {
			m.Node.Sys = fstest.MapFS{"firmware/dmi/tables/DMI": {Data: []byte("io.systemd.boot.kernel-cmdline-extra=x")}}
		}, "firmware: SMBIOS"},
	})
}
