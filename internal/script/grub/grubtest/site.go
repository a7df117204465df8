// Package grubtest holds GRUB configs with the results that the real GRUB gives,
// and a generator of more. The unit tests run them in ibboot, and the lab in both.
package grubtest

import (
	"cmp"
	"maps"
	"strings"

	"github.com/ibboot/ibboot/internal/script/grub"
)

// The node and its server, which also answers by HTTP on a port of its own.
const (
	MAC      = "00:02:c9:aa:00:11"
	Address  = "192.0.2.100"
	Server   = "192.0.2.1"
	HTTPPort = ":8080"
	// Config is the first config's name, under the prefix /grub.
	Config = "grub/grub.cfg"
)

// Kernels and Initrds lie beside every case's configs.
var (
	Kernels = []string{"k0", "k1", "k2", "images/k3"}
	Initrds = []string{"i0", "i1", "i2"}
)

// The results that are not a kernel.
const (
	Waits     = "waits for a key"
	Nothing   = "boots nothing"
	LocalBoot = "local-boot"
)

// BackAtMenu is in the log if ibboot has ended the attempt where GRUB shows its menu
// again, and waits.
const BackAtMenu = "would wait at its menu"

// A Case is a server's configs, and what a node does with them.
type Case struct {
	Name   string
	Config string
	// More are the other configs, by name.
	More map[string]string
	// Want is "KERNEL INITRD... | COMMAND LINE", or one of the other results.
	Want string
	// Except holds the results that differ from Want, by dialect. "rhel9" stands for
	// "rhel9.4" too, unless that is listed.
	Except map[string]string
}

// WantOf returns the case's result in a dialect.
func (c Case) WantOf(d grub.Dialect) string {
	return cmp.Or(c.Except[d.String()], c.Except[strings.TrimSuffix(d.String(), ".4")], c.Want)
}

func (c Case) except(dialect, want string) Case {
	c.Except = maps.Collect(maps.All(c.Except))
	c.Except[dialect] = want
	return c
}

// Files returns all of the case's configs.
func (c Case) Files() map[string]string {
	files := map[string]string{Config: c.Config}
	for name, content := range c.More {
		files[name] = content
	}
	return files
}
