package kmod

// Keyboard are the drivers of a USB keyboard, which is what a BMC's remote
// console presents, in the order of loading. The faster controllers come first
// because they take over the ports that they share with slower ones. A kernel
// need not have them all.
var Keyboard = []string{"hid_generic", "usbhid", "xhci_pci", "ehci_pci", "uhci_hcd", "ohci_pci"}
