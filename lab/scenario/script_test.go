package scenario

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

const scriptMAC = "52:54:00:aa:00:11"

// scriptFiles returns the scripts in testdata/ipxe, and what they fetch.
func scriptFiles(t *testing.T) vm.Files {
	files := vm.Files{
		"first.cpio":   fixture.Archive(t, vm.Files{"marks/first": "1", "marks/both": "first"}),
		"second.cpio":  fixture.Archive(t, vm.Files{"marks/second": "2", "marks/both": "second"}),
		"dropped.cpio": fixture.Archive(t, vm.Files{"marks/dropped": "3"}),
		"note":         "of an odd length\n",
	}
	err := fs.WalkDir(os.DirFS("testdata/ipxe"), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = fixture.ReadFile(t, "testdata/ipxe/"+name)
		}
		return err
	})
	check(t, err)
	return files
}

func TestScriptsBootAsUnderIPXE(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	head := f.Head(vm.Servers{
		Machine: vm.Machine{NIC: vm.E1000},
		Publish: scriptFiles(t),
		DNSMasq: vm.Pool + "dhcp-boot=" + vm.HeadURL + "/language.ipxe\ndomain=lab\n" +
			"dhcp-host=" + scriptMAC + ",192.0.2.17,n01\ndhcp-ignore-clid\ndhcp-option=encap:175,176,1b\n" +
			"dhcp-option=17,/srv/root\ndhcp-option=129,01:02:ff\ndhcp-option=130,\"from=dhcp quiet\"\n",
	})
	machine := vm.Machine{NIC: vm.E1000, MAC: scriptMAC, QEMU: []string{
		"-uuid", "00112233-4455-6677-8899-aabbccddeeff",
		"-smbios", "type=1,manufacturer=Acme,product=N9,serial=SN42", "-smbios", "type=3,asset=Tag7",
	}}
	// They are one machine to the server, so they take turns.
	var want, got vm.Report
	ran := t.Run("iPXE", func(t *testing.T) {
		m := machine
		// Naming the configurator spares a wait for IPv6.
		m.QEMU = append(slices.Clone(m.QEMU), "-kernel", fixture.Tool(t, "/boot/ipxe.lkrn"), "-append", "ifconf -c dhcp && chain ${filename}")
		head.For(t).WaitCarrier("eth0")
		want = f.For(t).Start(m).Report()
	}) && t.Run("ibboot", func(t *testing.T) {
		m := machine
		m.Args = "ibboot.port=eth0 ibboot.handoff=off"
		got = f.For(t).Node(m).Report()
	})
	if !ran {
		return
	}
	contains(t, want.Cmdline, "precedence=left ", "menu=two,three,timeout ", "t.status=caught initrd=base")
	contains(t, fmt.Sprint(want.Marks), "map[both:second first:1 second:2 tool:of an odd length")
	if got.Cmdline != want.Cmdline {
		t.Errorf("the command lines differ:\nibboot %s\niPXE   %s", got.Cmdline, want.Cmdline)
	}
	if !maps.Equal(got.Marks, want.Marks) || !maps.Equal(got.Modes, want.Modes) {
		t.Errorf("the initrds differ:\nibboot %q %v\niPXE   %q %v", got.Marks, got.Modes, want.Marks, want.Modes)
	}
}

func TestScriptMenuOnTheSerialConsole(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	node := f.Node(vm.Machine{})
	f.Head(vm.Servers{Publish: vm.Files{"boot.ipxe": `#!ipxe
menu Images
item --default stable Stable
item testing Testing
item rescue Rescue
choose --keep --timeout 300 unattended
prompt --key 0x02 Press Ctrl-B
choose --timeout 600000 image
echo -n Extra:
read extra
initrd initrd
chain kernel console=ttyS0 ${unattended} ${image} ${extra} guid=${guid:hexraw} pkey=${pkey} at=${switch-name}/${switch-port}
`}})
	node.Wait(`chose Stable`)
	node.Wait(`Press Ctrl-B`)
	node.Type("\x02")
	node.Wait(`then Enter`)
	node.Type("3\x1b[A")
	node.Wait(`> 2\) Testing`)
	node.Type("\r")
	node.Prompt(`Extra:`)
	node.Type("quiex\x7ft\r")
	node.Boots(fmt.Sprintf("stable testing quiet guid=%016x pkey=0xffff at=%s/1", node.Machine.PortGUID(1), vm.SwitchName))
}
