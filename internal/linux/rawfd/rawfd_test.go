package rawfd

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestUse(t *testing.T) {
	file, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	listen := func(fd int) error { return unix.Listen(fd, 1) }
	if err := Use(file, listen); !errors.Is(err, unix.ENOTSOCK) {
		t.Errorf("listening on %s: %v, want the kernel's refusal", os.DevNull, err)
	}
	if err := file.Close(); err != nil {
		t.Fatal(err)
	}
	if err := Use(file, func(int) error { t.Error("a closed descriptor was lent"); return nil }); err == nil {
		t.Error("a closed file gave no error")
	}
}
