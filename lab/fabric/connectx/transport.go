package connectx

// A Transport joins one PCI function to a virtual machine. Memory and Interrupt
// may be called from any goroutine, and must not wait.
type Transport interface {
	// Serve passes the guest's accesses to the device until the guest exits.
	Serve(Device) error
	// Memory returns size bytes of the guest's RAM, to read and write in place.
	Memory(address uint64, size int) ([]byte, error)
	// Interrupt sends the MSI-X message of a vector.
	Interrupt(vector int, address uint64, data uint32)
}

// A Device is a PCI function as its Transport sees it. An access is 1 to 8
// bytes, and the function has one BAR, of BARSize bytes.
type Device interface {
	ReadConfig(offset uint32, data []byte)
	WriteConfig(offset uint32, data []byte)
	ReadBAR(offset uint32, data []byte)
	WriteBAR(offset uint32, data []byte)
	Reset()
}

// BARSize is the size of a function's registers.
const BARSize = 32 << 20
