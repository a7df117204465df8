package scenario

import (
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// objcopyUnified returns the path of a unified kernel image that objcopy has made
// from Debian's stub. Each section is given as a name and then its content.
func objcopyUnified(t *testing.T, sections ...string) string {
	t.Helper()
	command, address := []string{"objcopy"}, 1<<20
	for i := 0; i < len(sections); i += 2 {
		name, content := sections[i], sections[i+1]
		command = append(command, "--add-section", name+"="+fixture.TempFile(t, content), "--change-section-vma", fmt.Sprintf("%s=%#x", name, address))
		address += (len(content) + 0xfff) &^ 0xfff
	}
	output := filepath.Join(t.TempDir(), "image.efi")
	runIn(t, "", append(command, fixture.Tool(t, "/usr/lib/systemd/boot/efi/linuxx64.efi.stub"), output)...)
	return output
}

// The script's first try fails after the image has been taken apart.
func TestBootFromAUnifiedKernelImage(t *testing.T) {
	t.Parallel()
	marks := func(from string, names ...string) vm.Files {
		files := vm.Files{}
		for _, name := range names {
			files["marks/"+name] = from
		}
		return files
	}
	image := fixture.ReadFile(t, objcopyUnified(t, ".osrel", "ID=lab\n", ".cmdline", vm.Cmdline+" ip=dhcp\n",
		".ucode", fixture.Archive(t, marks("ucode", "a", "b", "c")), ".initrd", vm.Initrd(t, marks("image", "c")), ".linux", vm.Target(t)))
	f := vm.New(t)
	node := f.Node(vm.Machine{})
	f.Head(vm.Servers{Publish: vm.Files{
		"image.efi": image,
		"given":     fixture.Archive(t, marks("given", "b", "c")),
		"boot.ipxe": fmt.Sprintf("#!ipxe\ninitrd given\nkernel image.efi#sha256=%s %s\nboot || boot image.efi @0\n",
			fixture.Hash(image), strings.Repeat("x", 3000)),
	}})

	node.Wait(`the config's arguments replace the image's own`)
	node.Wait(`the kernel command line is .* over`)
	report := node.Boots(vm.Cmdline + " ip=:::::ib0:dhcp")
	if want := map[string]string{"a": "ucode", "b": "given", "c": "image"}; !maps.Equal(report.Marks, want) {
		t.Errorf("the initrds leave %v, want %v", report.Marks, want)
	}
}
