package provisioners

import (
	"regexp"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
)

// This file holds the systems that configure ISC's server or dnsmasq.

const warewulfDHCP = `default-lease-time 120; max-lease-time 120;
	if exists user-class and option user-class = "iPXE" {
		filename "` + headURL + `:9873/ipxe/${mac:hexhyp}?assetkey=${asset}&uuid=${uuid}";
	} else { filename "/warewulf/undionly.kpxe"; }`

func TestWarewulf(t *testing.T) {
	s := newSite(t)
	s.dhcpd(warewulfDHCP)
	s.http(9873, fixture.Files{
		"/ipxe/" + hyphenated: `#!ipxe
set hwaddr ` + mac + `
set from ` + headURL + `:9873
kernel --name kernel ${from}/kernel/${hwaddr}?uuid=${uuid} || goto absent-label
iseq ${platform} efi && set how unpack || set how packed
:ask
menu How
item unpack Unpack first
item packed As it comes
choose --default ${how} --timeout 2000 how && goto ${how} || goto ask
:unpack
sleep 10s
:packed
initrd --name image ${from}/image/${hwaddr}?uuid=${uuid}&compress=gz
initrd --name system ${from}/system/${hwaddr}
initrd --name runtime ${from}/runtime/${hwaddr} && set more initrd=runtime || echo going without
boot kernel initrd=image initrd=system ${more} wwid=${hwaddr}`,
		"/kernel/" + mac: kernel, "/image/" + mac: "image", "/system/" + mac: "system",
	})
	s.boots("initrd=image initrd=system  wwid="+mac, "image", "system")
}

// A node that is registered by its GUID needs a URL of its own, which must still
// carry the asset key.
func TestWarewulfByGUID(t *testing.T) {
	const (
		documented = ":9873/ipxe/${guid:hexhyp}?assetkey=${asset}&uuid=${uuid}"
		uuid       = "00112233-4455-6677-8899-aabbccddeeff"
		want       = "/ipxe/00-02-c9-03-00-aa-00-11?assetkey=key17&uuid=" + uuid
	)
	if !strings.Contains(fixture.ReadFile(t, fixture.Root(t, "docs/provisioners.md")), documented) {
		t.Errorf("docs/provisioners.md does not give %s", documented)
	}
	s := newSite(t)
	s.http(9873, fixture.Files{want: "#!ipxe\nboot /kernel\n", "/kernel": kernel})
	_, stderr, err := s.head.Exec(fixture.Program(t, "./cmd/ibboot"), "plan", "-guid", "0x0002c90300aa0011",
		"-set", "asset=key17", "-set", "uuid="+uuid, headURL+documented)
	if err != nil {
		t.Errorf("%v: %s", err, stderr)
	}
	s.saw(&s.asked, want, "/kernel")
}

// Warewulf enrols any address that it is asked about, so a refusal must not lead
// to another one.
func TestNoIdentityIsGuessedOverHTTP(t *testing.T) {
	t.Parallel()
	const guid = "0x0002c90300aa0011"
	address := regexp.MustCompile(`(?i)([0-9a-f]{2}[-:]){5,}[0-9a-f]{2}|0002c9`)
	for name, files := range map[string]fixture.Files{
		"unknown node": {},
		"GRUB":         {"/ipxe/" + hyphenated: grub},
		"pxelinux":     {"/ipxe/" + hyphenated: fixture.ReadTool(t, pxelinuxBinary)},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.dhcpd(warewulfDHCP)
			s.http(9873, files)
			s.fails("/ipxe/")
			_, stderr, err := s.head.Exec(fixture.Program(t, "./cmd/ibboot"), "plan", "-guid", guid, headURL+":9873/ipxe/${mac:hexhyp}")
			if err == nil {
				t.Errorf("the plan succeeds: %s", stderr)
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			if len(s.asked) < 2 {
				t.Errorf("the server saw only %q", s.asked)
			}
			for _, request := range s.asked {
				for _, found := range address.FindAllString(request, -1) {
					// pxelinux puts the hardware type in front.
					if found != hyphenated && found != "01-"+hyphenated && found != "20-"+hyphenated {
						t.Errorf("%s names another identity", request)
					}
				}
			}
		})
	}
}

func xCAT(t *testing.T, files fixture.Files) *site {
	s := newSite(t)
	s.dhcpd(`if option user-class = "xNBA" and option arch = 00:00 {
		filename "` + headURL + `/tftpboot/xcat/xnba/nodes/n01";
	} else if option arch = 00:00 { filename "xcat/xnba.kpxe"; }`)
	s.head.Dnsmasq(s.tftp(fixture.Files{"xcat/xnba.kpxe": fixture.ReadTool(t, ipxeBinary)}))
	files["/tftpboot/os/kernel"], files["/tftpboot/os/initrd"] = kernel, "initrd"
	s.http(80, files)
	return s
}

