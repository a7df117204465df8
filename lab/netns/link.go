package netns

import (
	"fmt"
	"os"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Pair's names and addresses, from the ranges set aside for documentation.
const (
	Interface = "eth0"
	HeadAddr  = "192.0.2.1"
	HeadAddr6 = "2001:db8::1"
)

// Pair returns two new namespaces with a cable between them, named Interface at
// both ends. The head has HeadAddr/24 and HeadAddr6/64. The node has no address.
func Pair(t testing.TB) (head, node *Namespace) {
	t.Helper()
	head, node = New(t), New(t)
	head.Cable(Interface, node, Interface)
	head.AddAddr(Interface, HeadAddr+"/24", HeadAddr6+"/64")
	return head, node
}

// Cable joins a new interface here to a new one in peer, and raises both.
func (n *Namespace) Cable(name string, peer *Namespace, peerName string) {
	n.t.Helper()
	veth := netlink.NewVeth(netlink.NewLinkAttrs())
	veth.Name, veth.PeerName, veth.PeerNamespace = name, peerName, netlink.NsFd(peer.file.Fd())
	n.check(n.Do(func() error { return netlink.LinkAdd(veth) }))
	n.Up(name)
	peer.Up(peerName)
	if n.own || peer.own { // a later test may want the name
		n.t.Cleanup(func() { n.check(n.Do(func() error { return netlink.LinkDel(veth) })) })
	}
}

// Bridge makes a switch, which is also this namespace's interface on it.
func (n *Namespace) Bridge(name string) {
	n.t.Helper()
	// A bridge with no address of its own changes it as ports are added.
	bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs(), MulticastSnooping: new(false)}
	bridge.Name, bridge.HardwareAddr = name, []byte{2, 0, 0, 0, 0, 1}
	n.check(n.Do(func() error { return netlink.LinkAdd(bridge) }))
	n.Up(name)
}

// Plug cables a new interface in peer to a bridge here, and returns the name of
// the bridge's port.
func (n *Namespace) Plug(bridge string, peer *Namespace, peerName string) (port string) {
	n.t.Helper()
	port = fmt.Sprint("port", n.ports)
	n.ports++
	n.Cable(port, peer, peerName)
	n.edit(bridge, func(master netlink.Link) error {
		return netlink.LinkSetMaster(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: port}}, master)
	})
	return port
}

// Up raises an interface. Its IPv6 link-local address is usable at once.
func (n *Namespace) Up(name string) {
	n.t.Helper()
	n.Sysctl("ipv6/conf/"+name+"/accept_dad", "0")
	n.edit(name, netlink.LinkSetUp)
}

// AddAddr gives an interface addresses, each written with its subnet's length.
func (n *Namespace) AddAddr(name string, prefixes ...string) {
	n.t.Helper()
	for _, prefix := range prefixes {
		addr, err := netlink.ParseAddr(prefix)
		n.check(err)
		addr.Flags = unix.IFA_F_NODAD
		n.edit(name, func(link netlink.Link) error { return netlink.AddrAdd(link, addr) })
	}
}

// Sysctl sets a file under /proc/sys/net.
func (n *Namespace) Sysctl(path, value string) {
	n.t.Helper()
	n.check(n.Do(func() error { return os.WriteFile("/proc/sys/net/"+path, []byte(value), 0) }))
}

func (n *Namespace) edit(name string, change func(netlink.Link) error) {
	n.t.Helper()
	if err := n.Do(func() error {
		link, err := netlink.LinkByName(name)
		if err != nil {
			return err
		}
		return change(link)
	}); err != nil {
		n.t.Fatalf("interface %s: %v", name, err)
	}
}
