//go:build slow

package provisioners

import (
	"testing"

	"github.com/ibboot/ibboot/lab/netns"
)

// It takes some 20 s to be sure of silence.
func TestAServerThatIgnoresBIOS(t *testing.T) {
	t.Parallel()
	for name, rpFilter := range map[string]string{"by UDP": "0", "by a packet socket": "1"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.node.Run("sh", "-c", "echo "+rpFilter+" >/proc/sys/net/ipv4/conf/all/rp_filter")
			s.dnsmasq(tagUEFI, uefiScript, "dhcp-ignore=tag:!efi")
			s.http(80, platformFiles)
			s.boots("as=efi")
		})
	}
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
