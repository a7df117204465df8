package script_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/internal/script"
	"github.com/ibboot/ibboot/internal/script/env"
)

// These are the names by which a build is told.
const (
	upstream = "cmdpath\x00"
	rhel8    = "grub_qdprintf\x00"
	rhel9    = "grub_qdprintf\x00grub_file_verifiers\x00grub_is_cli_disabled\x00"
)

// header keeps its books as the configs that grub-mkconfig writes do.
const header = `if [ -s $prefix/grubenv ]; then load_env; fi
set default="$saved_entry"
if [ "$next_entry" ]; then default="$next_entry"; next_entry=; save_env next_entry; fi
function savedefault { saved_entry="$chosen"; save_env saved_entry; }
set timeout=5
set root=hd0,gpt2
search --no-floppy --fs-uuid --set=root --hint-bios=hd0,gpt2 --hint-future=x B007
`

const debianConfig = header + `function recordfail { recordfail=1; save_env recordfail; }
function initrdfail { if [ -n "$partuuid" ]; then initrdfail=1; save_env initrdfail; fi; }
menuentry Debian --id simple { recordfail; insmod ext2; linux /new ro; initrd /ucode /initrd; initrdfail; }
submenu Advanced --id advanced {
	menuentry Old --id old { linux /old ro; }
}
fwsetup --is-supported
if [ $? = 0 ]; then menuentry Setup { fwsetup; }; fi
if [ -f $config_directory/custom.cfg ]; then source $config_directory/custom.cfg; fi
`

const debianBoots = "sda2/new sda2/ucode sda2/initrd | BOOT_IMAGE=/new ro"

func envBlock(lines ...string) string {
	block := "# GRUB Environment Block\n" + strings.Join(append(lines, ""), "\n")
	return block + strings.Repeat("#", 1024-len(block))
}

func debian() *machine {
	m := newMachine()
	m.start.Path = `\EFI\debian\shimx64.efi`
	m.esp.files = files{
		"EFI/debian/shimx64.efi": string(sample.Shim()), "EFI/debian/grubx64.efi": string(sample.GRUBWith(upstream, "/EFI/debian", "", nil)),
		"EFI/debian/grub.cfg": "search.fs_uuid b007 root hd0,gpt2\nset prefix=($root)'/grub'\nconfigfile $prefix/grub.cfg\n",
	}
	m.boot.files = files{"grub/grub.cfg": debianConfig, "grub/grubenv": envBlock(), "new": kernel, "old": kernel, "ucode": "u", "initrd": "i"}
	return m
}

func saved(lines ...string) func(*machine) {
	return func(m *machine) { m.boot.files["grub/grubenv"] = envBlock(lines...) }
}

// custom makes the default an entry with these commands.
func custom(commands string) func(*machine) {
	return func(m *machine) {
		m.boot.files["grub/custom.cfg"] = "default=c\nmenuentry C --id c {\n" + commands + "\n}\n"
	}
}

func both(changes ...func(*machine)) func(*machine) {
	return func(m *machine) {
		for _, change := range changes {
			change(m)
		}
	}
}

func secondDisk(m *machine) { addVolume(m.addDisk(), "ext4", "da7a").files["old"] = kernel }

func withLVM(m *machine) { addVolume(m.disks[0], "LVM2_member", "pv").closed = errors.New("it is LVM") }

func removable(m *machine) {
	m.start.Path = ""
	m.esp.files["EFI/BOOT/BOOTX64.EFI"], m.esp.files["EFI/BOOT/fbx64.efi"] = string(sample.Shim()), "fallback"
	m.esp.files["EFI/debian/BOOTX64.CSV"] = wide("\ufeffshimx64.efi,debian,,The entry for Debian\r\n")
}

