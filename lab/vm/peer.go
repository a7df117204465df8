package vm

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/lab/fixture"
)

// Peer powers on a node that runs another loader in ibboot's place, on the same
// kernel. Its image holds m.Files, which must include init, and the drivers for
// its hardware as /lib/modules/*.ko, named in the order in which to load them.
// The adapter's parameters lie beside its module, in *.ko.args.
func (f *Fabric) Peer(m Machine) *Guest {
	f.t.Helper()
	m = f.complete(m, "peer")
	names := slices.Concat(m.cardModules(), m.Modules)
	if m.Ports > 0 {
		names = slices.Concat(names, []string{"virtio_pci", "ib_ipoib"})
	}
	modules, err := Debian(f.t).withDependencies(names...)
	fixture.Check(f.t, err)
	files := maps.Clone(m.Files)
	for i, module := range modules {
		files[fmt.Sprintf("lib/modules/%02d-%s", i, filepath.Base(module))] = fixture.ReadFile(f.t, module)
	}
	if m.Ports > 0 {
		files["lib/modules/ibsoft.ko"] = fixture.ReadFile(f.t, Adapter(f.t))
		files["lib/modules/ibsoft.ko.args"] = strings.Join(m.adapterParameters(), " ")
	}
	m.Initrd, m.Files = fixture.TempFile(f.t, fixture.Archive(f.t, files)), nil
	return f.Node(m)
}
