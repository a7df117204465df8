package initramfs

import (
	"io"
	"testing"

	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/linux/kmod/kmodtest"
)

func TestModuleParametersLeaveTheSettingsAtVersionOne(t *testing.T) {
	spec := setUp(t, kmodtest.Kernel(), nil)
	spec.Defaults = []string{"pkey=0x8010"}
	spec.ModuleParameters = []string{"ib-ipoib.recv_queue_size=1024", `mlx5_core.dyndbg="file cmd.c +p"`}
	im := build(t, spec)
	same(t, "the parameters", im.content[kmod.ParametersFile], "options ib_ipoib recv_queue_size=1024\noptions mlx5_core dyndbg=\"file cmd.c +p\"\n")
	same(t, "the settings", im.content[image.Path], "{\n\t\"version\": 1,\n\t\"defaults\": [\n\t\t\"pkey=0x8010\"\n\t]\n}\n")
}

func TestSpecNamesOneSourceOfModules(t *testing.T) {
	spec := setUp(t, kmodtest.Kernel(), nil)
	both, release := spec, spec
	both.Root, release.Release = ".", kmodtest.Release
	for _, spec := range []Spec{both, release} {
		if _, err := Build(t.Context(), io.Discard, spec); err == nil {
			t.Errorf("built %+v", spec)
		}
	}
	plain := build(t, spec)
	spec.Modules, spec.Root = "", "."
	same(t, "the build from the same modules' root", build(t, spec).Build, plain.Build)
}
