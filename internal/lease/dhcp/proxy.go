package dhcp

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
)

const pxeClient = "PXEClient"

// PXE's options, inside option 43.
const (
	pxeControl  = 6
	pxeServers  = 8
	pxeMenu     = 9
	pxeBootItem = 71

	pxeSkipMenu = 8 // a bit of pxeControl
)

// ipxeNoProxy, inside option 175, is a server's word that there is no proxy.
const ipxeNoProxy = 176

// proxyFor is how long a boot server has to answer.
const proxyFor = 12 * time.Second

// AskProxy gets the boot file from a server that said to ask for it on port
// 4011, which takes an interface that has the lease's address. It returns a
// lease that includes the answer, or at once l itself if there is nobody to ask.
func AskProxy(ctx context.Context, cfg Config, l *Lease) (*Lease, error) {
	cfg.Unanswered = nil
	source := &l.Reply
	if l.File == "" && l.Proxy != nil && number(l.inner(optIPXE)[ipxeNoProxy], 1) == 0 {
		source = l.Proxy
	}
	// The first answer may be a menu, whose first item takes a second question.
	for range 2 {
		server, item, ok := source.question()
		if !ok {
			break
		}
		err := newClient(cfg).transact(ctx, func(t *transaction) (err error) {
			source, err = t.askProxy(l.Addr.Addr(), server, item)
			return err
		})
		if err != nil {
			return nil, err
		}
		answered := *l
		answered.Proxy = source
		if l = &answered; item != nil {
			break
		}
	}
	return l, nil
}

func (t *transaction) askProxy(self, server netip.Addr, item []byte) (reply *Reply, err error) {
	t.giveUp = time.Now().Add(proxyFor)
	settled, err := t.exchange(func() ([]byte, netip.AddrPort) {
		m := t.message4()
		m.ClientIPAddr, m.Options[dhcpv4.OptionServerIdentifier.Code()] = self.AsSlice(), server.AsSlice()
		if item != nil {
			m.Options[dhcpv4.OptionVendorSpecificInformation.Code()] = []byte{pxeBootItem, 4, item[0], item[1], 0, 0, 255}
		}
		return m.ToBytes(), netip.AddrPortFrom(server, proxyPort)
	}, func(a answer) bool {
		reply = &a.lease.Reply
		return a.verdict != refused
	})
	if err == nil && !settled {
		err = fmt.Errorf("%s said to ask it for the boot file on UDP port %d, and does not answer there", server, proxyPort)
		if t.status.Problem != "" {
			err = fmt.Errorf("%w; %s", err, t.status.Problem)
		}
	}
	return reply, err
}

// speaksPXE reports whether the server can be asked on port 4011.
func (r *Reply) speaksPXE() bool {
	return r.Server.Is4() && strings.HasPrefix(string(r.option4(dhcpv4.OptionClassIdentifier)), pxeClient)
}

// answersMenu reports whether the reply is about an item of a boot menu.
func (r *Reply) answersMenu() bool {
	return r.inner(dhcpv4.OptionVendorSpecificInformation)[pxeBootItem] != nil
}

// inner returns the options inside an option; of a malformed one, none.
func (r *Reply) inner(code dhcpv4.OptionCode) dhcpv4.Options {
	o := dhcpv4.Options{}
	if o.FromBytes(r.option4(code)) != nil {
		return nil
	}
	return o
}

// question says whom to ask for the boot file, if anyone, and for which item of
// the server's menu, if it has one. Nobody is there to choose, so it is the
// first, as when the menu times out.
func (r *Reply) question() (server netip.Addr, item []byte, ok bool) {
	if !r.speaksPXE() {
		return server, nil, false
	}
	pxe := r.inner(dhcpv4.OptionVendorSpecificInformation)
	menu := pxe[pxeMenu]
	if len(menu) < 2 || r.File != "" && number(pxe[pxeControl], 1)&pxeSkipMenu != 0 {
		return r.Server, nil, r.File == ""
	}
	if item = menu[:2]; number(item, 2) == 0 { // the local disk
		return server, nil, false
	}
	// Each entry of the list is an item, a count, and that many addresses.
	for list := pxe[pxeServers]; len(list) >= 3 && len(list) >= 3+4*int(list[2]); {
		end := 3 + 4*int(list[2])
		if listed := firstAddr(list[3:end]); usable(listed) && bytes.Equal(list[:2], item) {
			return listed, item, true
		}
		list = list[end:]
	}
	return r.Server, item, true
}
