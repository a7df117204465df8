package provisioners

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/netns"
)

const (
	mac, hyphenated = "00:02:c9:aa:00:11", "00-02-c9-aa-00-11"
	nodeAddr        = "192.0.2.17"
	headURL         = "http://" + netns.HeadAddr

	ipxeBinary     = "/usr/lib/ipxe/undionly.kpxe"
	pxelinuxBinary = "/usr/lib/PXELINUX/pxelinux.0"
)

var kernel = string(sample.BzImage())

func TestMain(m *testing.M) {
	netns.Isolate()
	m.Run()
}

// A site is a head and one node.
type site struct {
	t          *testing.T
	head, node *netns.Namespace
	flags      []string // for the node's ibboot

	mu sync.Mutex
	// asked holds each HTTP request's path and query, and classes the user
	// class of each DISCOVER that the test's own DHCP server saw.
	asked, classes []string
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{t: t}
	s.head, s.node = netns.Pair(t)
	s.node.Run("ip", "link", "set", netns.Interface, "address", mac)
	return s
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) note(list *[]string, entry string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*list = append(*list, entry)
}

func (s *site) saw(list *[]string, want ...string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(*list, want) {
		s.t.Errorf("the server saw\n%s\nwant\n%s", strings.Join(*list, "\n"), strings.Join(want, "\n"))
	}
}

// http serves files by their path and query, or else by their path.
func (s *site) http(port int, files fixture.Files) {
	var listener net.Listener
	s.check(s.head.Do(func() (err error) {
		listener, err = net.Listen("tcp4", fmt.Sprint(":", port))
		return err
	}))
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.note(&s.asked, r.RequestURI)
		content, ok := files[r.RequestURI]
		if !ok {
			content, ok = files[r.URL.Path]
		}
		if !ok {
			http.NotFound(w, r)
		} else if _, err := io.WriteString(w, content); err != nil {
			s.t.Error(err)
		}
	})}
	s.serve(server, func() error { return server.Serve(listener) })
}

func (s *site) serve(server io.Closer, loop func() error) {
	done := make(chan error, 1)
	go func() { done <- loop() }()
	s.t.Cleanup(func() {
		s.check(server.Close())
		if err := <-done; !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
			s.t.Error(err)
		}
	})
}

// tftp returns the lines with which dnsmasq serves the files.
func (s *site) tftp(files fixture.Files) string {
	root := s.t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		s.check(os.MkdirAll(filepath.Dir(path), 0o755))
		s.check(os.WriteFile(path, []byte(content), 0o644))
	}
	return "enable-tftp\ntftp-root=" + root
}

// dnsmasq reserves the node's address, and takes further lines.
func (s *site) dnsmasq(lines ...string) {
	s.head.Dnsmasq(append(lines, "dhcp-range=192.0.2.0,static", "dhcp-host="+mac+","+nodeAddr+",n01")...)
}

// dhcpd reserves the node's address in ISC's server, and takes further statements.
func (s *site) dhcpd(statements string) {
	s.head.Dhcpd(netns.Interface, "authoritative; option arch code 93 = unsigned integer 16;", statements,
		"subnet 192.0.2.0 netmask 255.255.255.0 { next-server "+netns.HeadAddr+"; option routers "+netns.HeadAddr+"; }",
		"host n01 { hardware ethernet "+mac+"; fixed-address "+nodeAddr+"; }")
}

// ownDHCP stands in for a system that has a DHCP server of its own. It knows the
// node by chaddr alone. The answer function completes a reply, and returns its
// bytes or nil.
func (s *site) ownDHCP(port int, answer func(request, reply *dhcpv4.DHCPv4) []byte) {
	var conn *net.UDPConn
	s.check(s.head.Do(func() (err error) {
		conn, err = net.ListenUDP("udp4", &net.UDPAddr{Port: port})
		return err
	}))
	if port == dhcpv4.ServerPort {
		s.head.Run("ip", "route", "add", "255.255.255.255", "dev", netns.Interface)
	}
	s.serve(conn, func() error {
		for {
			packet := make([]byte, 1500)
			n, peer, err := conn.ReadFromUDP(packet)
			if err != nil {
				return err
			}
			request, err := dhcpv4.FromBytes(packet[:n])
			if err != nil {
				return err
			}
			reply, err := s.replyTo(request, port)
			if err != nil {
				return err
			}
			if reply == nil {
				continue
			}
			if peer.IP.IsUnspecified() {
				peer.IP = net.IPv4bcast
			}
			if packet = answer(request, reply); packet != nil {
				if _, err := conn.WriteToUDP(packet, peer); err != nil {
					return err
				}
			}
		}
	})
}

func (s *site) replyTo(request *dhcpv4.DHCPv4, port int) (*dhcpv4.DHCPv4, error) {
	head, kind := net.ParseIP(netns.HeadAddr), dhcpv4.MessageTypeAck
	switch {
	case request.ClientHWAddr.String() != mac || request.MessageType() == dhcpv4.MessageTypeRelease:
		return nil, nil
	case request.MessageType() == dhcpv4.MessageTypeDiscover:
		kind = dhcpv4.MessageTypeOffer
		s.note(&s.classes, userClass(request))
	}
	parts := []dhcpv4.Modifier{dhcpv4.WithMessageType(kind), dhcpv4.WithServerIP(head), dhcpv4.WithOption(dhcpv4.OptServerIdentifier(head))}
	if port == dhcpv4.ServerPort {
		parts = append(parts, dhcpv4.WithYourIP(net.ParseIP(nodeAddr)), dhcpv4.WithNetmask(net.CIDRMask(24, 32)), dhcpv4.WithLeaseTime(240))
	}
	return dhcpv4.NewReplyFromRequest(request, parts...)
}

// userClass reads option 77 as these servers do, with no length byte.
func userClass(request *dhcpv4.DHCPv4) string {
	return string(request.Options.Get(dhcpv4.OptionUserClassInformation))
}

type result struct {
	Action, Cmdline string
	Kernel          struct{ SHA256 string }
	Initrds         []struct{ SHA256 string }
}

func (s *site) run() (stdout, stderr string, err error) {
	args := []string{"boot", "-dry-run", "-json", "-port", netns.Interface, "-timeout", "90"}
	return s.node.Exec(fixture.Program(s.t, "./cmd/ibboot"), append(args, s.flags...)...)
}

func (s *site) ends(action string) (r result) {
	s.t.Helper()
	stdout, stderr, err := s.run()
	if err = errors.Join(err, json.Unmarshal([]byte(stdout), &r)); err != nil || r.Action != action {
		s.t.Fatalf("the action is %q, want %q: %v\n%s", r.Action, action, err, stderr)
	}
	return r
}

func (s *site) boots(cmdline string, initrds ...string) {
	s.t.Helper()
	r := s.ends("boot")
	got, want := []string{r.Cmdline, r.Kernel.SHA256}, []string{cmdline, fixture.Hash(kernel)}
	for _, initrd := range r.Initrds {
		got = append(got, initrd.SHA256)
	}
	for _, content := range initrds {
		want = append(want, fixture.Hash(content))
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("the node would boot\n%q, want\n%q", got, want)
	}
}

func (s *site) fails(parts ...string) {
	s.t.Helper()
	_, stderr, err := s.run()
	for _, part := range parts {
		if err == nil || !strings.Contains(stderr, part) {
			s.t.Errorf("want a failure with %q, got %v:\n%s", part, err, stderr)
		}
	}
}
