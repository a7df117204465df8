package ipxe

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ibboot/ibboot/internal/script/env"
)

// smbiosTable holds a system and a chassis structure.
const smbiosTable = "\x01\x19\x00\x01" + "\x01\x02\x00\x03" +
	"\x33\x22\x11\x00\x55\x44\x77\x66\x88\x99\xaa\xbb\xcc\xdd\xee\xff" + "\x06" + "Acme\x00Node 9\x00SN42\x00\x00" +
	"\x03\x09\x00\x03" + "\x00\x17\x00\x00\x01" + "Tag 7\x00\x00"

func sysOf(content files) fstest.MapFS {
	sys := fstest.MapFS{}
	for name, data := range content {
		sys[name] = &fstest.MapFile{Data: []byte(data)}
	}
	return sys
}

func TestSettings(t *testing.T) {
	sys := sysOf(files{
		"firmware/dmi/tables/DMI":             smbiosTable,
		"bus/pci/devices/0000:00:01.0/config": "\x86\x80\x37\x12",
		"bus/pci/devices/0000:3b:00.1/config": "\xb3\x15\x1b\x10",
		"firmware/acpi/tables/FACP":           "FACP\x14\x01\x00\x00",
		"firmware/memmap/0/start":             "0x0\n",
		"firmware/memmap/0/end":               "0x3fffffff\n",
		"firmware/memmap/0/type":              "System RAM\n",

		"firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c": "\x06\x00\x00\x00\x01",
	})
	for names, want := range map[string]string{
		"mac netX/mac:hexhyp net0/mac:hexraw machyp": "00:02:c9:aa:00:11 00-02-c9-aa-00-11 0002c9aa0011 00-02-c9-aa-00-11",
		"hwaddr guid:hexraw node-guid:hexraw":        "00:02:c9:03:00:aa:00:11 0002c90300aa0011 0002c90300aa0010",
		"lid sm-lid pkey pkey:hexraw":                "49000 1 0x8010 8010",
		"switch-guid:hexraw switch-port switch-name": "0002c90200000001 200 rack 7 leaf",
		"ifname chip linktype mtu bustype":           "net0 mlx5_core IPoIB 2044 PCI",
		"busid busloc:busdevfn":                      "01:15:b3:10:1b 0000:3b:00.1",
		"ip netmask gateway dns ip:hexraw":           "192.0.2.17 255.255.255.0 192.0.2.254 192.0.2.53 c0000211",
		"next-server net0.dhcp/next-server filename": "192.0.2.1 192.0.2.1 http://192.0.2.1/boot.ipxe",
		"proxydhcp/next-server proxydhcp/filename":   "192.0.2.2 proxied",
		"hostname 12 12:hex root-path":               "n01 n01 6e:30:31 /srv",
		"43.7:string 175.9 dnssl":                    "hi 1 a.org b.a.org",
		"platform buildarch memsize net1/mac":        "pcbios x86_64 1024 ",
		"manufacturer smbios/product serial asset":   "Acme Node 9 SN42 Tag 7",
		"uuid smbios/3.5.1:int8 smbios/1.0.2":        "00112233-4455-6677-8899-aabbccddeeff 23 Node 9",
		"pci/0x3b01.0.2 efi/SecureBoot":              "15b3 01",
		"acpi/0x46414350.0.0.4.4:uint32":             "0x114",
	} {
		r := newRig(nil).option(17, "/srv\x00").option(43, "\x00\x07\x02hi\xff").option(175, "\x09\x01\x01").
			option(119, "\x01a\x03org\x00\x01b\xc0\x00")
		r.Node.Sys, r.Node.Links[0].Proxy = sys, env.Reply{NextServer: "192.0.2.2", BootFile: "proxied"}
		equal(t, names, r.output(t, "echo ${"+strings.ReplaceAll(names, " ", "} ${")+"}"), want)
	}

	r := newRig(nil)
	r.Node.Sys = sys
	equal(t, "pciscan", r.output(t, ":l pciscan d || exit\necho ${d:busdevfn} ${pci/${d}.2.2}\ngoto l"), "0000:00:01.0 1237|0000:3b:00.1 101b")
}

// A watchedFS notes every name that is opened, and has no files.
type watchedFS struct{ opened []string }

func (w *watchedFS) Open(name string) (fs.File, error) {
	w.opened = append(w.opened, name)
	return nil, fs.ErrNotExist
}

