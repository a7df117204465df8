//go:build slow

package provisioners

import "testing"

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
