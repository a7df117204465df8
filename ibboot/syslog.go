package ibboot

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/netip"
	"sync"

	"github.com/ibboot/ibboot/internal/fetch"
)

// forwardLog sends the log to the syslog server, if there is one, through this
// port. Stop sends what is left, and then ends that.
func (p leasedMachinePort) forwardLog(ctx context.Context) (stop func()) {
	route, server := p.Route(), p.cfg.Syslog
	if server == "dhcp" && len(route.Syslog) > 0 {
		server = netip.AddrPortFrom(route.Syslog[0], 514).String()
	}
	switch server {
	case "dhcp":
		p.status.Warn(errors.New("syslog=dhcp, but the lease names no log server (option 7)"))
		fallthrough
	case "":
		return func() {}
	}
	client := &fetch.Client{Interface: route.Interface, DNS: route.DNS, Search: route.Search}
	dial := func(ctx context.Context) (io.WriteCloser, error) { return client.Dial(ctx, "udp", server) }

	// The last lines are the ones most wanted, so they outlive ctx.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var sender sync.WaitGroup
	sender.Go(func() {
		p.cfg.backlog.Forward(ctx, dial, cmp.Or(route.HostName, route.Address.String()), p.status.Warn)
	})
	return func() {
		cancel()
		sender.Wait()
	}
}
