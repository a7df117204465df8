// Package network tests ibboot's network code against the host's kernel and
// real servers, in network namespaces. Its links are Ethernet; what depends on
// IPoIB is tested in package lab.
package network
