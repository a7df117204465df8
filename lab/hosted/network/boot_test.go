package network

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/netns"
)

const (
	headURL  = "http://" + netns.HeadAddr
	bootFile = "dhcp-boot=" + headURL + "/boot.ipxe"
)

var stock = fixture.Files{
	"boot.ipxe": "#!ipxe\nkernel kernel address=${ip}\ninitrd initrd\nboot\n",
	"kernel":    string(sample.BzImage()),
	"initrd":    fixture.Noise(655360),
}

// publish writes files to a new folder, later ones over earlier ones.
func publish(t *testing.T, sets ...fixture.Files) (root string) {
	root = t.TempDir()
	for _, files := range sets {
		for name, content := range files {
			check(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o644))
		}
	}
	return root
}

// dryRun returns the command that boots from eth0 short of the kexec.
func dryRun(t *testing.T, options ...string) []string {
	return append([]string{fixture.Program(t, "./cmd/ibboot"), "boot", "-dry-run", "-json", "-port", eth0, "-timeout", "60"}, options...)
}

// boots checks that a dry run ends in the stock files and leaves nothing behind.
// It returns the kernel's command line and the log.
func boots(t *testing.T, node *netns.Namespace, command []string) (cmdline, log string) {
	t.Helper()
	stdout, log, err := node.Exec(command[0], command[1:]...)
	var r ibboot.Result
	if err != nil || json.Unmarshal([]byte(stdout), &r) != nil ||
		r.Kernel.SHA256 != fixture.Hash(stock["kernel"]) || len(r.Initrds) != 1 || r.Initrds[0].SHA256 != fixture.Hash(stock["initrd"]) {
		t.Fatalf("%v\n%s%s", err, log, stdout)
	}
	if left := state(node); left != "mtu 1500\n" {
		t.Errorf("left behind:\n%s", left)
	}
	return r.Cmdline, log
}

// fails checks that a dry run ends in no kernel, and returns the log.
func fails(t *testing.T, node *netns.Namespace, command []string) (log string) {
	t.Helper()
	stdout, log, err := node.Exec(command[0], command[1:]...)
	if err == nil || strings.Contains(stdout, `"kernel"`) {
		t.Fatalf("it would boot: %v\n%s%s", err, log, stdout)
	}
	return log
}

func TestOverridesAndSettingsInTheFileName(t *testing.T) {
	t.Parallel()
	head, node := netns.Pair(t)
	head.Nginx(publish(t, stock, fixture.Files{"02-00-00-00-00-07": stock["boot.ipxe"]}))
	head.Dnsmasq(pool, "dhcp-host=02:00:00:00:00:07,192.0.2.7", "dhcp-userclass=set:ours,site", "dhcp-boot=tag:ours,"+headURL+"/${mac:hexhyp}")
	cmdline, _ := boots(t, node, dryRun(t, "-mac", "02-00-00-00-00-07", "-user-class", "site"))
	contains(t, cmdline, "address=192.0.2.7")
}

func TestProxyDHCP(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{
		"menu":    `pxe-service=x86PC,"Boot",boot.ipxe`,
		"no menu": "pxe-prompt=Boot,0\ndhcp-boot=boot.ipxe",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			router, proxy, node := netns.New(t), netns.New(t), netns.New(t)
			router.Bridge("br0")
			router.AddAddr("br0", "192.0.2.1/24")
			router.Plug("br0", node, eth0)
			router.Plug("br0", proxy, eth0)
			proxy.AddAddr(eth0, "192.0.2.2/24")
			router.Dnsmasq(pool)
			proxy.Dnsmasq("dhcp-range=192.0.2.0,proxy", "enable-tftp", "tftp-root="+publish(t, stock), config)
			_, log := boots(t, node, dryRun(t))
			contains(t, log, "from 192.0.2.1", "tftp://192.0.2.2/")
		})
	}
}

func TestDHCPv6(t *testing.T) {
	t.Parallel()
	head, node := netns.Pair(t)
	head.Nginx(publish(t, stock))
	head.Dnsmasq(pool6, "enable-ra", "dhcp-option=option6:bootfile-url,http://["+netns.HeadAddr6+"]/boot.ipxe")
	// A link that has just come up has no address to ask from for a second.
	node.Run("ip", "link", "set", eth0, "down")
	node.Sysctl("ipv6/conf/eth0/accept_dad", "1")
	_, log := boots(t, node, dryRun(t, "-ip", "dhcp6"))
	if strings.Contains(log, "no-dhcp") {
		t.Errorf("a fault was reported:\n%s", log)
	}
}

