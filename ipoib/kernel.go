package ipoib

import (
	"context"
	"encoding/binary"
	"errors"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/smc"
)

// kernel is all that this package asks of the system.
type kernel struct {
	list        func() ([]netif.Link, error)
	get         func(index int) (netif.Link, error)
	addrs       func(name string) ([]netip.Prefix, error)
	up          func(name string) (netif.Undo, error)
	addChild    func(parent netif.Link, pkey uint16) (netif.Link, netif.Undo, error)
	setMode     func(name string, connected bool) error
	setMTU      func(name string, mtu int) (int, error)
	setIPv6     func(name string, on bool) (netif.Undo, error)
	waitCarrier func(ctx context.Context, name string) error
}

var linux = kernel{
	netif.List, netif.ByIndex, netif.Addrs, netif.Up, netif.AddIPoIB, setMode, netif.SetMTU, netif.SetIPv6, netif.WaitCarrier,
}

func setMode(name string, connected bool) error {
	file, err := os.OpenFile("/sys/class/net/"+name+"/mode", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(modeName(connected) + "\n")
	if errors.Is(err, unix.EINVAL) {
		err = errors.New("the driver has no connected mode for this port")
	}
	return errors.Join(err, file.Close())
}

func modeName(connected bool) string {
	if connected {
		return "connected"
	}
	return "datagram"
}

// family returns a port's parent interface followed by its children, or nothing.
// Names follow the order of probing, so only the GUID in the address counts.
func (k kernel) family(guid smc.GUID) ([]netif.Link, error) {
	links, err := k.list()
	if err != nil || guid == 0 {
		return nil, err
	}
	var family []netif.Link
	for _, l := range links {
		ours := l.Type == unix.ARPHRD_INFINIBAND && len(l.Addr) == 20 && smc.GUID(binary.BigEndian.Uint64(l.Addr[12:])) == guid
		// A bond has the same address but no key, so an interface with a key is
		// preferred. On an old kernel the parent has no key either.
		if ours && l.Parent == 0 && (family == nil || l.PKey != 0) {
			family = []netif.Link{l}
		}
	}
	for _, l := range links {
		if family != nil && l.Parent == family[0].Index && l.PKey != 0 {
			family = append(family, l)
		}
	}
	return family, nil
}

// Interfaces returns the names of a port's IPoIB interfaces, the parent first.
// It changes nothing.
func Interfaces(port smc.GUID) ([]string, error) {
	family, err := linux.family(port)
	var names []string
	for _, l := range family {
		names = append(names, l.Name)
	}
	return names, err
}
