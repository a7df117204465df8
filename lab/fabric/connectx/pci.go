package connectx

import (
	"errors"
	"time"
)

const (
	vendorMellanox = 0x15b3
	deviceConnectX = 0x1017 // ConnectX-5
	deviceVF       = 0x1018
	classIB        = 0x0207
)

// Offsets in configuration space.
const (
	configID           = 0x00
	configCommand      = 0x04
	configClass        = 0x08
	configHeader       = 0x0c
	configBAR          = 0x10
	configSubsystem    = 0x2c
	configCapabilities = 0x34
	configIRQLine      = 0x3c
	configMSIX         = 0x9c
	configSize         = 256
)

// The MSI-X table lies in the BAR. An entry is address, data and mask.
const (
	msixTable     = 0x2000
	msixPending   = 0x3000
	msixEntrySize = 16
	vectors       = 64
)

// pci is a function's configuration space and MSI-X table.
type pci struct {
	config, writable [configSize]byte
	table            [vectors * msixEntrySize]byte
	pending          [vectors]bool
}

// Reset implements Device.
func (f *function) Reset() {
	const hasCapabilities, multifunction, capabilityMSIX, capabilityVendor = 0x10, 0x80, 0x11, 0x09
	f.mu.Lock()
	defer f.mu.Unlock()
	device := uint32(deviceConnectX)
	if f.config.VF {
		device = deviceVF
	}
	f.pci, f.gateway, f.registers, f.taken = pci{}, map[gatewayWord]uint32{}, registers{}, time.Time{}
	for offset, dword := range map[int]struct{ value, writable uint32 }{
		configID:           {device<<16 | vendorMellanox, 0},
		configCommand:      {hasCapabilities << 16, 0x0546},
		configClass:        {classIB << 16, 0},
		configHeader:       {uint32(bit(len(f.config.Slots) > 1)) * multifunction << 16, 0xff},
		configBAR:          {0, 1<<32 - BARSize},
		configSubsystem:    {2<<16 | vendorMellanox, 0},
		configCapabilities: {configMSIX, 0},
		configIRQLine:      {0, 0xff},
		configMSIX:         {(vectors-1)<<16 | configGateway<<8 | capabilityMSIX, 0xc000 << 16},
		configMSIX + 4:     {msixTable, 0},
		configMSIX + 8:     {msixPending, 0},
		configGateway:      {gatewaySize<<16 | capabilityVendor, 0},
		gatewaySpace:       {0, 0xffff},
		gatewayCounter:     {1, 0},
		gatewaySemaphore:   {0, 0xffffffff},
		gatewayAddress:     {0, 0xffffffff},
		gatewayData:        {0, 0xffffffff},
	} {
		le.PutUint32(f.pci.config[offset:], dword.value)
		le.PutUint32(f.pci.writable[offset:], dword.writable)
	}
	for vector := range vectors {
		f.pci.table[vector*msixEntrySize+12] = 1 // masked
	}
	f.stopFirmware()
}

// ReadConfig implements Device.
func (f *function) ReadConfig(offset uint32, data []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	copy(data, f.pci.config[min(offset, configSize):])
	f.gatewayRead(offset)
}

// WriteConfig implements Device.
func (f *function) WriteConfig(offset uint32, data []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	config := f.pci.config[min(offset, configSize):]
	for i := range min(len(data), len(config)) {
		mask := f.pci.writable[int(offset)+i]
		config[i] = config[i]&^mask | data[i]&mask
	}
	if !f.pci.busMaster() {
		f.taken = time.Time{}
	} else if f.taken.IsZero() {
		f.taken = time.Now()
	}
	f.gatewayWritten(offset)
	f.sendPendingInterrupts()
}

// ReadBAR implements Device.
func (f *function) ReadBAR(offset uint32, data []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if entry, ok := f.pci.inTable(offset, data); ok {
		copy(data, entry)
		return
	}
	var dwords []byte
	for at := offset &^ 3; len(dwords) < int(offset&3)+len(data); at += 4 {
		dwords = be.AppendUint32(dwords, f.readRegister(at))
	}
	copy(data, dwords[offset&3:])
}

// WriteBAR implements Device.
func (f *function) WriteBAR(offset uint32, data []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if entry, ok := f.pci.inTable(offset, data); ok {
		copy(entry, data)
		f.sendPendingInterrupts()
		return
	}
	for ; len(data) >= 4; offset, data = offset+4, data[4:] {
		f.writeRegister(offset, be.Uint32(data))
	}
}

// inTable returns the part of the MSI-X table that an access covers, if any.
func (p *pci) inTable(offset uint32, data []byte) ([]byte, bool) {
	return cut(p.table[:], uint64(offset)-msixTable, uint64(len(data)))
}

func (p *pci) busMaster() bool { return p.config[configCommand]&4 != 0 }

var errNotMaster = errors.New("bus mastering is off")

// memory returns guest RAM for DMA.
func (f *function) memory(address uint64, size int) ([]byte, error) {
	if !f.pci.busMaster() {
		return nil, errNotMaster
	}
	return f.transport.Memory(address, size)
}

// interrupt sends a vector's message, or keeps it pending while it is masked.
func (f *function) interrupt(vector int) {
	const enabled, allMasked = 0x80, 0x40
	entry := f.pci.table[vector*msixEntrySize:]
	masked := f.pci.config[configMSIX+3]&(enabled|allMasked) != enabled || entry[12]&1 != 0
	f.pci.pending[vector] = masked
	if !masked && f.pci.busMaster() {
		f.transport.Interrupt(vector, le.Uint64(entry), le.Uint32(entry[8:]))
	}
}

func (f *function) sendPendingInterrupts() {
	for vector, pending := range f.pci.pending {
		if pending {
			f.interrupt(vector)
		}
	}
}
