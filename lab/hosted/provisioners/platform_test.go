package provisioners

import (
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/netns"
)

const (
	tagUEFI    = "dhcp-match=set:efi,option:client-arch,7"
	uefiScript = "dhcp-boot=tag:efi," + headURL + "/boot.ipxe"
)

var platformFiles = fixture.Files{"/boot.ipxe": "#!ipxe\nchain vmlinuz as=${platform}\n", "/vmlinuz": kernel}

func TestASiteWithNoBIOSSetUp(t *testing.T) {
	t.Parallel()
	for name, lines := range map[string][]string{
		"no boot file":   {uefiScript},
		"a missing file": {uefiScript, "dhcp-boot=tag:!efi,pxelinux.0"},
		"a bare iPXE":    {uefiScript + "\ndhcp-userclass=set:other,pixiecore\ndhcp-boot=tag:efi,tag:other,wrong", "dhcp-boot=tag:!efi,undionly.kpxe"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.dnsmasq(append(lines, tagUEFI, s.tftp(fixture.Files{
				"undionly.kpxe": fixture.ReadTool(t, ipxeBinary),
			}))...)
			s.http(80, platformFiles)
			s.boots("as=efi")
		})
	}
}

func TestThePlatformOption(t *testing.T) {
	s := newSite(t)
	s.dnsmasq(tagUEFI, uefiScript)
	s.http(80, platformFiles)
	s.flags = []string{"-platform", "pcbios"}
	s.fails("no-bootfile")
	s.flags = []string{"-platform", "efi"}
	s.boots("as=efi")
}

// BlueBanquise hands every client its own iPXE, whose script knows the way on.
func TestAScriptThatIsBuiltIntoIPXE(t *testing.T) {
	s := newSite(t)
	s.dnsmasq("dhcp-boot=x86_64/own.efi", s.tftp(fixture.Files{
		"x86_64/own.efi": string(sample.IPXE("#!ipxe\nset user-class Own\nifconf --configurator dhcp || shell\nchain http://${next-server}/boot.ipxe || shell\n")),
	}))
	s.http(80, platformFiles)
	s.boots("as=efi")
}

func TestABuiltInScriptThatLeadsBackToItsBinary(t *testing.T) {
	s := newSite(t)
	s.dnsmasq("dhcp-boot=own.efi", s.tftp(fixture.Files{"own.efi": string(sample.IPXE("#!ipxe\ndhcp\nchain ${filename}\n"))}))
	s.fails("not-a-kernel", "ibboot.url")
}

// As a proxy, dnsmasq answers every PXE client, whether or not it has a service for it.
func TestAProxyWithAServiceForUEFIOnly(t *testing.T) {
	t.Parallel()
	s, proxy := &site{t: t, head: netns.New(t), node: netns.New(t)}, netns.New(t)
	s.head.Bridge("br0")
	s.head.AddAddr("br0", netns.HeadAddr+"/24")
	s.head.Plug("br0", s.node, netns.Interface)
	s.head.Plug("br0", proxy, netns.Interface)
	proxy.AddAddr(netns.Interface, "192.0.2.2/24")
	s.head.Dnsmasq("dhcp-range=192.0.2.100,192.0.2.199")
	proxy.Dnsmasq("dhcp-range=192.0.2.0,proxy", `pxe-service=X86-64_EFI,"Boot",boot.ipxe`, s.tftp(platformFiles))
	s.boots("as=efi")
}

func TestBIOSIsTriedAgainBeforeUEFIGoesToItsDisk(t *testing.T) {
	s := newSite(t)
	s.dnsmasq(tagUEFI, "dhcp-boot=tag:!efi,pxelinux.0", "dhcp-boot=tag:efi,/boot/grub2/grub2-n01", s.tftp(fixture.Files{"boot/grub2/grub2.x86_64": "GRUB"}))
	stdout, log, err := s.run()
	if err != nil || !strings.Contains(stdout, "local-boot") || !strings.Contains(log, "making sure that BIOS still has nothing") {
		t.Errorf("%v\n%s%s", err, log, stdout)
	}
}
