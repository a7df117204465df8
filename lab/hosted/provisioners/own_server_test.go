package provisioners

import (
	"strings"
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"github.com/ibboot/ibboot/lab/fixture"
)

// This file holds the systems that have a DHCP server of their own.

const proxyPort = 4011

var pxeClient = dhcpv4.OptClassIdentifier("PXEClient")

func TestConfluentNamesItsScriptOnPort4011(t *testing.T) {
	s := newSite(t)
	known := func(request *dhcpv4.DHCPv4) bool {
		return len(request.Options.Get(dhcpv4.OptionClientMachineIdentifier)) == 17 && len(request.ClientArch()) == 1
	}
	s.ownDHCP(dhcpv4.ServerPort, func(request, reply *dhcpv4.DHCPv4) []byte {
		selects := request.RequestedIPAddress() != nil && request.ServerIdentifier() != nil
		if !known(request) || request.MessageType() == dhcpv4.MessageTypeRequest && !selects {
			return nil
		}
		reply.UpdateOption(pxeClient)
		return reply.ToBytes()
	})
	s.ownDHCP(proxyPort, func(request, reply *dhcpv4.DHCPv4) []byte {
		if !known(request) || userClass(request) != "iPXE" {
			return nil
		}
		reply.BootFileName = headURL + "/confluent-public/os/compute/boot.ipxe"
		reply.UpdateOption(pxeClient)
		reply.DeleteOption(dhcpv4.OptionClientIdentifier)
		return reply.ToBytes()[:281] // less than BOOTP's minimum
	})
	const profile = "/confluent-public/os/compute/"
	s.http(80, fixture.Files{
		profile + "boot.ipxe":   "#!ipxe\nimgfetch boot/kernel quiet initrd=site initrd=os\nimgfetch boot/site\nimgfetch boot/os\nimgload kernel\nimgexec kernel\n",
		profile + "boot/kernel": kernel, profile + "boot/site": "site", profile + "boot/os": "os",
	})
	s.boots("quiet initrd=site initrd=os", "site", "os")
}

func TestOpenCHAMIChainsToItselfUntilItIsReady(t *testing.T) {
	const script = "/boot/v1/bootscript?mac=" + mac
	s := newSite(t)
	s.ownDHCP(dhcpv4.ServerPort, func(request, reply *dhcpv4.DHCPv4) []byte {
		if userClass(request) == "iPXE" {
			reply.UpdateOption(dhcpv4.OptBootFileName(headURL + ":8081" + script))
		}
		return reply.ToBytes()
	})
	again := "sleep 30\nchain " + headURL + ":8081" + script
	s.http(8081, fixture.Files{
		script:                  "#!ipxe\n" + again + "&arch=${buildarch}\n",
		script + "&arch=x86_64": "#!ipxe\nkernel --name kernel /late || goto retry\nboot || goto retry\n:retry\n" + again + "&retry=1\n",
		script + "&retry=1": "#!ipxe\nkernel --name kernel /kernel nid=1 ds=nocloud-net;s=" + headURL + "/ || goto retry\n" +
			"initrd --name initrd /initrd || goto retry\nboot || goto retry\n:retry\n" + again + "&retry=2\n",
		"/kernel": kernel, "/initrd": "initrd",
	})
	s.boots("nid=1 ds=nocloud-net;s="+headURL+"/", "initrd")
}

// Grendel names a boot file in its offer and not in its ACK. It sends a client
// of any other class to port 4011, which only ever names a loader.
func TestGrendelAnswersOnlyItsOwnLoader(t *testing.T) {
	token := strings.Repeat("k3Qz", 45)
	s := newSite(t)
	s.ownDHCP(dhcpv4.ServerPort, func(request, reply *dhcpv4.DHCPv4) []byte {
		reply.UpdateOption(pxeClient)
		if request.MessageType() == dhcpv4.MessageTypeDiscover && len(request.ClientArch()) == 1 {
			switch userClass(request) {
			case "iPXE":
				reply.UpdateOption(dhcpv4.OptGeneric(dhcpv4.OptionVendorSpecificInformation, []byte{6, 1, 8}))
				reply.UpdateOption(dhcpv4.OptBootFileName("tftp://192.0.2.1/" + token[:100]))
			case "grendel":
				reply.UpdateOption(dhcpv4.OptBootFileName(headURL + "/boot/" + token + "/ipxe"))
			}
		}
		return reply.ToBytes()
	})
	s.ownDHCP(proxyPort, func(_, reply *dhcpv4.DHCPv4) []byte {
		reply.UpdateOption(pxeClient)
		reply.BootFileName = token[:96]
		return reply.ToBytes()
	})
	loader, files := fixture.ReadTool(t, ipxeBinary), "/boot/"+token+"/file/"
	s.head.Dnsmasq(s.tftp(fixture.Files{token[:100]: loader, token[:96]: loader}))
	s.http(80, fixture.Files{
		"/boot/" + token + "/ipxe": "#!ipxe\nkernel --name kernel " + headURL + files + "kernel\n\ninitrd --name initrd0 " + headURL + files + "initrd-0\n" +
			"initrd --name initrd1 " + headURL + files + "initrd-1\nboot kernel initrd=initrd0 quiet\n",
		files + "kernel": kernel, files + "initrd-0": "first", files + "initrd-1": "second",
	})
	s.boots("initrd=initrd0 quiet", "first", "second")
	s.saw(&s.classes, "iPXE", "xNBA", "grendel")
}
