package payload

import (
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyItsOwnerMayReadASavedEntry(t *testing.T) {
	kernel, err := FromBytes("kernel", []byte("k"))
	if err != nil {
		t.Fatal(err)
	}
	entry, dir := Entry{Kernel: kernel, Cmdline: "token=hunter2"}, t.TempDir()
	if err := entry.Save(dir); err != nil {
		t.Error(err)
	}
	for _, name := range []string{"kernel", "initrd", "cmdline"} {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil {
			t.Error(err)
		} else if info.Mode().Perm() != 0o600 {
			t.Errorf("%s has the mode %v", name, info.Mode())
		}
	}
	if err := entry.Close(); err != nil {
		t.Error(err)
	}
}
