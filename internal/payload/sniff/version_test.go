package sniff

import (
	"bytes"
	"testing"

	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
)

func TestKernelVersion(t *testing.T) {
	for want, kernel := range map[[2]string][]byte{
		{"6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1 (2023-05-08)"}: sample.Versioned("6.1.0-9-amd64 (user@host) #1 SMP Debian 6.1.27-1 (2023-05-08)"),
		{}: sample.Image(),
	} {
		if release, version := KernelVersion(bytes.NewReader(kernel)); [2]string{release, version} != want {
			t.Errorf("got %q and %q, want %q", release, version, want)
		}
	}
}
