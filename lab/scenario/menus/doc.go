// Package menus boots pxelinux configs under Debian's PXELINUX, and checks that
// ibboot chooses the same kernel, initrds and command line. It holds only tests.
package menus
