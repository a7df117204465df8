package servers

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/netns"
)

// drop makes a namespace lose, without a word, the packets that reach it and
// match an nftables rule. The rule ends with the interface, and so with the test.
func drop(n *netns.Namespace, match string) {
	n.Run("nft", "table inet loss { chain c { type filter hook input priority 0; iif "+netns.Interface+" "+match+" drop; }; }")
}

// narrow makes packets above a size vanish on their way to the node.
func (r *room) narrow(size int) {
	r.head.Run("ip", "link", "set", netns.Interface, "gso_max_segs", "1") // packets as on a wire
	drop(r.node, fmt.Sprint("meta length > ", size))
}

func (r *room) said(text string, times int) {
	r.Helper()
	if log := r.log(); strings.Count(log, text) != times {
		r.Errorf("want %q %d times in:\n%s", text, times, log)
	}
}

func TestLargePacketsVanish(t *testing.T) {
	const warning = "with an MTU of 1500 in use"
	t.Run("HTTP", func(t *testing.T) {
		r := newRoom(t)
		r.head.Nginx(r.dir)
		r.narrow(1000)
		r.gets(web+"/script", r.put("script", 100))
		r.gets(web+"/kernel", r.put("kernel", 519317))
		r.gets(web+"/initrd", r.put("initrd", threshold+1))
		r.said(warning+"; trying TCP segments of 1220 bytes; check that the MTU", 1)
		r.said(warning+"; trying TCP segments of 536 bytes", 1)
		r.said("trying again", 0)
	})
	t.Run("HTTPS, in both directions", func(t *testing.T) {
		r := newRoom(t)
		site := fixture.NewSite(t)
		r.head.Nginx(r.dir, fmt.Sprintf("listen 443 ssl; ssl_certificate %q; ssl_certificate_key %[1]q;", site.Server))
		var err error
		r.Trust, err = trust.New(image.Config{CA: fixture.ReadFile(t, site.CA)})
		must(t, err)
		r.narrow(1300)
		r.node.Run("ip", "link", "set", netns.Interface, "gso_max_segs", "1")
		drop(r.head, "meta length > 1300")
		r.gets("https://"+netns.HeadAddr+"/kernel", r.put("kernel", 519317))
		r.said(warning, 1)
	})
	t.Run("TFTP", func(t *testing.T) {
		r := newRoom(t)
		r.head.Dnsmasq("enable-tftp", "tftp-root="+r.dir)
		r.narrow(1450)
		r.gets(tftp+"/kernel", r.put("kernel", 519317))
		r.gets(tftp+"/initrd", r.put("initrd", 655360))
		r.said(warning+"; asking for blocks of 1408 bytes", 1)
	})
}

// serve runs a web server on the head.
func (r *room) serve(h http.HandlerFunc) {
	var listener net.Listener
	must(r.T, r.head.Do(func() (err error) {
		listener, err = net.Listen("tcp4", netns.HeadAddr+":80")
		return err
	}))
	server, ended := &http.Server{Handler: h}, make(chan error)
	go func() { ended <- server.Serve(listener) }()
	r.Cleanup(func() {
		must(r.T, server.Close())
		<-ended
	})
}

// To the reader both are silence. Only the kernel can tell them apart.
func TestABusyServerIsNotTakenForLostPackets(t *testing.T) {
	r := newRoom(t)
	var requests atomic.Int32
	built := r.put("built", 100000)
	r.serve(func(w http.ResponseWriter, request *http.Request) {
		if requests.Add(1) == 2 {
			time.Sleep(7 * time.Second)
		}
		http.FileServer(http.Dir(r.dir)).ServeHTTP(w, request)
	})
	r.gets(web+"/first", r.put("first", 1))
	r.gets(web+"/built", built)
	if r.said("may be building the answer", 1); requests.Load() != 2 {
		t.Errorf("two files took %d requests:\n%s", requests.Load(), r.log())
	}
}

func TestAKeptConnectionThatAFirewallForgotIsReplaced(t *testing.T) {
	r := newRoom(t)
	var client atomic.Value
	r.serve(func(_ http.ResponseWriter, request *http.Request) { client.Store(request.RemoteAddr) })
	r.gets(web, nil)
	_, port, err := net.SplitHostPort(client.Load().(string))
	must(t, err)
	drop(r.head, "tcp sport "+port)
	r.gets(web, nil)
	r.said("on a kept connection", 1)
	r.said("trying again", 0)
}
