// Package storm tests the cold start of a whole room: a thousand nodes, each a
// process in its own network namespace, against one dnsmasq and one nginx.
package storm
