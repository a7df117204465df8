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
		"ohci_pci.ko": kmodtest.Module(),
	})
	n.refuses = map[string]error{"ehci_pci": unix.ENOEXEC, "sha256_ssse3": unix.ENODEV}
	must(t, n.LoadOptional(t.Context(), Hash))
	if must(t, n.LoadKeyboard(t.Context())); n.loaded != nil {
		t.Errorf("loaded %q with no USB controller", n.loaded)
	}
	for i, class := range []string{"0x0c0300", "0x0c0320", "0x0c0330", "0x020700"} {
		n.write(slot(i)+"/class", class+"\n")
	}
	err := n.LoadKeyboard(t.Context())
	if err == nil || strings.Count(err.Error(), "loading ") != 1 || !strings.Contains(err.Error(), "ehci_pci") {
		t.Errorf("got %v, want only ehci_pci's error", err)
	}
	if loaded := strings.Join(n.loaded, " "); loaded != "usbcore usbhid xhci_pci uhci_hcd" {
		t.Errorf("loaded %q", loaded)
	}
}
