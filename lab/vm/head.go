package vm

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
)

// Service is one of a head's servers. All of them log to its console.
type Service string

// The services of a head. dnsmasq serves DHCP, DNS (the head is head.lab) and
// TFTP; nginx serves HTTP.
const (
	OpenSM  Service = "opensm"
	DNSMasq Service = "dnsmasq"
	Nginx   Service = "nginx"
)

// The first head's address, and pieces of its default configuration.
const (
	HeadIP  = "192.0.2.1"
	HeadURL = "http://" + HeadIP

	// Pool is dnsmasq's address pool on each of the head's networks.
	Pool = "dhcp-range=192.0.2.100,192.0.2.199,255.255.255.0,1h\n" +
		"dhcp-range=198.51.100.100,198.51.100.199,255.255.255.0,1h\n"
	// BootScript makes dnsmasq name the published Script, by HTTP.
	BootScript = "dhcp-boot=" + HeadURL + "/boot.ipxe\n"
	// DefaultPartition makes everyone a full member of the default partition.
	DefaultPartition = "Default=0x7fff,ipoib:ALL=full;\n"
)

// Servers describes a head. The zero value boots any node by HTTP.
type Servers struct {
	Machine
	// Without names the services that are not to start yet.
	Without []Service
	// OpenSM holds further lines for opensm.conf.
	OpenSM string
	// Partitions replaces DefaultPartition.
	Partitions string
	// DNSMasq replaces Pool + BootScript.
	DNSMasq string
	// Nginx holds further directives for the server on port 80.
	Nginx string
	// Publish adds to, or replaces, the files boot.ipxe, kernel and initrd.
	Publish Files
}

// Head is a guest that runs the servers. The Nth head of a fabric is 192.0.2.N
// on its first interface. One with an adapter and a NIC is also 198.51.100.N on
// eth0.
type Head struct {
	*Shell
	// IP is its first address.
	IP string
}

// Head starts a head and its services. It does not wait for the subnet to come
// up; WaitCarrier("ib0") does.
func (f *Fabric) Head(s Servers) *Head {
	f.t.Helper()
	files := Files{"boot.ipxe": Script, "initrd": Initrd(f.t, nil)}
	maps.Copy(files, s.Publish)
	if _, given := files["kernel"]; !given { // Target may take minutes to build
		files["kernel"] = Target(f.t)
	}
	n := f.room.heads.Add(1)
	h := &Head{Shell: f.System(f.complete(s.Machine, "head")), IP: fmt.Sprint("192.0.2.", n)}

	var links []string
	if h.Machine.Ports > 0 {
		links = append(links, "ib0")
	} else {
		s.Without = append(slices.Clone(s.Without), OpenSM)
	}
	if h.Machine.NIC != "" {
		links = append(links, "eth0")
	}
	for i, link := range links {
		network := []string{"192.0.2", "198.51.100"}[i]
		h.Run(fmt.Sprintf("ip address add %s.%d/24 broadcast + dev %s && ip link set %[3]s up", network, n, link))
	}
	h.Publish(files)
	h.Write(Files{partitionsFile: cmp.Or(s.Partitions, DefaultPartition)})
	configs := map[Service]string{OpenSM: s.OpenSM, DNSMasq: s.DNSMasq, Nginx: s.Nginx}
	for _, service := range []Service{OpenSM, DNSMasq, Nginx} {
		h.configure(service, configs[service])
		if !slices.Contains(s.Without, service) {
			h.Start(service)
		}
	}
	return h
}

// For returns the same head for use by a subtest.
func (h *Head) For(t T) *Head {
	return &Head{h.Shell.For(t), h.IP}
}

// Publish puts files under /srv, the root of both HTTP and TFTP.
func (h *Head) Publish(files Files) {
	h.t.Helper()
	for name, content := range files {
		h.Write(Files{path.Join("/srv", name): content})
	}
}

const partitionsFile = "/etc/opensm/partitions.conf"

// OpenSM's timeout is long because an emulated guest may stall for a second.
const opensmConfig = `log_file stdout
force_log_flush TRUE
partition_config_file ` + partitionsFile + `
transaction_timeout 1000
long_transaction_timeout 1000
`

const dnsmasqConfig = `user=root
pid-file=/run/dnsmasq.pid
dhcp-leasefile=/run/dnsmasq.leases
log-facility=/dev/console
no-resolv
no-hosts
host-record=head.lab,` + HeadIP + `
no-ping
enable-tftp
tftp-root=/srv
`

const nginxConfig = `user root;
master_process off;
pid /run/nginx.pid;
error_log /dev/console;
events {}
http {
	access_log /dev/console;
	sendfile on;
	server {
		listen 80;
		listen [::]:80;
		root /srv;
		%s
	}
}
`

func (h *Head) configure(s Service, config string) {
	h.t.Helper()
	h.Write(Files{"/etc/" + string(s) + ".conf": map[Service]string{
		OpenSM:  opensmConfig + config + "\n",
		DNSMasq: dnsmasqConfig + cmp.Or(config, Pool+BootScript) + "\n",
		Nginx:   fmt.Sprintf(nginxConfig, config),
	}[s]})
}

// Start starts a service that is not running.
func (h *Head) Start(s Service) {
	h.t.Helper()
	h.Run(map[Service]string{
		OpenSM:  "opensm -F /etc/opensm.conf >/dev/console 2>&1 & echo $! >/run/opensm.pid",
		DNSMasq: "dnsmasq -C /etc/dnsmasq.conf",
		Nginx:   "nginx -c /etc/nginx.conf && until [ -s /run/nginx.pid ]; do usleep 10000; done",
	}[s])
}

// Stop kills a service if it is running, as a crash would.
func (h *Head) Stop(s Service) {
	h.t.Helper()
	h.Run(fmt.Sprintf(`read pid </run/%s.pid || exit 0
		rm /run/%[1]s.pid; while kill -9 $pid; do usleep 10000; done`, s))
}

// Restart starts a service afresh, with config in place of what its field in
// Servers held.
func (h *Head) Restart(s Service, config string) {
	h.t.Helper()
	h.Stop(s)
	h.configure(s, config)
	h.Start(s)
}

// SetPartitions replaces the partitions file and has the running OpenSM read it.
func (h *Head) SetPartitions(config string) {
	h.t.Helper()
	h.Write(Files{partitionsFile: config})
	h.Run("kill -HUP $(cat /run/opensm.pid)")
}
