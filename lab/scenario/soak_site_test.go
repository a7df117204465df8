package scenario

import (
	"bytes"
	"time"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// siteFaults last for a whole boot of the soak. Each is caused before the node
// starts.
var siteFaults = []struct {
	name  string
	cause func(*soak)
}{
	{"the initrd is replaced during its download", (*soak).replaceInitrd},
	{"the server takes 11 s to build the initrd", (*soak).buildSlowly},
	{"the mirror is dead", func(s *soak) { s.args = mirrorOption }},
	{"the mirror is silent", func(s *soak) {
		s.startMirror("")
		s.head.Run("kill -STOP $(cat /run/mirror.pid)")
	}},
	{"the mirror is stale", (*soak).staleMirror},
	{"the mirror is busy", func(s *soak) { s.startMirror("add_header Retry-After 300 always; return 503;") }},
	{"a quicker DHCP server offers and refuses", (*soak).refusingServer},
	{"packets of more than 1500 bytes vanish", func(s *soak) {
		s.Cut(func(p ibswitch.Packet) bool { return len(p.IP()) > 1500 })
	}},
}

// replaceInitrd moves the third moment into the payload, where a file joined from
// both versions would show.
func (s *soak) replaceInitrd() {
	s.payloads = []string{oldPayload, newPayload}
	s.head.Publish(vm.Files{"next": s.initrd(newPayload)})
	// With a small buffer, the rest of the file dies with the server.
	s.head.Run("echo 4096 16384 65536 >/proc/sys/net/ipv4/tcp_wmem")
	s.midway = func() ibswitch.Match {
		// The end of a packet can split only one of the two marks.
		marks, seen := []byte(oldPayload[64<<10:][:32]), false
		return func(p ibswitch.Packet) bool {
			seen = seen || bytes.Contains(p.IP(), marks[:16]) || bytes.Contains(p.IP(), marks[16:])
			return seen
		}
	}
	s.atMidway = func() {
		s.head.Run("mv /srv/next /srv/initrd && touch /srv/initrd")
		s.kill(vm.Nginx)()
		s.kill(vm.DNSMasq)()
	}
}

// buildSlowly has the server stay silent for longer than a stalled download may.
func (s *soak) buildSlowly() {
	s.server = vm.HeadURL
	s.head.Write(vm.Files{"/builder/cgi-bin/initrd": `#!/bin/sh
		[ -e /run/built ] || { sleep 11; touch /run/built; }
		printf 'Content-Type: application/octet-stream\r\nContent-Length: %d\r\n\r\n' $(wc -c </srv/initrd)
		cat /srv/initrd`})
	s.head.Run("chmod +x /builder/cgi-bin/initrd && busybox httpd -p 127.0.0.1:81 -h /builder </dev/null >/dev/console 2>&1")
	s.head.Restart(vm.Nginx, "location = /initrd { proxy_pass http://127.0.0.1:81/cgi-bin/initrd; proxy_max_temp_file_size 0; }")
}

const mirrorOption = "ibboot.mirror=" + vm.HeadURL + ":8081"

// startMirror starts a second nginx on the head, and tells the node of it.
func (s *soak) startMirror(directives string) {
	s.args = mirrorOption
	s.head.Write(vm.Files{"/etc/mirror.conf": `user root; master_process off; pid /run/mirror.pid; error_log /dev/console; events {}
		http { access_log /dev/console; server { listen 8081; root /srv; ` + directives + ` } }`})
	s.head.Run("nginx -c /etc/mirror.conf && until [ -s /run/mirror.pid ]; do usleep 10000; done")
}

func (s *soak) staleMirror() {
	current := s.initrd(newPayload)
	s.payloads = []string{newPayload}
	s.head.Run("mkdir /stale && mv /srv/initrd /stale")
	s.head.Publish(vm.Files{
		"initrd":    current,
		"boot.ipxe": "#!ipxe\nkernel kernel " + vm.Cmdline + "\ninitrd initrd#sha256=" + fixture.Hash(current) + "\nboot\n",
	})
	s.startMirror("location = /initrd { root /stale; }")
}

// refusingServer adds a second dnsmasq, whose ACKs the switch turns into NAKs.
func (s *soak) refusingServer() {
	const cookieAndType, ack, nak, udpChecksum = "\x63\x82\x53\x63\x35\x01", 5, 6, 26
	second := s.Head(vm.Servers{
		Without: []vm.Service{vm.OpenSM, vm.Nginx},
		DNSMasq: "dhcp-range=192.0.2.200,192.0.2.250,255.255.255.0,1h\ndhcp-boot=retired.0",
	})
	s.Delay(ibswitch.And(ibswitch.From(s.head.Adapter), ibswitch.DHCP), 200*time.Millisecond)
	s.Rewrite(ibswitch.And(ibswitch.From(second.Adapter), ibswitch.DHCP), func(p ibswitch.Packet) {
		if _, kind, found := bytes.Cut(p.IP(), []byte(cookieAndType)); found && kind[0] == ack {
			kind[0] = nak
			clear(p.IP()[udpChecksum:][:2]) // which means that there is none
		}
	})
	s.atDHCP = func() { second.WaitCarrier("ib0") }
}
