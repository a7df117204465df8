package web

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch/timing"
	"github.com/ibboot/ibboot/internal/retry"
)

const (
	dnsPort = 53

	unknownHostAdvice = "check the name's spelling, and the name servers and domain that DHCP gives (options 6, 15 and 119); or put an address in the URL"
	nameServerAdvice  = "check that DHCP names a name server (option 6, or 23 in DHCPv6) that is in reach of this network; or put an address in the URL"
)

// Dial connects to an address through the Client's interface and name servers.
// It is for datagrams, and so takes a host's first address. For a network
// without ports, such as "ip4:1", the address is only a host.
func (c *Client) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if host, port, err := net.SplitHostPort(address); err == nil {
		servers, err := c.Addresses(ctx, host, port)
		if err != nil {
			return nil, err
		}
		address = servers[0].String()
	}
	return (&net.Dialer{Control: c.Interface.Bind}).DialContext(ctx, network, address)
}

// Lookup returns the addresses of a host, which may itself be an address.
func (c *Client) Lookup(ctx context.Context, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr.Unmap()}, nil
	}
	if host == "" {
		return nil, retry.Permanentf("the URL names no host")
	}
	if c.Network != nil {
		return c.Network.Lookup(host), nil
	}
	if len(c.DNS) == 0 {
		addrs, err := lookup(ctx, net.DefaultResolver, host)
		if unknownName(err) {
			return nil, advise(retry.Permanentf("the name %q is not known", host), unknownHostAdvice)
		}
		if err != nil {
			return nil, advise(err, nameServerAdvice)
		}
		return addrs, nil
	}
	for _, name := range c.fullNames(host) {
		if addrs, err := c.askServers(ctx, name); !unknownName(err) {
			return addrs, err
		}
	}
	return nil, advise(retry.Permanentf("the name %q is not known to the name servers %v", host, c.DNS), unknownHostAdvice)
}

// fullNames lists what host may stand for, each ending in a dot so that this
// machine's own search list plays no part.
func (c *Client) fullNames(host string) []string {
	if strings.HasSuffix(host, ".") {
		return []string{host}
	}
	var names []string
	for _, domain := range c.Search {
		names = append(names, host+"."+strings.Trim(domain, ".")+".")
	}
	if strings.Contains(host, ".") {
		return append([]string{host + "."}, names...)
	}
	return append(names, host+".")
}

func (c *Client) askServers(ctx context.Context, name string) ([]netip.Addr, error) {
	for _, server := range c.DNS {
		resolver := &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return (&net.Dialer{Control: c.Interface.Bind}).DialContext(ctx, network, netip.AddrPortFrom(server, dnsPort).String())
		}}
		ctx, cancel := context.WithTimeout(ctx, timing.NameServer)
		addrs, err := lookup(ctx, resolver, name)
		cancel()
		if err == nil || unknownName(err) {
			return addrs, err
		}
	}
	return nil, advise(fmt.Errorf("no answer for %q from the name servers %v", name, c.DNS), nameServerAdvice)
}

func lookup(ctx context.Context, r *net.Resolver, name string) ([]netip.Addr, error) {
	addrs, err := r.LookupNetIP(ctx, "ip", name)
	for i := range addrs {
		addrs[i] = addrs[i].Unmap()
	}
	return addrs, err
}

func unknownName(err error) bool {
	failure, ok := errors.AsType[*net.DNSError](err)
	return ok && failure.IsNotFound
}

// Addresses returns where a host's port is.
func (c *Client) Addresses(ctx context.Context, host, port string) ([]netip.AddrPort, error) {
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return nil, retry.Permanentf("the port %q is not from 1 to 65535", port)
	}
	addrs, err := c.Lookup(ctx, host)
	var servers []netip.AddrPort
	for _, addr := range addrs {
		servers = append(servers, netip.AddrPortFrom(addr, uint16(number)))
	}
	return servers, err
}

// WithAddress names the server in place of the system call that failed.
func WithAddress(server netip.AddrPort, err error) error {
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		return fmt.Errorf("%v: %w", server, call.Err)
	}
	return err
}
