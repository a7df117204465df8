package connectx

// The vendor capability is a window on other address spaces. iPXE sets the
// link's speed through it, and Linux takes a semaphore there before a reset.
const (
	configGateway    = 0xc0
	gatewaySpace     = configGateway + 4 // bit 29 says that the space exists
	gatewayCounter   = configGateway + 8
	gatewaySemaphore = configGateway + 12
	gatewayAddress   = configGateway + 16 // bit 31 asks for a write, and flips when done
	gatewayData      = configGateway + 20
	gatewaySize      = 24
)

// The spaces that exist, as plain memory. Without space 4, iPXE chooses its
// golan driver and not NODNIC.
const (
	spaceCommands   = 3
	spaceSemaphores = 10
)

type gatewayWord struct {
	space   uint16
	address uint32
}

// gatewayRead frees the semaphore once its holder has seen it. That is a guess:
// iPXE of 2019 takes it twice, and would otherwise wait for minutes.
func (f *function) gatewayRead(offset uint32) {
	if offset == gatewaySemaphore {
		le.PutUint32(f.pci.config[gatewaySemaphore:], 0)
	}
}

// gatewayWritten follows a write to configuration space. Every command succeeds
// at once, and leaves its mailbox as it was.
func (f *function) gatewayWritten(offset uint32) {
	const control, busy, mailboxSize = 0, 1, 0x1000
	config := f.pci.config[:]
	space, address := le.Uint16(config[gatewaySpace:]), le.Uint32(config[gatewayAddress:])
	exists := space == spaceCommands || space == spaceSemaphores
	config[gatewaySpace+3] = byte(bit(exists)) << 5
	if offset != gatewayAddress {
		return
	}
	word := gatewayWord{space, address &^ (3 << 30)}
	if address>>31 != 0 && exists {
		f.gateway[word] = le.Uint32(config[gatewayData:])
	}
	f.gateway[gatewayWord{spaceCommands, control}] &^= busy
	f.gateway[gatewayWord{spaceCommands, mailboxSize}] = 768
	le.PutUint32(config[gatewayData:], f.gateway[word])
	le.PutUint32(config[gatewayAddress:], address^1<<31)
}
