// Package menus boots configs under Debian's PXELINUX and GRUB, and checks that
// ibboot chooses the same kernel, initrds and command line. It holds only tests.
package menus
