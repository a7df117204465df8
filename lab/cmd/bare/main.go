// Bare is the least that can boot over InfiniBand, as a floor for benchmarks.
// As PID 1 it joins, does DHCP, downloads and loads, with no checks, no script
// and none of ibboot's code. Its arguments are the kernel's URL, the initrd's,
// and the words of the command line.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/server4"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

func main() {
	loadModules()
	link := join()
	check(netlink.AddrAdd(link, &netlink.Addr{IPNet: lease(link.Attrs().HardwareAddr[14:])}))
	kernel, initrd := download(os.Args[1]), download(os.Args[2])
	check(unix.KexecFileLoad(kernel, initrd, strings.Join(os.Args[3:], " "), 0))
	check(unix.Reboot(unix.LINUX_REBOOT_CMD_KEXEC))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[V any](v V, err error) V {
	check(err)
	return v
}

// loadModules loads /lib/modules/*.ko, each with any parameters in *.ko.args.
func loadModules() {
	for _, path := range must(filepath.Glob("/lib/modules/*.ko")) {
		args, err := os.ReadFile(path + ".args")
		if !os.IsNotExist(err) {
			check(err)
		}
		check(unix.InitModule(must(os.ReadFile(path)), string(args)))
	}
}

func join() netlink.Link {
	check(netlink.LinkSetUp(must(netlink.LinkByName("ib0"))))
	fmt.Println("bare: waiting for carrier")
	for {
		if link := must(netlink.LinkByName("ib0")); link.Attrs().RawFlags&unix.IFF_LOWER_UP != 0 {
			return link
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func lease(mac net.HardwareAddr) *net.IPNet {
	conn := must(server4.NewIPv4UDPConn("ib0", &net.UDPAddr{Port: dhcpv4.ClientPort}))
	ask := func(m *dhcpv4.DHCPv4) *dhcpv4.DHCPv4 {
		m.SetBroadcast()
		reply := make([]byte, 1500)
		for {
			must(conn.WriteTo(m.ToBytes(), &net.UDPAddr{IP: net.IPv4bcast, Port: dhcpv4.ServerPort}))
			check(conn.SetReadDeadline(time.Now().Add(250 * time.Millisecond)))
			if n, err := conn.Read(reply); !os.IsTimeout(err) {
				check(err)
				return must(dhcpv4.FromBytes(reply[:n]))
			}
		}
	}
	ack := ask(must(dhcpv4.NewRequestFromOffer(ask(must(dhcpv4.NewDiscovery(mac))))))
	return &net.IPNet{IP: ack.YourIPAddr, Mask: ack.SubnetMask()}
}

// download returns the descriptor of a file in memory.
func download(url string) int {
	response, err := http.Get(url)
	check(err)
	file := os.NewFile(uintptr(must(unix.MemfdCreate("download", 0))), url)
	// Hiding the file's ReadFrom keeps the large buffer in use.
	must(io.CopyBuffer(struct{ io.Writer }{file}, response.Body, make([]byte, 1<<20)))
	check(response.Body.Close())
	return must(unix.Dup(int(file.Fd())))
}