func TestGRUBOnADisk(t *testing.T) {
	const old = "sda2/old | BOOT_IMAGE=/old"
	runCases(t, debian, map[string]diskCase{
		"as installed":    {both(), debianBoots},
		"with no shim":    {func(m *machine) { m.start.Path = "/efi/DEBIAN/grubx64.efi" }, debianBoots},
		"under BIOS":      {func(m *machine) { m.useBIOS(upstream, "(,gpt2)/grub", "") }, debianBoots},
		"an early search": {func(m *machine) { m.useBIOS(upstream, "/grub", "search.fs_uuid b007 root\nset prefix=($root)/grub\n") }, debianBoots},
		"BIOS's disk is hd0": {func(m *machine) {
			secondDisk(m)
			slices.Reverse(m.disks)
			m.useBIOS(upstream, "(hd0,2)/grub", "")
		}, debianBoots},
		"shim's fallback":       {removable, debianBoots},
		"options from firmware": {func(m *machine) { m.start.Options = []byte("\x4e\xac\x08\x81\x11") }, debianBoots},
		"no such program":       {func(m *machine) { m.start.Path = "/EFI/gone.efi" }, "no loader"},
		"no boot code":          {func(m *machine) { m.start.Volume = nil }, "no loader"},
		"a saved entry":         {saved("saved_entry=advanced>old"), old + " ro"},
		"after a failed boot":   {saved("recordfail=1", "next_entry="), debianBoots},
		"a block of zeros":      {func(m *machine) { m.boot.files["grub/grubenv"] = strings.Repeat("\x00", 1024) }, debianBoots},
		"a block that is cut":   {func(m *machine) { m.boot.files["grub/grubenv"] = "# GRUB Environment Block\nsaved_entry=1" }, debianBoots},
		"CRLF":                  {func(m *machine) { m.boot.files["grub/grub.cfg"] = strings.ReplaceAll(debianConfig, "\n", "\r\n") }, debianBoots},
		"saving what is saved":  {both(saved("saved_entry=c"), custom("savedefault; linux /old")), old},
		"a choice at the menu":  {func(m *machine) { m.press("2\r\r") }, old + " ro"},
		"a root on LVM":         {both(withLVM, secondDisk), debianBoots},
		"a picture on LVM":      {both(withLVM, custom("root=lvmid/x; search -u --set=root 1234; search -u --set=root b007; linux /old")), old},
		"a search by label":     {both(secondDisk, func(m *machine) { m.disks[1].Volumes[0].Label = "D" }, custom("search -l D -s; linux /old")), "sdb1/old | BOOT_IMAGE=/old"},
		"a search by file":      {custom("unset root; search --file --set /old; linux ($root)/old"), "sda2/old | BOOT_IMAGE=(hd0,gpt2)/old"},
		"a search in vain":      {custom("if ! search.file /absent root; then linux /old; fi"), old},
		"probe":                 {custom("probe -u --set=id $root; linux /old $id"), old + " b007"},
		"tests of files": {
			custom(`if [ -f /old -a -d /grub -a -s /old -a -e (hd0,1)/EFI -a ! -f /grub -a ! -e /old/x -a ! -e (hd0,9)/ ]; then linux /old; fi`), old,
		},
		"a missing kernel has a fallback": {custom("fallback=0; linux /absent"), debianBoots},
		"the firmware's setup takes a number": {func(m *machine) {
			m.variables["OsIndicationsSupported"] = "\x01\x00\x00\x00\x00\x00\x00\x00"
			m.boot.files["grub/custom.cfg"] = "default=3\nmenuentry C { linux /old; }\n"
		}, old},
	})
}

