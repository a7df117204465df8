// Package servers tests downloads against real nginx, squid, atftpd and dnsmasq,
// in network namespaces. It holds only tests.
package servers
