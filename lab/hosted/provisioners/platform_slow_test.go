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

func TestADHCPv6ServerThatIgnoresBIOS(t *testing.T) {
	s := newSite(t)
	s.head.Dnsmasq("dhcp-range=2001:db8::100,2001:db8::199,64,1h", "enable-ra", s.tftp(platformFiles),
		"dhcp-vendorclass=set:efi,enterprise:343,PXEClient:Arch:00007", "dhcp-ignore=tag:!efi",
		"dhcp-option=tag:efi,option6:bootfile-url,tftp://["+netns.HeadAddr6+"]/boot.ipxe")
	s.flags = []string{"-ip", "dhcp6"}
	s.boots("as=efi")
}
