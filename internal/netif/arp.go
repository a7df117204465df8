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
	path := "/proc/sys/net/ipv4/conf/" + name + "/arp_ignore"
	was, err := os.ReadFile(path)
	if err == nil {
		err = os.WriteFile(path, []byte("1"), 0)
	}
	if err != nil {
		return nothing, fmt.Errorf("%s may answer ARP for other interfaces: %w", name, err)
	}
	return func() error {
		if err := os.WriteFile(path, was, 0); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}, nil
}
