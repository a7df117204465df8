package ibboot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/linux/disk"
	"github.com/ibboot/ibboot/internal/linux/efi"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/lab/fixture"
)

// A diskNode is a UEFI machine whose disks are folders in memory.
type diskNode struct {
	cfg     Config
	builtIn image.Config
	disks   []*disk.Disk
	files   map[*disk.Volume]fstest.MapFS
	doubt   error
	order   *efi.Order // nil if it cannot be read

	bios, tpm, secureBoot, shim, noDrivers bool
	refusal                                error // of the kernel

	looks int
}

func (n *diskNode) HasDrivers() bool { return !n.noDrivers }
func (*diskNode) Close() error       { return nil }

func (n *diskNode) Disks(context.Context) ([]*disk.Disk, error) {
	n.looks++
	return n.disks, n.doubt
}

func (n *diskNode) Open(_ context.Context, _ *disk.Disk, v *disk.Volume) (fs.FS, error) {
	return n.files[v], v.Unusable
}

var defaultProgram = "EFI/BOOT/BOOT" + map[string]string{"amd64": "X64", "arm64": "AA64"}[runtime.GOARCH] + ".EFI"

// add gives the node a disk with an ESP and a /boot. Unless it is blank, those hold GRUB and a kernel.
func (n *diskNode) add(name string, blank bool) *diskNode {
	slot := byte(len(n.disks))
	d := &disk.Disk{
		Name: name, Table: "gpt", Content: io.NewSectionReader(strings.NewReader(strings.Repeat("\x00", 512)), 0, 512),
		Place: disk.Place{Controller: fmt.Sprintf("0000:00:%02x.0", slot), Route: []byte{slot << 3}},
	}
	for i, format := range []string{"vfat", "ext4"} {
		id := fmt.Sprint(name, i+1)
		d.Volumes = append(d.Volumes, &disk.Volume{Name: id, Partition: disk.Partition{Number: i + 1, PartUUID: id}, Format: disk.Format{Type: format, UUID: id}})
		n.files[d.Volumes[i]] = fstest.MapFS{}
	}
	if n.disks = append(n.disks, d); !blank {
		n.write(name+"1", defaultProgram, string(sample.GRUBWith("cmdpath\x00", "/EFI/BOOT", "", nil)))
		n.write(name+"1", "EFI/BOOT/grub.cfg", "search --fs-uuid --set=root "+name+"2\nconfigfile /grub.cfg\n")
		n.write(name+"2", "vmlinuz", string(sample.Native()))
		n.write(name+"2", "initrd", "070701")
		n.boots(name, "root=/dev/"+name+"3")
	}
	return n
}

func (n *diskNode) volume(name string) *disk.Volume {
	for v := range n.files {
		if v.Name == name {
			return v
		}
	}
	return nil
}

func (n *diskNode) write(volume, path, content string) {
	n.files[n.volume(volume)][path] = &fstest.MapFile{Data: []byte(content)}
}

func (n *diskNode) boots(name, args string) {
	n.write(name+"2", "grub.cfg", "set timeout=0\nmenuentry Linux {\n linux /vmlinuz "+args+"\n initrd /initrd\n}\n")
}

// newDiskNode has a system on sda, and the boot entry 1 for that.
func newDiskNode() *diskNode {
	n := &diskNode{files: map[*disk.Volume]fstest.MapFS{}, order: &efi.Order{Later: []efi.Entry{{Number: 1, Partition: "sda1"}}}}
	return n.add("sda", false)
}

func entryAt(number uint16, slot byte) efi.Entry {
	return efi.Entry{Number: number, Place: disk.Place{Route: []byte{slot << 3}}}
}

func (n *diskNode) settings(t *testing.T) *settings {
	s, err := newSettings(n.cfg, n.builtIn)
	fixture.Check(t, err)
	option, err := disk.ParseOption(n.cfg.Disk)
	fixture.Check(t, err)
	s.kexec.SecureBoot = func() bool { return n.secureBoot }
	s.disks = &localDisks{diskMachine: n, Option: option, uefi: !n.bios, hasTPM: func() bool { return n.tpm }, order: func() (efi.Order, error) {
		if n.order == nil {
			return efi.Order{}, fs.ErrNotExist
		}
		return *n.order, nil
	}}
	s.disks.variable = func(name, _ string) ([]byte, error) {
		if n.shim && name == "MokListRT" {
			return nil, nil
		}
		return nil, fs.ErrNotExist
	}
	return s
}

