//go:build slow

package menus

import (
	"path/filepath"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
)

// The text installer waits for a key. The graphical one times out after 30
// seconds, into speech synthesis.
func TestDebianNetboot(t *testing.T) {
	stub := assembleStub(t)
	for flavour, want := range map[string]string{"text": "after Enter", "gtk": "a kernel"} {
		t.Run(flavour, func(t *testing.T) {
			t.Parallel()
			root := filepath.Join(t.TempDir(), "root")
			_, err := fixture.Exec("", "cp", "-RL", fixture.Root(t, "build/netboot/usr/lib/debian-installer/images/12/amd64/"+flavour), root)
			fixture.Check(t, err)
			writeKernel(t, root, "debian-installer/amd64/linux", stub)
			writeInitrd(t, root, "debian-installer/amd64/initrd.gz")
			if got := compare(t, root, stub); got != want {
				t.Errorf("the result is %q, want %q", got, want)
			}
		})
	}
}
