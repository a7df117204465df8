package ibboot

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/netip"
	"strconv"
	"sync"

	"github.com/ibboot/ibboot/internal/fetch/web"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/report/syslog"
)

// syslogFields returns what a log server can sort a line by.
func syslogFields(e report.Event) []syslog.Field {
	switchPort := ""
	if e.Place.SwitchGUID != "" {
		switchPort = strconv.Itoa(e.Place.SwitchPort)
	}
	return []syslog.Field{
		{Name: "port_guid", Value: e.Place.GUID},
		{Name: "switch_guid", Value: e.Place.SwitchGUID},
		{Name: "switch_name", Value: e.Place.SwitchName},
		{Name: "switch_port", Value: switchPort},
		{Name: "stage", Value: string(e.Stage)},
		{Name: "code", Value: e.Code},
		{Name: "result", Value: e.Result},
	}
}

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
	client := &web.Client{Interface: route.Interface, DNS: route.DNS, Search: route.Search}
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
