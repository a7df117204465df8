package connectx

import "time"

// The initialisation segment, at the start of the BAR.
const (
	registerRevision     = 0x0000
	registerInterface    = 0x0004
	registerQueueHigh    = 0x0010
	registerQueueLow     = 0x0014 // bits 8 to 10 are the interface's mode
	registerDoorbell     = 0x0018 // a bit for each command slot
	registerInitializing = 0x01fc
	registerSeverity     = 0x0238
	registerSyndrome     = 0x023c
	registerClockHigh    = 0x1000
	registerClockLow     = 0x1004
	registerHealth       = 0x1010

	modeDisabled = 1
	modeReset    = 7
	clockKHz     = 156250
)

// A user access region, which is the page of the BAR that has its number.
const (
	uarCQIndex  = 0x20
	uarArmCQ    = 0x24
	uarArmEQ    = 0x40
	uarUpdateEQ = 0x48
	uarSend     = 0x800 // and every 0x100 after it

	pageShift = 12
	pageSize  = 1 << pageShift
	mask24    = 0xffffff // object numbers and queue indexes have 24 bits
)

// registers holds what outlasts a firmware reset.
type registers struct {
	queueHigh, queueLow uint32
	health              uint32
	cqIndex             uint32 // the first half of a doorbell that arms a CQ
}

// stuck reports whether the firmware is still starting.
func (f *function) stuck() bool {
	slow := f.config.Hangs == int(f.number) || time.Since(f.taken) < f.config.Startup
	return f.config.Stuck == int(f.number) || slow && !f.taken.IsZero()
}

func (f *function) readRegister(offset uint32) uint32 {
	switch offset {
	case registerRevision:
		return 35<<16 | 16 // firmware 16.35
	case registerInterface:
		return 5<<16 | 1 // command interface 5, firmware 16.35.1
	case registerQueueHigh:
		return f.registers.queueHigh
	case registerQueueLow:
		return f.registers.queueLow&^0xff | 0x56 // 2^5 slots of 2^6 bytes
	case registerInitializing:
		const canReset = 1 << 30
		return uint32(bit(f.stuck()))<<31 | canReset
	case registerSeverity:
		return uint32(bit(f.crashed)) << 31 // a reset is required
	case registerSyndrome:
		return uint32(bit(f.crashed)) << 16 // an internal error
	case registerClockHigh:
		return uint32(f.clock() >> 32)
	case registerClockLow:
		return uint32(f.clock())
	case registerHealth: // the driver takes a counter that stands still for a hang
		f.registers.health++
		return f.registers.health & mask24
	}
	return 0
}

func (f *function) clock() uint64 {
	return uint64(time.Since(f.started).Microseconds()) * clockKHz / 1000
}

func (f *function) writeRegister(offset, value uint32) {
	switch {
	case offset == registerQueueHigh:
		f.registers.queueHigh = value
	case offset == registerQueueLow:
		if mode := value >> 8 & 7; mode == modeDisabled || mode == modeReset {
			f.logf("interface mode %d stops the firmware", mode)
			f.stopFirmware()
			value = value&^(7<<8) | modeDisabled<<8
		}
		f.registers.queueLow = value
	case f.crashed || f.stuck():
	case offset == registerDoorbell:
		for slot := range commandSlots {
			if value>>slot&1 != 0 {
				f.abandon("running a command", f.runSlot(slot))
			}
		}
	case !f.enabled: // the driver still arms CQs after a fast teardown
	case f.objects.has("UAR", offset>>pageShift):
		f.abandon("serving a doorbell", f.writeUAR(offset%pageSize, value))
	default:
		f.logf("%#x was written to %#x, which is no register", value, offset)
	}
}

// writeUAR acts on the second half of each doorbell.
func (f *function) writeUAR(offset, value uint32) error {
	switch {
	case offset == uarCQIndex:
		f.registers.cqIndex = value & mask24
	case offset == uarArmCQ:
		return f.armCQ(value&mask24, f.registers.cqIndex)
	case offset == uarArmEQ:
		f.armEQ(value>>24, value&mask24)
	case offset == uarUpdateEQ: // only overruns need this index, and they are not detected
	case offset >= uarSend && offset&0xff == 4: // the rest of a BlueFlame write repeats what is in memory
		return f.sendPosted(value >> 8)
	}
	return nil
}