func TestXCATAnswersOnlyItsOwnLoader(t *testing.T) {
	s := xCAT(t, fixture.Files{"/tftpboot/xcat/xnba/nodes/n01": `#!gpxe
#netboot
imgfetch -n kernel http://${next-server}:80/tftpboot/os/kernel
imgload kernel
imgargs kernel XCAT=${next-server}:3001 BOOTIF=01-${netX/machyp}
imgfetch -n initrd http://${next-server}:80/tftpboot/os/initrd
imgexec kernel
`})
	s.boots("XCAT=192.0.2.1:3001 BOOTIF=01-"+hyphenated, "initrd")
}

func TestXCATThroughPxelinux(t *testing.T) {
	s := xCAT(t, fixture.Files{
		"/tftpboot/xcat/xnba/nodes/n01": `#!gpxe
 set 209:string n01.pxelinux
 set 210:string http://${next-server}/tftpboot/
 imgfetch -n loader http://${next-server}/tftpboot/xcat/pxelinux.0
 imgload loader
 imgexec loader
`,
		"/tftpboot/xcat/pxelinux.0": fixture.ReadTool(t, pxelinuxBinary),
		"/tftpboot/n01.pxelinux":    "DEFAULT os\nLABEL os\n KERNEL os/kernel\n APPEND initrd=os/initrd quiet\nIPAPPEND 2\n",
	})
	s.boots("initrd=os/initrd quiet BOOTIF=01-"+hyphenated, "initrd")
}

func ironic(t *testing.T, files fixture.Files) *site {
	s := newSite(t)
	s.dnsmasq("dhcp-match=set:ipxe,175", "dhcp-boot=tag:!ipxe,undionly.kpxe", "dhcp-boot=tag:ipxe,"+headURL+":8080/boot.ipxe")
	files["/boot.ipxe"] = `#!ipxe
set n:int32 -1
:next inc n
isset ${net${n}/mac} || goto none
chain pxelinux.cfg/${net${n}/mac:hexhyp} || goto next
:none prompt --timeout 180
reboot
`
	s.http(8080, files)
	return s
}

func TestIronic(t *testing.T) {
	s := ironic(t, fixture.Files{
		"/pxelinux.cfg/" + hyphenated: `#!ipxe
goto agent
:disk sanboot --no-describe || exit 0
:agent imgfree
kernel --timeout 60000 ` + headURL + `:8080/n01/kernel BOOTIF=${mac} initrd=ramdisk || goto agent
initrd --timeout 60000 ../n01/ramdisk || goto agent
boot
`,
		"/n01/kernel": kernel, "/n01/ramdisk": "ramdisk",
	})
	s.boots("BOOTIF="+mac+" initrd=ramdisk", "ramdisk")
}

func TestIronicTurnsAnUnknownNodeAway(t *testing.T) {
	s := ironic(t, fixture.Files{})
	s.ends("local-boot")
	s.saw(&s.asked, "/boot.ipxe", "/pxelinux.cfg/"+hyphenated)
}

func TestForeman(t *testing.T) {
	s := newSite(t)
	s.dhcpd(`if exists user-class and option user-class = "iPXE" { filename "` + headURL + `/unattended/iPXE?bootstrap=1"; }
		else { filename "pxelinux.0"; }`)
	s.http(80, fixture.Files{
		"/unattended/iPXE?bootstrap=1": "#!ipxe\nisset ${net0/mac} && dhcp net0 && chain /unattended/iPXE?mac=${net0/mac} || exit 1\n",
		"/unattended/iPXE?mac=" + mac: `#!gpxe
ping --count 1 ${netX/gateway} || echo no gateway
ping --count 1 ${netX/dns} || echo no DNS server
kernel /os/vmlinuz initrd=initrd.img ip=${netX/ip}::${netX/gateway}:${netX/netmask}:n01:eth0:none
initrd /os/initrd.img
imgstat
sleep 2
boot
`,
		"/os/vmlinuz": kernel, "/os/initrd.img": "initrd",
	})
	s.boots("initrd=initrd.img ip="+nodeAddr+"::192.0.2.1:255.255.255.0:n01:eth0:none", "initrd")
}

func TestForemanReachesIPXEFromPxelinux(t *testing.T) {
	t.Parallel()
	for name, given := range map[string]string{
		"arguments": "APPEND dhcp && chain " + headURL + "/unattended/iPXE",
		"initrd":    "INITRD " + headURL + "/unattended/iPXE",
		"loop":      "APPEND autoboot",
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.dnsmasq("dhcp-boot=pxelinux.0", s.tftp(fixture.Files{
				"pxelinux.0": fixture.ReadTool(t, pxelinuxBinary), "ipxe.lkrn": fixture.ReadTool(t, "/boot/ipxe.lkrn"),
				"pxelinux.cfg/default": "DEFAULT ipxe\nLABEL ipxe\nKERNEL ipxe.lkrn\n" + given + "\nIPAPPEND 2\n",
			}))
			s.http(80, fixture.Files{"/unattended/iPXE": "#!ipxe\nchain /vmlinuz quiet\n", "/vmlinuz": kernel})
			if name == "loop" {
				s.fails("ipxe.lkrn: the file is the iPXE boot loader")
			} else {
				s.boots("quiet")
			}
		})
	}
}

// grub starts as GRUB's image for BIOS PXE does.
var grub = "\xb2\x7f\xea\x00\x82" + strings.Repeat("\x00", 4096)

