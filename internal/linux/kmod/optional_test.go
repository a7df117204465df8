package kmod

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/kmod/kmodtest"
)

func TestLoadOptional(t *testing.T) {
	n := newNode(t, files{
		"usbcore.ko": kmodtest.Module(), "usbhid.ko": kmodtest.Module("depends=usbcore"), "sha256-ssse3.ko": kmodtest.Module(),
		"xhci_pci.ko": kmodtest.Module("depends=usbcore"), "ehci_pci.ko": kmodtest.Module(), "uhci_hcd.ko": kmodtest.Module(),
	})
	n.refuses = map[string]error{"ehci_pci": unix.ENOEXEC, "sha256_ssse3": unix.ENODEV}
	must(t, n.LoadOptional(t.Context(), Hash))
	err := n.LoadOptional(t.Context(), Keyboard)
	if err == nil || strings.Count(err.Error(), "loading ") != 1 || !strings.Contains(err.Error(), "ehci_pci") {
		t.Errorf("got %v, want only ehci_pci's error", err)
	}
	if loaded := strings.Join(n.loaded, " "); loaded != "usbcore usbhid xhci_pci uhci_hcd" {
		t.Errorf("loaded %q", loaded)
	}
}