func TestWhatGRUBLeavesToTheFirmware(t *testing.T) {
	dirty := errors.New("its file system is dirty")
	runCases(t, debian, map[string]diskCase{
		"a one-time entry":     {saved("next_entry=1"), "firmware: line 3: save_env: GRUB would write to the disk, for a one-time entry"},
		"a new default":        {custom("savedefault; linux /old"), "firmware: the next boot's default"},
		"a try with no initrd": {saved("partuuid=x"), "firmware: first tried with no initrd"},
		"a site's variable":    {custom("tries=1; save_env tries; linux /old"), `firmware: a later boot ("tries")`},
		"a dirty /boot":        {func(m *machine) { m.boot.closed = dirty }, "firmware: sda2: its file system is dirty"},
		"a dirty ESP":          {func(m *machine) { m.esp.closed = dirty }, "firmware: sda1: its file system is dirty"},
		"a clone":              {func(m *machine) { addVolume(m.addDisk(), "xfs", "b007") }, `firmware: both sda2 and sdb1 have the uuid "b007"`},
		"a file on two":        {both(secondDisk, custom("search -f /old -s; linux /old")), "firmware: both sda2 and sdb1 have the file"},
		"a file on a dirty one": {
			both(func(m *machine) { addVolume(m.addDisk(), "xfs", "").closed = dirty }, custom("search -f /old -s; linux /old")), "firmware: sdb1: its file system is dirty",
		},
		"/boot in LVM":         {both(withLVM, func(m *machine) { m.boot.UUID = "" }), "firmware: sda3 is LVM2_member"},
		"a prefix on LVM":      {func(m *machine) { m.useBIOS(upstream, "(lvmid/a/b)/grub", "") }, `firmware: on the device "lvmid/a/b"`},
		"a prefix on RAID":     {func(m *machine) { m.useBIOS(upstream, "(mduuid/a)/grub", "") }, `firmware: on the device "mduuid/a"`},
		"LUKS":                 {func(m *machine) { m.useBIOS(upstream, "/grub", "cryptomount -u 1\n") }, "firmware: cryptomount: only GRUB"},
		"a disk by its number": {both(secondDisk, custom("linux (hd0,gpt2)/old")), `firmware: which of the 2 disks is "hd0"`},
		"another system":       {custom("chainloader (hd0,1)/EFI/debian/shimx64.efi"), "firmware: chainloader: only GRUB"},
		"Xen":                  {custom("multiboot2 /old"), "firmware: only Linux"},
		"no kernel":            {custom("fallback=0; linux /ucode"), "firmware: disk://sda2/ucode is text"},
		"a missing initrd":     {custom("linux /old; initrd /absent"), "firmware: disk://sda2/absent: not found"},
		"a refused kernel":     {func(m *machine) { m.refuse = errors.New("refused") }, "firmware: refused"},
		"the network":          {custom("fallback=0; linux (tftp)/old"), `firmware: on the device "tftp"`},
		"an unknown command":   {custom("badram 1,2; linux /old"), `firmware: there is no command "badram"`},
		"a device tree":        {custom("linux /old; devicetree /dtb"), "firmware: devicetree: only GRUB"},
		"the times of files":   {custom("if [ /old -nt /new ]; then true; fi; linux /old"), "firmware: times of files"},
		"a password":           {func(m *machine) { m.boot.files["grub/custom.cfg"] = "superusers=root" }, "firmware: password"},
		"another vendor's BLS": {custom("blscfg"), "firmware: only that of RHEL 8 and later"},
		"an image with keys":   {func(m *machine) { m.Locked = true }, "firmware: this image has keys"},
		"a cut config":         {func(m *machine) { m.boot.files["grub/grub.cfg"] = debianConfig[:len(header)+30] }, "firmware: sda2/grub/grub.cfg line 8: syntax error"},
		"a config of zeros":    {func(m *machine) { m.boot.files["grub/custom.cfg"] = "\x00\x00" }, "firmware: custom.cfg holds a NUL"},
		"a huge config":        {func(m *machine) { m.boot.files["grub/grub.cfg"] = strings.Repeat("#", env.MaxConfig+1) }, "firmware: a config may have"},
		"no config":            {func(m *machine) { delete(m.boot.files, "grub/grub.cfg") }, "firmware: disk://sda2/grub/grub.cfg: not found"},
		"a cut core image": {func(m *machine) {
			m.start.Volume, m.start.Disk.Content = nil, bytes.NewReader(sample.BootDisk(upstream, "", "")[:1024])
		}, "firmware: GRUB's core image is damaged"},
		"an unknown GRUB": {func(m *machine) { m.useBIOS("", "(,gpt2)/grub", "") }, "firmware: nothing in it tells its vendor"},
		"another program": {func(m *machine) {
			m.esp.files["EFI/debian/shimx64.efi"] = string(sample.EFI(sample.AMD64, ".text", ""))
		}, "firmware: is a UEFI program"},
		"a request to shim": {func(m *machine) { m.variables["MokNew"] = "key" }, "firmware: key manager"},
		"two fallbacks":     {both(removable, func(m *machine) { m.esp.files["EFI/rocky/boot.csv"] = wide("shimx64.efi,Rocky,,") }), "firmware: has 2 systems"},
		"a cut fallback":    {both(removable, func(m *machine) { m.esp.files["EFI/debian/BOOTX64.CSV"] = wide("shimx") }), "firmware: has 0 systems"},
	})
}

func TestAHealthyDiskGivesNoWarning(t *testing.T) {
	for _, m := range []*machine{debian(), rocky(), systemdBoot()} {
		if m.run(t); m.warned {
			t.Error(&m.log)
		}
	}
}

func TestTheChoiceNamesTheEntry(t *testing.T) {
	m := debian()
	saved("saved_entry=1>0")(m)
	m.run(t)
	if want := (script.Choice{Loader: "GRUB (upstream)", Title: "Old", Config: "disk://sda2/grub/grub.cfg"}); m.choice != want {
		t.Errorf("got %+v", m.choice)
	}
}

const rockyConfig = header + `if [ -n "$boot_counter" -a "$boot_success" = 0 ]; then decrement boot_counter; save_env boot_counter; fi
set tuned_params="skew=1"
if [ -z "$kernelopts" ]; then kernelopts="root=fallback ro "; fi
blscfg
boot_success=0; boot_indeterminate=0
save_env boot_success boot_indeterminate
`

func rocky() *machine {
	m := debian()
	m.esp.files["EFI/debian/grubx64.efi"] = string(sample.GRUBWith(rhel9, "/EFI/elsewhere", "", nil))
	m.esp.files["EFI/debian/grub.cfg"] = "search --no-floppy --root-dev-only --fs-uuid --set=dev b007\nprefix=($dev)/grub\nconfigfile $prefix/grub.cfg\n"
	m.boot.files["grub/grub.cfg"] = rockyConfig
	blsEntry("id-5.14.0-70.el9", "title Old\nversion 5.14.0-70.el9\nlinux /old\noptions root=a\n")(m)
	blsEntry("id-5.14.0-427.el9", "title New\nversion 5.14.0-427.el9\nlinux /new\ninitrd /initrd $tuned_initrd\noptions $kernelopts $tuned_params\n"+
		"grub_users $grub_users\ngrub_arg --unrestricted\n")(m)
	blsEntry("id-0-rescue", "title Rescue\nversion 0-rescue-id\nlinux /old\noptions rescue\n")(m)
	return m
}

