// Package provisioners tests ibboot against stand-ins for the provisioning
// systems that sites run. Each stand-in makes the choices that its system makes
// in DHCP, and serves a script of the same shape. The node is "ibboot boot
// -dry-run" in a network namespace.
package provisioners
