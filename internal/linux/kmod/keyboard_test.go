package kmod

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/kmod/kmodtest"
)

func TestLoadKeyboard(t *testing.T) {
	const xhci = "pci:v00008086d0000A1AFsv00008086sd00007270bc0Csc03i30\n"
	n := newNode(t, files{
		"usbcore.ko": kmodtest.Module(), "usbhid.ko": kmodtest.Module("depends=usbcore"),
		"xhci_pci.ko": kmodtest.Module("depends=usbcore"), "ehci_pci.ko": kmodtest.Module(), "uhci_hcd.ko": kmodtest.Module(),
	})
	n.refuses = map[string]error{"ehci_pci": unix.ENOEXEC}
	n.write("sys/bus/pci/drivers_probe", "")
	n.plug(1, xhci)
	n.plug(2, xhci)
	n.write(slot(2)+"/driver", "")
	n.plug(3, connectX6)

	err := n.LoadKeyboard(t.Context())
	if err == nil || strings.Count(err.Error(), "loading ") != 1 || !strings.Contains(err.Error(), "ehci_pci") {
		t.Errorf("got %v, want only ehci_pci's error", err)
	}
	probed, err := os.ReadFile(n.path("sys/bus/pci/drivers_probe"))
	must(t, err)
	if loaded := strings.Join(n.loaded, " "); loaded != "usbcore usbhid xhci_pci uhci_hcd" || string(probed) != "0000:01:00.0" {
		t.Errorf("loaded %q and probed %q", loaded, probed)
	}
}