func blsEntry(id, content string) func(*machine) {
	return func(m *machine) { m.boot.files["loader/entries/"+id+".conf"] = content }
}

// The rules for RHEL 9 were compared with its GRUB. Those for RHEL 8 are from its source.
func TestBLS(t *testing.T) {
	const (
		newest = "sda2/new sda2/initrd | BOOT_IMAGE=(hd0,gpt2)/new root=fallback ro skew=1"
		old    = "sda2/old | BOOT_IMAGE=(hd0,gpt2)/old"
	)
	top := func(content string) func(*machine) { return blsEntry("id-9-1", content) }
	asRHEL8 := func(m *machine) { m.useBIOS(rhel8, "(,gpt2)/grub", "") }
	runCases(t, rocky, map[string]diskCase{
		"the newest":        {both(), newest},
		"after a good boot": {saved("boot_success=1", "boot_indeterminate=2"), newest},
		"by its id":         {saved("saved_entry=id-5.14.0-70.el9"), old + " root=a"},
		"by its title":      {saved("saved_entry=Rescue"), old + " rescue"},
		"by its number":     {saved("saved_entry=2"), old + " rescue"},
		"a removed kernel":  {saved("saved_entry=id-4.18"), newest},
		"a password":        {saved("superusers=root"), newest},
		"variables": {
			saved("kernelopts=root=b", "tuned_initrd=/old", "early_initrd=ucode"), "sda2/new sda2/ucode sda2/initrd sda2/old | BOOT_IMAGE=(hd0,gpt2)/new root=b skew=1",
		},
		"no options":              {both(saved("default_kernelopts=root=c"), top("linux /old\noptions $unset\n")), old + " root=c"},
		"only the first options":  {top("linux /old\noptions a=1\noptions b=2\n"), old + " a=1"},
		"an empty line ends it":   {top("linux /old\n\noptions a=1\n"), old},
		"CRLF, tabs and comments": {top("# a comment\r\nlinux\t/old\r\noptions   a=1\r\n"), old + " a=1"},
		"a last letter is lost":   {top("linux /old\noptions $tuned_params s\n"), old + " skew=1"},
		"GRUB's words":            {top(`linux /old` + "\n" + `options a="b c" d=\$e f\;g`), old + ` "a=b c" d=$e f;g`},
		"no linux line":           {top("title Empty\n"), newest},
		"a + is newer":            {blsEntry("id-5.14.0+debug-1", "linux /old"), old},
		"a name with one dash":    {blsEntry("id-6.1", "linux /old"), old},
		"a ~ is older":            {blsEntry("id-5.14.0~rc1-999", "linux /old"), newest},
		"the name's start counts": {blsEntry("other-1-1", "version 1\nlinux /old"), old},
		"RHEL 8 goes by version":  {both(asRHEL8, blsEntry("other-1-1", "version 1\nlinux /old")), newest},
		"but only if all have it": {both(asRHEL8, blsEntry("other-1-1", "linux /old")), old},
		"a folder of their own":   {both(saved("blsdir=/e"), func(m *machine) { m.boot.files["e/a.conf"] = "linux /old" }), old},
		"/boot is on the root":    {both(saved("blsdir=/e"), func(m *machine) { m.boot.files["boot/loader/entries/a.conf"] = "linux /old" }), old},

		"no entries":        {saved("blsdir=/absent"), `firmware: "/absent" has no entry with a linux line`},
		"counting":          {saved("boot_counter=2", "boot_success=0"), "firmware: boot counting"},
		"about to count":    {saved("boot_counter=2", "boot_success=1"), "firmware: boot counting"},
		"saving the choice": {saved("save_default=true"), "firmware: the next boot's default"},
		"equal versions":    {blsEntry("id-5.14.0-070.el9", "linux /old"), "firmware: for the same version"},
		"a user":            {saved("superusers=root", "grub_users=root"), "firmware: password"},
		"a UEFI program":    {top("efi /a.efi"), "firmware: starts a UEFI program"},
		"an indented line":  {top("linux /old\n options a"), "firmware: id-9-1.conf line 2: it starts with a blank"},
		"zeros":             {top("linux /old\n\x00\x00"), "firmware: id-9-1.conf line 2: it holds a NUL"},
		"a cut quote":       {top("linux /old\noptions a=\"b"), "firmware: id-9-1.conf line 1: syntax error"},
	})
}