// run returns where the boot led, and the code that the port is left with.
func (n *diskNode) run(t *testing.T) string {
	s := n.settings(t)
	b := diskBoot{
		cfg: s, status: s.log.Status("mlx5_0/1"),
		handOver: appendArgs("handed-over"), load: func(context.Context, payload.Entry) error { return n.refusal },
	}
	r, err := b.run(t.Context())
	fixture.Check(t, err)
	code, _ := b.status.Holdup()
	if r.Action == Boot {
		return fmt.Sprintf("%s %s", r.Kernel.URL, r.Cmdline)
	}
	return fmt.Sprintf("%s: %s", cmp.Or(r.Disk.BootEntry, code, "stays"), r.Disk.Firmware)
}

type diskCase struct {
	change func(*diskNode)
	want   string // with ... for any text
}

func runDiskCases(t *testing.T, cases map[string]diskCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			n := newDiskNode()
			c.change(n)
			got := n.run(t)
			rest, fits := got, true
			for i, part := range strings.Split(c.want, "...") {
				before, after, found := strings.Cut(rest, part)
				rest, fits = after, fits && found && (i > 0 || before == "")
			}
			if !fits || rest != "" && !strings.HasSuffix(c.want, "...") {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

const startsSDA, startsSDB = "disk://sda2/vmlinuz ... root=/dev/sda3", "disk://sdb2/vmlinuz ... root=/dev/sdb3"

func TestWhichDiskStarts(t *testing.T) {
	later := func(n *diskNode, entries ...efi.Entry) { n.order.Later = entries }
	unseen := errors.New("a controller is slow")
	runDiskCases(t, map[string]diskCase{
		"the entry's partition": {func(n *diskNode) { n.add("sdb", false) }, startsSDA},
		"the entry's place":     {func(n *diskNode) { later(n.add("sdb", false), entryAt(2, 1), entryAt(1, 0)) }, startsSDB},
		"past a blank disk":     {func(n *diskNode) { later(n.add("sdb", true), entryAt(2, 1), entryAt(1, 0)) }, startsSDA},
		"past a missing file": {func(n *diskNode) {
			later(n.add("sdb", false), efi.Entry{Partition: "sda1", File: `\EFI\old\shim.efi`}, entryAt(2, 1))
		}, startsSDB},
		"an entry, whatever else is unseen": {func(n *diskNode) { n.doubt = unseen }, startsSDA},
		"a search that an unseen disk might answer": {func(n *diskNode) {
			n.doubt = unseen
			n.write("sda1", "EFI/BOOT/grub.cfg", "set root=hd0,gpt2\nsearch --fs-uuid --set=root other\nconfigfile /grub.cfg\n")
		}, "Boot0001: sda: ...an unseen disk...a controller is slow"},
		"an entry for a CD": {func(n *diskNode) { later(n, entryAt(7, 9), entryAt(1, 0)) },
			"Boot0007: the boot entry Boot0007 () is for no disk that ibboot can see"},
		"an entry for a USB disk": {func(n *diskNode) { later(n, efi.Entry{Number: 7, Partition: "usb"}) }, "Boot0007: the boot entry ..."},
		"a stale entry":           {func(n *diskNode) { later(n, efi.Entry{Partition: "gone"}, entryAt(1, 0)) }, "disk-refused: the boot entry ..."},
		"an entry for an unknown format": {func(n *diskNode) {
			later(n.add("sdb", false), n.order.Later[0], entryAt(2, 1))
			n.volume("sda1").Format = disk.Format{Unusable: errors.New("unreadable")}
		}, "Boot0001: sda: ...unreadable..."},
		"an ESP in a mirror": {func(n *diskNode) {
			later(n.add("sdb", false), entryAt(1, 0), entryAt(2, 1))
			n.volume("sda1").Format = disk.Format{Type: disk.RAID, UUID: "ABCD-1234", Unusable: errors.New("a RAID")}
		}, "Boot0001: sda: ...a RAID..."},
		"no system, and a slow disk": {func(n *diskNode) { n.bios, n.doubt = true, unseen }, "stays: a disk that cannot be seen ..."},
		"an entry for a disk and its clone": {func(n *diskNode) { n.add("sdb", false).volume("sdb1").PartUUID = "sda1" },
			"Boot0001: the boot entry Boot0001 () fits more than one disk: sda at 0000:00:00.0, sdb at 0000:00:01.0"},
		"after a one-time boot from the network": {func(n *diskNode) { n.add("sdb", false).order = &efi.Order{Earlier: n.order.Later} }, startsSDA},
		"a system that is in no entry":           {func(n *diskNode) { later(n) }, "stays: no disk has a system"},
		"never ibboot's own entry":               {func(n *diskNode) { n.order = &efi.Order{Current: &n.order.Later[0]} }, "stays: no disk has a system"},
		"but a running system's": {func(n *diskNode) {
			n.cfg.DryRun, n.order = true, &efi.Order{Current: &n.order.Later[0]}
		}, startsSDA},

		"the only system":       {func(n *diskNode) { n.add("sdb", true).order = nil }, startsSDA},
		"two systems":           {func(n *diskNode) { n.add("sdb", false).order = nil }, "disk-refused: more than one disk has a system: sda ..., sdb ..."},
		"one, and a slow disk":  {func(n *diskNode) { n.order, n.doubt = nil, unseen }, "disk-refused: a disk that cannot be seen may have a system: a controller is slow"},
		"one, and a dirty ESP":  {func(n *diskNode) { n.order, n.add("sdb", true).volume("sdb1").Unusable = nil, disk.ErrDirty }, "disk-refused: more than one ..."},
		"BIOS, and no MBR code": {func(n *diskNode) { n.bios = true }, "stays: no disk has a system"},
		"BIOS, and other code": {func(n *diskNode) {
			n.bios, n.disks[0].Content = true, io.NewSectionReader(strings.NewReader(strings.Repeat("\x33", 510)+"\x55\xaa"), 0, 512)
		}, "disk-refused: sda: ...another boot loader..."},

		"the option beats the order":   {func(n *diskNode) { n.add("sdb", false).cfg.Disk = "UUID=sdb2" }, startsSDB},
		"the option beats a slow disk": {func(n *diskNode) { n.order, n.doubt, n.cfg.Disk = nil, unseen, "sda" }, startsSDA},
		"a disk that is not there":     {func(n *diskNode) { n.cfg.Disk = "sdb" }, "disk-refused: there is no disk sdb; the disks are: sda at 0000:00:00.0"},
		"a named disk that is blank":   {func(n *diskNode) { n.add("sdb", true).cfg.Disk = "sdb" }, "disk-refused: sdb has no boot loader"},
		"a name for two":               {func(n *diskNode) { n.cfg.Disk, n.add("sdb", true).volume("sdb2").UUID = "UUID=sda2", "sda2" }, "disk-refused: UUID=sda2 fits more ..."},
		"the firmware is sent to the named disk": {func(n *diskNode) {
			n.cfg.Disk, n.add("sdb", false).volume("sdb2").Unusable = "sdb", disk.ErrDirty
			later(n, entryAt(1, 0), entryAt(2, 1))
		}, "Boot0002: sdb: ...dirty..."},
		"and never to another": {func(n *diskNode) { n.cfg.Disk, n.add("sdb", false).volume("sdb2").Unusable = "sdb", disk.ErrDirty }, "disk-refused: sdb: ...dirty..."},
	})
}

func TestWhatIsLeftToTheFirmware(t *testing.T) {
	const left = "Boot0001: sda: ..."
	beside := func(n *diskNode, format string) { n.add("sdb", true).volume("sdb2").Type = format }
	withCrypttab := func(content string) func(*diskNode) {
		return func(n *diskNode) {
			beside(n, disk.LVM)
			n.tpm = true
			n.write("sda2", "initrd", fixture.Archive(t, fixture.Files{"cryptroot/crypttab": content}))
		}
	}
	unified := func(n *diskNode, sections ...string) {
		sections = slices.Concat(sections, []string{".cmdline", "root=/dev/sda3", ".linux", string(sample.Signed(sample.Native()))})
		n.write("sda1", defaultProgram, string(sample.Unified(sections...)))
	}
	runDiskCases(t, map[string]diskCase{
		"a dirty ESP":      {func(n *diskNode) { n.volume("sda1").Unusable = disk.ErrDirty }, left + "sda1...dirty..."},
		"a dirty /boot":    {func(n *diskNode) { n.volume("sda2").Unusable = disk.ErrDirty }, left + "sda2...dirty..."},
		"a refused kernel": {func(n *diskNode) { n.refusal = errors.New("refused") }, left + "refused..."},
		"a cut initrd": {func(n *diskNode) {
			n.write("sda2", "initrd", fixture.Archive(t, fixture.Files{"a": fixture.Noise(999)})[:500])
		}, left + "cut off..."},

		"LUKS and no TPM":      {func(n *diskNode) { beside(n, disk.LUKS) }, startsSDA},
		"a TPM and no LUKS":    {func(n *diskNode) { n.tpm = true }, startsSDA},
		"LUKS and a TPM":       {func(n *diskNode) { n.tpm = true; beside(n, disk.LUKS) }, left + "sdb2 is encrypted, and the TPM may unlock..."},
		"LUKS in an argument":  {func(n *diskNode) { n.tpm = true; n.boots("sda", "rd.luks.uuid=1") }, left + "the command line names an encrypted volume..."},
		"LUKS inside LVM":      {withCrypttab("# comment\nroot UUID=1 none\n"), left + "crypttab names an encrypted volume..."},
		"LVM with no LUKS":     {withCrypttab("# comment\n\n"), startsSDA},
		"a unified image":      {func(n *diskNode) { n.tpm = true; unified(n) }, "disk://sda1/EFI/BOOT/... root=/dev/sda3"},
		"one that is measured": {func(n *diskNode) { n.tpm = true; unified(n, ".pcrsig", "{}") }, left + "a policy for the TPM..."},

		"Secure Boot, and no signature": {func(n *diskNode) { n.secureBoot = true }, left + "the kernel has no signature..."},
		"Secure Boot, and a signature": {func(n *diskNode) {
			n.secureBoot, n.shim = true, true
			n.write("sda2", "vmlinuz", string(sample.Signed(sample.Native())))
		}, startsSDA},
		"Secure Boot, and no shim": {func(n *diskNode) {
			n.secureBoot = true
			n.write("sda2", "vmlinuz", string(sample.Signed(sample.Native())))
		}, left + "shim did not start ibboot..."},
		"Secure Boot, and a unified image": {func(n *diskNode) { n.secureBoot = true; unified(n) }, left + "only the firmware checks..."},
	})
}

func TestADisksCommandLine(t *testing.T) {
	runDiskCases(t, map[string]diskCase{
		"gets no append":          {func(n *diskNode) { n.cfg.Append = "more" }, startsSDA},
		"with no root":            {func(n *diskNode) { n.boots("sda", "quiet") }, "... quiet"},
		"with a root on a server": {func(n *diskNode) { n.boots("sda", "root=nfs:10.0.0.1:/") }, "... handed-over"},
		"with a URL":              {func(n *diskNode) { n.boots("sda", "root=/dev/sda3 ds=http://head/") }, "... handed-over"},
	})
}

func TestNoDiskIsTouchedInVain(t *testing.T) {
	keys := strings.Split(fixture.ReadFile(t, fixture.NewSite(t).Key), "\n")[1:2]
	for want, change := range map[string]func(*diskNode){
		"Boot0001: the option disk=firmware says so":   func(n *diskNode) { n.cfg.Disk = "firmware" },
		"Boot0001: this image has no disk drivers":     func(n *diskNode) { n.noDrivers = true },
		"stays: this image has no disk drivers":        func(n *diskNode) { n.noDrivers, n.bios = true, true },
		"stays: this image boots only signed files":    func(n *diskNode) { n.builtIn.Keys, n.bios = keys, true },
		"Boot0001: this image boots only signed files": func(n *diskNode) { n.builtIn.Keys = keys },
	} {
		n := newDiskNode()
		change(n)
		if got := n.run(t); got != want || n.looks > 0 {
			t.Errorf("got %q after %d looks, want %q", got, n.looks, want)
		}
	}
	n := newDiskNode()
	if n.builtIn.Keys, n.cfg.Disk = keys, "sda"; !strings.HasPrefix(n.run(t), "Boot0001: sda: this image has keys") {
		t.Errorf("with keys and a named disk: %s", n.run(t))
	}
}

func TestWhichAnswersOfAServerLeadToTheDisk(t *testing.T) {
	for name, c := range map[string]struct {
		script string // or "" for no boot file
		change func(*diskNode)
		want   string
	}{
		"a kernel":                   {"kernel vmlinuz\nboot", nil, "boot"},
		"a kernel that is missing":   {"kernel absent\nboot", nil, report.FetchFailed},
		"no boot file":               {"", nil, "local-boot, after a look"},
		"and a dirty system":         {"", func(n *diskNode) { n.volume("sda1").Unusable = disk.ErrDirty }, "local-boot, after a look"},
		"and no system":              {"", func(n *diskNode) { clear(n.files[n.volume("sda1")]) }, report.FetchFailed + ", after a look"},
		"and one that is not booted": {"", func(n *diskNode) { n.order.Later = nil }, report.FetchFailed + ", after a look"},
		"and a CD before it":         {"", func(n *diskNode) { n.order.Later = []efi.Entry{entryAt(7, 9), entryAt(1, 0)} }, report.FetchFailed + ", after a look"},
		"and no drivers":             {"", func(n *diskNode) { n.noDrivers = true }, report.FetchFailed},
	} {
		n, r := newDiskNode(), newTrial(t, nil)
		if c.script != "" {
			r = scriptTrial(t, c.script)
		}
		if n.cfg = (Config{DryRun: true, Platform: "pcbios", UserClass: "iPXE"}); c.change != nil {
			c.change(n)
		}
		s := n.settings(t)
		var got string
		if o, err := (leasedMachinePort{heldLease: &r.lease, cfg: s, status: s.log.Status("")}).attempt(t.Context(), onlyTurn); err != nil {
			got = report.Explain(err).Code
		} else if got = string(o.Action); o.tentative != (o.Action == LocalBoot) {
			t.Errorf("%s: the other ports would have no turn", name)
		}
		if n.looks > 0 {
			got += ", after a look"
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAServerThatWasAwaySendsNoNodeToItsDisk(t *testing.T) {
	failing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer failing.Close()
	for _, fallback := range []string{"exit", "chain absent.ipxe", "chain exit.ipxe"} {
		r := newTrial(t, map[string]string{"boot": "#!ipxe\nchain --timeout 300 " + failing.URL + " || " + fallback, "exit.ipxe": "#!ipxe\nexit"})
		n := newDiskNode()
		n.cfg = Config{Platform: "pcbios", UserClass: "iPXE"}
		s := n.settings(t)
		if o, err := (leasedMachinePort{heldLease: &r.lease, cfg: s, status: s.log.Status("")}).attempt(t.Context(), onlyTurn); err == nil || n.looks > 0 {
			t.Errorf("%s: got %+v after %d looks", fallback, o.Result, n.looks)
		}
	}
}

// Foreman and MAAS name the program, which need not be the firmware's choice.
func TestAServersConfigNamesTheProgram(t *testing.T) {
	n := newDiskNode().add("sdb", false)
	n.cfg = Config{DryRun: true, Platform: "efi"}
	r := newTrial(t, map[string]string{"boot": "search --fs-uuid --set=root sdb1\nchainloader /" + defaultProgram + "\nboot\n"})
	s := n.settings(t)
	b := diskBoot{cfg: s, status: s.log.Status(""), load: func(context.Context, payload.Entry) error { return nil }}
	o, err := leasedMachinePort{heldLease: &r.lease, cfg: s, status: b.status}.attempt(t.Context(), onlyTurn)
	fixture.Check(t, err)
	b.start = o.start
	if got, err := b.run(t.Context()); err != nil || got.Kernel.URL != "disk://sdb2/vmlinuz" || got.Disk.BootEntry != "" {
		t.Errorf("got %+v and %+v, %v", got, got.Disk, err)
	}
}

func TestARestagerHasNoDisks(t *testing.T) {
	r := new(restaging)
	r.mode.InService, r.mode.Restage = true, true
	if l, err := newLoader(Config{restaging: r}, image.Config{}); err != nil || l.cfg.disks != nil {
		t.Errorf("got %v", err)
	}
}
