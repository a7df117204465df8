package ibboot

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"

	"github.com/ibboot/ibboot/internal/dhcp"
)

// forwardLog sends the log to the syslog server, if there is one, until stop
// has sent what is left.
func (b *boot) forwardLog(ctx context.Context, j *journal) (stop func()) {
	lease := b.link.address.current()
	conn, err := b.dialSyslog(ctx, lease)
	if conn == nil {
		b.log.warn(err)
		return func() {}
	}
	// The last lines are the ones most wanted, so they outlive ctx.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var sender sync.WaitGroup
	sender.Go(func() {
		host := cmp.Or(lease.HostName, lease.Addr.Addr().String())
		b.log.warn(errors.Join(j.syslog.Forward(ctx, conn, host), conn.Close()))
	})
	return func() {
		cancel()
		sender.Wait()
	}
}

func (b *boot) dialSyslog(ctx context.Context, lease *dhcp.Lease) (net.Conn, error) {
	server := b.link.cfg.Syslog
	switch {
	case server == "":
		return nil, nil
	case server == "dhcp" && len(lease.Syslog) == 0:
		return nil, errors.New("syslog=dhcp, but the lease names no log server (option 7)")
	case server == "dhcp":
		server = netip.AddrPortFrom(lease.Syslog[0], 514).String()
	}
	host, port, err := net.SplitHostPort(server)
	if err != nil {
		return nil, err
	}
	addr, err := b.lookup(ctx, host)
	if err != nil {
		return nil, err
	}
	var dialer net.Dialer
	return dialer.DialContext(ctx, "udp", net.JoinHostPort(addr.String(), port))
}