// Reading PCI registers or EFI variables is slow, and some hardware minds it.
func TestFirmwareIsReadOnlyWhenNamed(t *testing.T) {
	for script, want := range map[string]string{
		"set a/priority 1\necho ${mac} ${unset}": "",
		"echo ${pci/0x3b01.0.2}":                 "bus/pci/devices/0000:3b:00.1/config",
	} {
		r, sys := newRig(nil), &watchedFS{}
		r.Node.Sys = sys
		r.output(t, script)
		equal(t, script, strings.Join(sys.opened, " "), want)
	}
}

func TestSMBIOSWithoutTheTable(t *testing.T) {
	r := newRig(nil)
	r.Node.Sys = sysOf(files{"class/dmi/id/product_uuid": "00112233-4455-6677-8899-AABBCCDDEEFF\n", "class/dmi/id/sys_vendor": "Acme\n"})
	equal(t, "values", r.output(t, "echo ${uuid} ${manufacturer} [${serial}]"), "00112233-4455-6677-8899-aabbccddeeff Acme []")
}

func TestCPUID(t *testing.T) {
	want := "no"
	if runtime.GOARCH == "amd64" {
		want = "long mode"
	}
	equal(t, "bit 29", newRig(nil).output(t, "cpuid --ext 29 && isset ${cpuvendor} && echo long mode || echo no"), want)
}

func TestTypes(t *testing.T) {
	const id = "00112233-4455-6677-8899-aabbccddeeff"
	for _, c := range []struct{ in, value, out, want string }{
		{"int8", "-1", "uint8", "0xff"},
		{"int8", "200", "int32", "-56"},
		{"int16", "0x102", "hex", "01:02"},
		{"int32", "010", "int32", "8"},
		{"uint32", "10", "uint32", "0xa"},
		{"hex", "AB:cd", "hexhyp", "ab-cd"},
		{"hexraw", "c0000201", "ipv4", "192.0.2.1"},
		{"hex", "01", "ipv4", ""},
		{"ipv6", "2001:DB8:0::1", "ipv6", "2001:db8::1"},
		{"string", "a b/c:d+", "uristring", "a%20b%2Fc%3Ad%2B"},
		{"uristring", "a%20b", "string", "a b"},
		{"string", "hi", "base64", "aGk="},
		{"base64", "aGk=", "hex", "68:69"},
		{"uuid", id, "guid", "33221100-5544-7766-8899-aabbccddeeff"},
		{"hex", "61:00:62", "string", "a"},
	} {
		script := fmt.Sprintf("set x:%s %s\necho -- ${x:%s}", c.in, c.value, c.out)
		equal(t, script, newRig(nil).output(t, script), c.want)
	}
	for _, bad := range []string{"x:int8 one", "x:hex 1:2", "x:hexraw abc", "x:ipv4 ::1", "x:uuid 00", "x:base64 !", "ip text"} {
		failsWith(t, bad, newRig(nil).run(t, "set "+bad), "is not of that type")
	}
}

func TestEveryTypeReadsWhatItSpells(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	sizes := map[string]int{"ipv4": 4, "ipv6": 16, "uuid": 16, "guid": 16}
	for _, typ := range settingTypes {
		if _, err := typ.parse(""); errors.Is(err, errors.ErrUnsupported) {
			continue
		}
		for range 200 {
			raw := make([]byte, max(typ.width, sizes[typ.name]))
			if len(raw) == 0 {
				raw = make([]byte, 1+random.IntN(20))
			}
			for i := range raw {
				raw[i] = byte(1 + random.IntN(255))
			}
			spelt, formatErr := typ.format(raw)
			back, err := typ.parse(spelt)
			equal(t, typ.name+" "+spelt, errors.Join(formatErr, err), nil)
			equal(t, typ.name+" "+spelt, string(back), string(raw))
		}
	}
}

func TestScopes(t *testing.T) {
	for script, want := range map[string]string{
		"set hostname mine\necho ${hostname} ${net0/hostname}\nclear hostname\necho ${hostname}": "mine n01|n01",

		"set hwaddr 02:00:00:00:00:07\necho ${hwaddr} ${net0/hwaddr:hexraw}": "02:00:00:00:00:07 0002c90300aa0011",
		"set a.b/x 1\necho ${a.b/x} ${a/x} ${x} [${b/x}]":                    "1 1 1 []",
		"set a/x 1\nset b/x 2\necho ${x}\nset b/priority 1\necho ${x}":       "1|2",
		"set 12 byNumber\necho ${hostname}":                                  "byNumber",
	} {
		equal(t, script, newRig(nil).output(t, script), want)
	}
}

