package servers

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/lab/netns"
)

// useSquid puts squid, with its stock rules for freshness, between the node and the head.
func (r *room) useSquid() {
	config := filepath.Join(r.TempDir(), "squid.conf")
	must(r.T, os.WriteFile(config, []byte(`
http_port 3128
http_access allow all
visible_hostname cache
dns_nameservers 127.0.0.1
pid_filename none
access_log none
cache_log /dev/null
netdb_filename none
pinger_enable off
shutdown_lifetime 0 seconds
maximum_object_size 64 MB
maximum_object_size_in_memory 64 MB
`), 0o600))
	// Squid will not run as root, and the namespace has no other user to become.
	r.head.Daemon("Accepting HTTP Socket connections", "unshare", "--map-user=1", "--map-group=1",
		"squid", "-N", "-d1", "-n", fmt.Sprint("test", os.Getpid()), "-f", config)
	r.Proxy = &url.URL{Scheme: "http", Host: netns.HeadAddr + ":3128"}
}

func TestSquidGivesNoStaleScript(t *testing.T) {
	r := newRoom(t)
	r.head.Nginx(r.dir)
	r.useSquid()
	for name, request := range map[string]fetch.Request{"boot.ipxe": {}, "chained": {}, "boot": {BootFile: true}, "config": {Config: true}} {
		r.request = request
		for _, script := range []string{"#!ipxe\nchain installer\n", "#!ipxe\nexit\n"} {
			r.gets(web+"/"+name, r.write(name, []byte(script)))
		}
	}
}

func TestSquidKeepsImagesUntilAPinFails(t *testing.T) {
	r := newRoom(t)
	origin := r.head.Nginx(r.dir)
	r.useSquid()
	old := r.put("initrd", threshold+1)
	r.gets(web+"/initrd", old)
	current := r.put("initrd", threshold+2)
	r.gets(web+"/initrd", old) // so squid does keep it
	for range 2 {
		r.gets(fmt.Sprintf("%s/initrd#sha256=%x", web, sha256.Sum256(current)), current)
	}
	if requests := r.requests(origin, "/initrd"); len(requests) != 2 {
		t.Errorf("the boot server should have sent each version once:\n%s", strings.Join(requests, ""))
	}
}
