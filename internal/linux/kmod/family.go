package kmod

import "slices"

// Family is a line of adapters that share a driver.
type Family struct {
	Name string
	// Modules must all be there. The first one drives the device, and nothing
	// autoloads the others.
	Modules []string
	// Optional modules serve some uses, or some kernel releases.
	Optional []string
}

// softRoCE checksums with the crypto API's crc32, which it only asks for once a
// device is made.
var softRoCE = Family{"rxe", []string{"rdma_rxe"}, []string{"crc32_generic"}}

// Families are the adapters that ibboot knows.
var Families = []Family{
	{"mlx5", []string{"mlx5_core", "mlx5_ib"}, nil},
	{"mlx4", []string{"mlx4_core", "mlx4_ib"}, []string{"mlx4_en"}},
	{"mthca", []string{"ib_mthca"}, nil},
	{"qib", []string{"ib_qib"}, nil},
	{"hfi1", []string{"hfi1"}, nil},
	softRoCE,
}

// Common are the modules that every adapter needs and nothing autoloads.
var Common = []string{"ib_umad", "ib_ipoib"}

// AlwaysDir holds lists, NAME.conf, of modules to load whatever the hardware.
const AlwaysDir = "etc/modules-load.d"

// Members returns the family's modules that are wanted from this kernel.
func (f Family) Members(x *Index) []string {
	return slices.Concat(f.Modules, x.Only(f.Optional))
}

// Lacking returns a module of the family that this kernel lacks, or "".
func (f Family) Lacking(x *Index) string {
	for _, name := range f.Modules {
		if !x.Has(name) {
			return name
		}
	}
	return ""
}
