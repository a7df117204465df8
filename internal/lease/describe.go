package lease

import (
	"cmp"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/script/env"
)

// BootFile returns the name of the file to boot, which may hold settings.
func (h *Held) BootFile() (string, error) {
	if h.noProxy != nil {
		return "", h.noProxy
	}
	file, _ := h.Lease().Boot()
	if file = cmp.Or(h.cfg.BootFile, file); file == "" {
		return "", env.NoBootFile(noBootFile(h.request, h.Lease()))
	}
	return file, nil
}

// Describe returns the link as a config sees it.
func (h *Held) Describe() env.Link {
	link, lease := h.link.Describe(), h.Lease()
	link.MAC, link.Platform = h.request.Identity.MAC, platformOf(h.request.Arch)
	link.Address = env.Address{Prefix: lease.Addr, Gateway: lease.Gateway(), DNS: lease.DNS}
	link.DHCP = describeReply(&lease.Reply)
	if h.request.IPv6 {
		link.DHCP.Options = nil // scripts know options by DHCPv4's numbers
	}
	if lease.Proxy != nil {
		link.Proxy = describeReply(lease.Proxy)
	}
	return link
}

func describeReply(r *dhcp.Reply) env.Reply {
	reply := env.Reply{NextServer: r.NextServer, BootFile: r.File, ServerName: r.ServerName, Options: map[uint8][]byte{}}
	for code, value := range r.Options {
		reply.Options[uint8(code)] = value
	}
	return reply
}

// Route returns what a download needs to know of the network.
func (h *Held) Route() fetch.Route {
	lease := h.Lease()
	_, server := lease.Boot()
	return fetch.Route{
		Interface: h.request.Interface, Address: lease.Addr.Addr(), HostName: lease.HostName, BootServer: server,
		DNS: lease.DNS, Search: lease.Search, NTP: lease.NTP, Syslog: lease.Syslog,
	}
}