func TestStaticAddressBehindARouter(t *testing.T) {
	t.Parallel()
	head, node := netns.Pair(t)
	head.AddAddr("lo", "198.51.100.1/32")
	head.Nginx(publish(t, stock))
	head.Dnsmasq("port=53", "host-record=boot.example,198.51.100.1")
	cmdline, _ := boots(t, node, dryRun(t, "-ip", "192.0.2.9/24,192.0.2.1,192.0.2.1", "-url", "http://boot.example/boot.ipxe"))
	contains(t, cmdline, "address=192.0.2.9")
	contains(t, fails(t, node, dryRun(t, "-ip", "192.0.2.9/24")), "no-bootfile: a static address names nothing to boot")
}

func TestLeaseIsRenewedDuringADownload(t *testing.T) {
	t.Parallel()
	head, node := netns.Pair(t)
	head.Nginx(publish(t, stock), "limit_rate 100k;")
	server := head.Dhcpd(eth0, `ping-check false; min-lease-time 4; max-lease-time 4;
		subnet 192.0.2.0 netmask 255.255.255.0 { range 192.0.2.100 192.0.2.199; filename "`+headURL+`/boot.ipxe"; }`)
	boots(t, node, dryRun(t))
	if renewals := strings.Count(server.Log(), "DHCPREQUEST for 192.0.2.100 from"); renewals < 2 {
		t.Errorf("%d renewals of a 4 s lease in a download of 6 s", renewals)
	}
}

func listen(t *testing.T, n *netns.Namespace, port int) (conn net.PacketConn) {
	check(t, n.Do(func() (err error) {
		conn, err = net.ListenPacket("udp4", fmt.Sprint(":", port))
		return err
	}))
	t.Cleanup(func() { check(t, conn.Close()) })
	check(t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
	return conn
}

func TestSyslog(t *testing.T) {
	t.Parallel()
	head, node := netns.Pair(t)
	head.Nginx(publish(t, stock))
	head.Dnsmasq(pool, bootFile, "dhcp-option=7,192.0.2.1", "dhcp-option=12,n1")
	// hear returns what the server is sent, up to a line that holds last.
	hear := func(server net.PacketConn, last string) (heard string) {
		for line := make([]byte, 2048); !strings.Contains(heard, last); {
			n, _, err := server.ReadFrom(line)
			if err != nil {
				t.Fatalf("%v, after:\n%s", err, heard)
			}
			heard += string(line[:n]) + "\n"
		}
		return heard
	}

	server := listen(t, head, 514)
	boots(t, node, dryRun(t, "-syslog", "dhcp"))
	contains(t, hear(server, "times: "), `<30>1 - n1 ibboot - - [ibboot@32473 stage="lease"] eth0: lease 192.0.2.`)

	server = listen(t, head, 5514)
	fails(t, node, dryRun(t, "-syslog", "192.0.2.1:5514", "-url", "http://user:secret@192.0.2.1/absent?token=secret"))
	heard := hear(server, "attempt 1: fetch-failed")
	if contains(t, heard, `<28>1 - n1 ibboot - - [ibboot@32473 stage="script" code="fetch-failed"] eth0: fetch-failed: `); strings.Contains(heard, "secret") {
		t.Errorf("a secret was logged:\n%s", heard)
	}

	boots(t, node, dryRun(t, "-syslog", "192.0.2.1:9")) // nobody listens there
}

func TestAPlanAndABootBothLookBesideGRUB(t *testing.T) {
	t.Parallel()
	head, node := netns.Pair(t)
	root := publish(t, stock, fixture.Files{"grub.0": "\xb2\x7f\xea\x00\x82" + strings.Repeat("\x00", 4096)})
	check(t, os.Mkdir(root+"/pxelinux.cfg", 0o755))
	const mac = "02:00:00:00:00:11"
	check(t, os.WriteFile(root+"/pxelinux.cfg/01-02-00-00-00-00-11", []byte("DEFAULT kernel\nAPPEND initrd=initrd\n"), 0o644))
	head.Dnsmasq(pool, "dhcp-boot=grub.0", "enable-tftp", "tftp-root="+root)
	booted, _ := boots(t, node, dryRun(t, "-mac", mac))
	node.AddAddr(eth0, "192.0.2.2/24")
	planned := node.Run(fixture.Program(t, "./cmd/ibboot"), "plan", "-arch", "amd64", "-mac", mac, "tftp://"+netns.HeadAddr+"/grub.0")
	contains(t, planned, "cmdline  "+booted, fixture.Hash(stock["initrd"]))
}
