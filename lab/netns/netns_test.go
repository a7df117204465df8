package netns_test

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/netns"
)

func TestMain(m *testing.M) {
	netns.Isolate()
	m.Run()
}

func TestHostIsOutOfReach(t *testing.T) {
	links, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	for _, link := range links {
		if link.Flags&net.FlagUp != 0 && link.Flags&net.FlagLoopback == 0 {
			t.Errorf("the test process has the interface %s", link.Name)
		}
	}
}

func TestServerStopsAndStarts(t *testing.T) {
	root := t.TempDir()
	if err := os.WriteFile(filepath.Join(root, "file"), []byte("content"), 0o600); err != nil {
		t.Fatal(err)
	}
	head, node := netns.New(t), netns.Own(t)
	head.Bridge("br0")
	head.AddAddr("br0", netns.HeadAddr+"/24")
	head.Plug("br0", node, netns.Interface)
	node.AddAddr(netns.Interface, "192.0.2.2/24")
	const url = "http://" + netns.HeadAddr + "/file"

	web := head.Nginx(root)
	web.Stop()
	if _, stderr, err := node.Exec("curl", "--noproxy", "*", "-fsS", url); err == nil || !strings.Contains(stderr, "connect") {
		t.Errorf("with nginx stopped, curl said %q: %v", stderr, err)
	}
	web.Start()
	if got := node.Run("curl", "--noproxy", "*", "-fsS", url); got != "content" {
		t.Errorf("got %q", got)
	}
}

func TestNamespacesAreApart(t *testing.T) {
	head, node := netns.Pair(t)
	head.Dnsmasq("dhcp-range=192.0.2.100,192.0.2.200")
	if got := head.Run("ss", "-Hlun"); !strings.Contains(got, ":67") {
		t.Errorf("the head listens on %q", got)
	}
	if got := node.Run("ss", "-Hlun"); got != "" {
		t.Errorf("the node listens on %q", got)
	}
}

func TestTheHostsDisksAreHidden(t *testing.T) {
	if found := netns.New(t).Run("find", "/sys/bus", "-path", "/sys/bus/pci/devices/*"); found != "" {
		t.Errorf("a node sees %s", found)
	}
}