func TestOverrides(t *testing.T) {
	r := newRig(nil)
	var err error
	if r.Node, err = With(r.Node, "mac=02-00-00-00-00-09", "serial=S 1", "next-server=head:8080", "rack=7"); err != nil {
		t.Fatal(err)
	}
	equal(t, "values", r.output(t, "echo ${net0/mac} ${smbios/serial} ${next-server} ${rack}"), "02:00:00:00:00:09 S 1 head:8080 7")
	for set, want := range map[string]string{
		"mac": "NAME=VALUE", "uuid=7": "uuid has the type uuid", "pkey=0x18010": "from 0 to 65535", "lid=x": "a number", "guid=12": "16 hex digits",
		"ip=10.0.0": "type ipv4", "gateway:hex=01": "an IPv4 address", "netmask=255.0.255.0": "ones before", "12:hex=n1": "type hex", "a:b=1": "no type",
	} {
		_, err := With(r.Node, set)
		failsWith(t, set, err, want)
	}
}

func twoLinks(more files) *rig {
	r := newRig(more)
	r.Node.Links = append(r.Node.Links, env.Link{MAC: net.HardwareAddr{2, 0, 0, 0, 0, 2}})
	return r
}

func TestWalkingTheLinks(t *testing.T) {
	r := twoLinks(files{"hosts/02-00-00-00-00-02": "#!ipxe\ninitrd ../a\nchain ../vmlinuz link=${n}"})
	r.boot(t, "set n:int32 -1\n:l inc n\nisset ${net${n}/mac} || exit 1\nchain hosts/${net${n}/mac:hexhyp} || goto l")
	equal(t, "boot", fmt.Sprint(r.cmdline, r.initrds), "link=1[A]")
}

func TestDHCPCommand(t *testing.T) {
	r := twoLinks(files{"second": "#!ipxe\necho ${netX/ifname} ${ip} ${filename}"})
	var asked []env.DHCPRequest
	r.host.OnDHCP = func(_ context.Context, req env.DHCPRequest) (env.Link, error) {
		if asked = append(asked, req); req.Link.Port == 0 {
			return env.Link{}, errors.New("no offer")
		}
		link := r.Node.Links[1]
		link.Address.Prefix, link.DHCP = netip.MustParsePrefix("198.51.100.9/24"), env.Reply{NextServer: "198.51.100.1", BootFile: "second"}
		return link, nil
	}
	got := r.output(t, "dhcp net2 || echo none\nset user-class mine\nifconf --timeout 2000 -c dhcp\nautoboot net1")
	equal(t, "output", got, "none|net1 198.51.100.9 second")
	equal(t, "requests", fmt.Sprint(asked), "[{{0 0} false 2s mine  } {{1 0} false 2s mine  } {{1 0} false 0s mine  }]")
	equal(t, "URL", r.urls(), "tftp://198.51.100.1/second")
}

func TestAStaticAddressIsAppliedOnceBeforeUse(t *testing.T) {
	r := newRig(nil)
	var applied []env.Address
	r.host.OnSetAddress = func(_ env.LinkID, a env.Address) error {
		applied = append(applied, a)
		return nil
	}
	r.boot(t, "initrd a\nset net0/ip 10.1.2.3\nset net0/netmask 255.255.0.0\nset net0/gateway 10.1.0.1\nset dns 10.1.0.2\nifopen net0\nchain vmlinuz")
	equal(t, "addresses", fmt.Sprint(applied), "[{10.1.2.3/16 10.1.0.1 [10.1.0.2]}]")
}

func TestNetworkCommands(t *testing.T) {
	r := twoLinks(nil)
	r.host.OnPing = func(_ context.Context, host string, _ int) error {
		if host != "up" {
			return errors.New("silence")
		}
		return nil
	}
	r.host.OnLookup = func(context.Context, string) (netip.Addr, error) { return netip.ParseAddr("192.0.2.7") }
	got := r.output(t, "ping --count 1 up\nping -c 1 down || echo down\nnslookup a head\necho ${a}\niflinkwait net1 || ifstat net1")
	equal(t, "output", got, "up answered 1 of 1 pings|down|192.0.2.7|net1: down, mac 02:00:00:00:00:02")
}