// Unless told to use iPXE, Foreman hands out pxelinux and Cobbler GRUB. Both
// write a pxelinux config.
func TestForemanAndCobblerWithoutIPXE(t *testing.T) {
	t.Parallel()
	for _, loader := range []string{"pxelinux.0", "grub/grub.0"} {
		t.Run(loader, func(t *testing.T) {
			s := newSite(t)
			s.dhcpd(`if substring(option vendor-class-identifier, 0, 9) = "PXEClient" and option arch = 00:00 { filename "` + loader + `"; }`)
			s.head.Dnsmasq(s.tftp(fixture.Files{
				"pxelinux.0": fixture.ReadTool(t, pxelinuxBinary), "grub/grub.0": grub, "os/vmlinuz": kernel, "os/initrd": "initrd",
				"pxelinux.cfg/default": "DEFAULT disk\nLABEL disk\n LOCALBOOT -1\n",
				"pxelinux.cfg/01-" + hyphenated: "DEFAULT menu\nTIMEOUT 10\nONTIMEOUT os\nLABEL disk\n LOCALBOOT -1\n" +
					"LABEL os\n\tMENU LABEL Install\n\tkernel os/vmlinuz\n\tappend initrd=os/initrd text\n\tipappend 2\n",
			}))
			s.boots("initrd=os/initrd text BOOTIF=01-"+hyphenated, "initrd")
		})
	}
}

func TestCobbler(t *testing.T) {
	s := newSite(t)
	s.dhcpd(`if exists user-class and option user-class = "iPXE" { filename "` + headURL + `/cblr/svc/op/ipxe/system/n01"; }
		else { filename "undionly.kpxe"; }`)
	s.http(80, fixture.Files{
		"/cblr/svc/op/ipxe/system/n01": "#!ipxe\niseq ${smbios/manufacturer} Nobody && exit ||\nkernel /images/os/vmlinuz \ninitrd /images/os/a\ninitrd /images/os/b\nboot\n\n",
		"/images/os/vmlinuz":           kernel, "/images/os/a": "a", "/images/os/b": "b",
	})
	s.boots("", "a", "b")
}

func maas(t *testing.T, files fixture.Files) *site {
	s := newSite(t)
	s.dhcpd(`option space ipxe; option ipxe-options code 175 = encapsulate ipxe;
		option ipxe.http code 19 = unsigned integer 8; option ipxe.bzimage code 24 = unsigned integer 8;
		default-lease-time 30; max-lease-time 30;
		if exists ipxe.http and exists ipxe.bzimage { filename "` + headURL + `:5248/ipxe.cfg"; } else { filename "lpxelinux.0"; }`)
	files["/ipxe.cfg"] = "#!ipxe\nchain http://${next-server}:5248/ipxe.cfg-${mac} ||\nchain http://${next-server}:5248/ipxe.cfg-default-amd64\n"
	s.http(5248, files)
	return s
}

func TestMAASEnlistsAnUnknownNode(t *testing.T) {
	s := maas(t, fixture.Files{
		"/ipxe.cfg-default-amd64": "#!ipxe\nkernel /images/boot-kernel\nimgargs boot-kernel ro ip=::::maas-enlist:BOOTIF cc:{'a': ['b']}end_cc BOOTIF=01-${mac}\ninitrd /images/boot-initrd\nboot\n",
		"/images/boot-kernel":     kernel, "/images/boot-initrd": "initrd",
	})
	s.boots("ro ip=::::maas-enlist:BOOTIF cc:{'a': ['b']}end_cc BOOTIF=01-"+mac, "initrd")
}

func TestMAASSendsADeployedNodeToItsDisk(t *testing.T) {
	s := maas(t, fixture.Files{"/ipxe.cfg-" + mac: "#!ipxe\nsanboot --no-describe --drive 0x80 ||\nsanboot --no-describe --drive 0x81\n"})
	s.ends("local-boot")
	// Going on to the default config would enlist it again.
	s.saw(&s.asked, "/ipxe.cfg", "/ipxe.cfg-"+mac)
}

func TestMatchbox(t *testing.T) {
	s := newSite(t)
	s.dnsmasq("domain=cluster", "dhcp-userclass=set:ipxe,iPXE", "dhcp-boot=tag:ipxe,"+headURL+":8080/boot.ipxe")
	s.http(8080, fixture.Files{
		"/boot.ipxe": "#!ipxe\nchain ipxe?mac=${mac:hexhyp}&domain=${domain}&hostname=${hostname}&arch=${buildarch:uristring}\n",

		"/ipxe?mac=" + hyphenated + "&domain=cluster&hostname=n01&arch=x86_64": "#!ipxe\n" +
			"kernel /assets/kernel initrd=main config.url=" + headURL + "/ignition?a=1&mac=${mac:hexhyp}\ninitrd --name main /assets/a\ninitrd /assets/b\nboot\n",
		"/assets/kernel": kernel, "/assets/a": "a", "/assets/b": "b",
	})
	s.boots("initrd=main config.url="+headURL+"/ignition?a=1&mac="+hyphenated, "a", "b")
}
