package dhcp

import (
	"bytes"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

func pxeServer(addr, gives netip.Addr, file string, vendor ...byte) server {
	s := server{addr: addr, gives: gives, file: file, options: dhcpv4.Options{dhcpv4.OptionClassIdentifier.Code(): []byte(pxeClient)}}
	if vendor != nil {
		s.options[dhcpv4.OptionVendorSpecificInformation.Code()] = vendor
	}
	return s
}

func TestPort4011(t *testing.T) {
	var none netip.Addr
	third := netip.MustParseAddr("192.0.2.3")
	pool := server{addr: other, gives: node}
	menu := []byte{pxeMenu, 4, 0x80, 0, 1, 'x'}
	listed := append([]byte{pxeServers, 7, 0x80, 0, 1, 192, 0, 2, 3}, menu...)
	item := []byte{pxeBootItem, 4, 0x80, 0, 0, 0, 255}
	for name, c := range map[string]struct {
		servers []server
		asked   netip.Addr
		item    []byte
		file    string
	}{
		"the address server has no file": {[]server{pxeServer(head, node, "")}, head, nil, "answer"},
		"a proxy has no file":            {[]server{pool, pxeServer(head, none, "")}, head, nil, "answer"},
		"a proxy has a menu":             {[]server{pool, pxeServer(head, none, "", menu...)}, head, item, "answer"},
		"the menu names its server":      {[]server{pool, pxeServer(head, none, "", listed...)}, third, item, "answer"},
		"the menu outranks the file":     {[]server{pxeServer(head, node, "file", menu...)}, head, item, "answer"},
		"the menu is to be skipped":      {[]server{pxeServer(head, node, "file", append([]byte{pxeControl, 1, 8}, menu...)...)}, none, nil, "file"},
		"the menu boots the local disk":  {[]server{pxeServer(head, node, "", pxeMenu, 4, 0, 0, 1, 'x')}, none, nil, ""},
		"the offer has the file":         {[]server{pxeServer(head, node, "file")}, none, nil, "file"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := serving(c.servers...)
				cfg := n.config()
				lease := mustAcquire(t, cfg)
				var asked netip.Addr
				n.serve = func(d datagram) []datagram {
					m := read4(d)
					if asked = d.peer.Addr(); d.peer.Port() != 4011 || m.ClientIPAddr.String() != node.String() ||
						!bytes.Equal(m.Options[dhcpv4.OptionVendorSpecificInformation.Code()], c.item) || m.Options[77] == nil || m.Options[93] == nil || m.Options[97] == nil {
						t.Errorf("sent to %v:\n%s", d.peer, m.Summary())
					}
					return pxeServer(asked, none, "answer", c.item...).serve(d)
				}
				lease, err := AskProxy(t.Context(), cfg, lease)
				if err != nil {
					t.Fatal(err)
				}
				if file, _ := lease.Boot(); file != c.file || asked != c.asked || lease.Addr.Addr() != node {
					t.Errorf("asked %v, and got %q with %v", asked, file, lease)
				}
			})
		})
	}
}

func TestSilentBootServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := serving(pxeServer(head, node, ""))
		cfg := n.config()
		lease := mustAcquire(t, cfg)
		n.serve = serving().serve
		_, err := AskProxy(within(t, time.Minute), cfg, lease)
		if err == nil || !strings.Contains(err.Error(), "192.0.2.1 said to ask it for the boot file on UDP port 4011") {
			t.Errorf("got %v", err)
		}
	})
}
