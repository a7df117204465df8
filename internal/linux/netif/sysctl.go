package netif

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"slices"
)

// OwnARP makes an interface answer ARP only for addresses of its own. By default
// it answers for all of the machine's, and so draws traffic away from another
// port on the same network. One that has an IPv4 address is in service, and is
// left alone.
func OwnARP(name string) (Undo, error) {
	held, err := Addrs(name)
	if err != nil || slices.ContainsFunc(held, func(p netip.Prefix) bool { return p.Addr().Is4() }) {
		return nothing, err
	}
	undo, err := setSysctl("ipv4", name, "arp_ignore", "1")
	if err != nil {
		return nothing, fmt.Errorf("%s may answer ARP for other interfaces: %w", name, err)
	}
	return undo, nil
}

// SetIPv6 turns IPv6 on or off for an interface. Turning it off is no error on a
// kernel that has none.
func SetIPv6(name string, on bool) (Undo, error) {
	disable := "1"
	if on {
		disable = "0"
	}
	undo, err := setSysctl("ipv6", name, "disable_ipv6", disable)
	switch {
	case err == nil:
		return undo, nil
	case !on && errors.Is(err, fs.ErrNotExist):
		return nothing, nil
	}
	return nothing, fmt.Errorf("switching IPv6 on %s: %w", name, err)
}

func setSysctl(protocol, name, key, value string) (Undo, error) {
	link, err := Get(name)
	if err != nil {
		return nil, err
	}
	path := func() string { return fmt.Sprintf("/proc/sys/net/%s/conf/%v/%s", protocol, link.Interface, key) }
	was, err := os.ReadFile(path())
	if err != nil {
		return nil, err
	}
	return func() error {
		if err := os.WriteFile(path(), was, 0); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}, os.WriteFile(path(), []byte(value), 0)
}
