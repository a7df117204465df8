package connectx

import (
	"fmt"
	"strings"
)

// A slot of the command queue. The first 16 bytes of input and output lie in
// the slot, and the rest in chains of mailboxes.
const (
	slotInputSize     = 4
	slotInputMailbox  = 8
	slotInput         = 16
	slotOutput        = 32
	slotOutputMailbox = 48
	slotOutputSize    = 56
	slotStatus        = 63
	slotSize          = 64
	commandSlots      = 32

	inlineSize     = 16
	maxCommandSize = 1 << 20

	mailboxData = 512
	mailboxNext = 560
	mailboxSize = 576
)

// A status is the result of a command.
type status byte

const (
	statusOK          status = 0x00
	statusInternal    status = 0x01
	statusBadOpcode   status = 0x02
	statusBadParam    status = 0x03
	statusBadState    status = 0x04
	statusBadResource status = 0x05
	statusBadQPState  status = 0x10
	statusBadPacket   status = 0x30
)

// A command is one request to the firmware. Both buffers have at least 16 bytes.
type command struct {
	name    string // as in mlx5_ifc.h, such as CREATE_QP
	in, out view
}

func (c command) modifier() uint16 { return be.Uint16(c.in.bytes[6:]) }

// object returns the number of the object to change or destroy.
func (c command) object() uint32 { return be.Uint32(c.in.bytes[8:]) & mask24 }

// kind returns what the command is about, such as QP.
func (c command) kind() string {
	_, kind, _ := strings.Cut(c.name, "_")
	return kind
}

// irregularLayouts holds the commands whose layouts are not named after them.
var irregularLayouts = map[string]string{
	"ACCESS_REG":              "access_register",
	"SET_FLOW_TABLE_ENTRY":    "set_fte",
	"DELETE_FLOW_TABLE_ENTRY": "delete_fte",
}

func (f *function) newCommand(in, out []byte) command {
	name := f.config.Layouts.opcodes[be.Uint16(in)]
	layout, irregular := irregularLayouts[name]
	if !irregular {
		layout = strings.ToLower(name)
	}
	return command{name, f.view(layout+"_in", in), f.view(layout+"_out", out)}
}

// runSlot carries out the command in a slot of the queue.
func (f *function) runSlot(number int) error {
	queue := uint64(f.registers.queueHigh)<<32 | uint64(f.registers.queueLow&^(pageSize-1))
	slot, err := f.memory(queue+uint64(number)*slotSize, slotSize)
	if err != nil {
		return err
	}
	inSize, outSize := be.Uint32(slot[slotInputSize:]), be.Uint32(slot[slotOutputSize:])
	if max(inSize, outSize) > maxCommandSize {
		return fmt.Errorf("it has %d bytes of input and %d of output", inSize, outSize)
	}
	in, out := make([]byte, max(inSize, inlineSize)), make([]byte, max(outSize, inlineSize))
	copy(in[:inlineSize], slot[slotInput:])
	err = f.eachMailbox(be.Uint64(slot[slotInputMailbox:]), in[inlineSize:], func(mailbox, part []byte) { copy(part, mailbox) })
	if err != nil {
		return err
	}

	// The driver polls for the command that creates the commands' event queue,
	// so that command must raise no event.
	announce := f.listener(eventCommand) != nil
	c := f.newCommand(in, out)
	if f.holding() && c.name == f.config.ActiveDuring {
		f.held = append(f.held, number)
		return nil
	}
	result := f.execute(c)
	if result != statusOK {
		f.logf("command %#x %s is refused with status %#x", be.Uint16(in), c.name, result)
	}
	out[0] = byte(result)

	copy(slot[slotOutput:], out[:inlineSize])
	err = f.eachMailbox(be.Uint64(slot[slotOutputMailbox:]), out[inlineSize:], func(mailbox, part []byte) { copy(mailbox, part) })
	if err != nil {
		return err
	}
	slot[slotStatus] = 0
	if !announce {
		return nil
	}
	return f.post(f.listener(eventCommand), newEvent(eventCommand, 0, eventSlots, 1<<number))
}

// holding reports whether Options.ActiveDuring has yet to take its course.
func (f *function) holding() bool { return f.config.ActiveDuring != "" && !f.released }

// releaseSlots runs the held commands once the port is Active.
func (f *function) releaseSlots() {
	if f.holding() && f.port.state() == portActive {
		f.released = true
		for _, slot := range f.held {
			f.abandon("running a command", f.runSlot(slot))
		}
	}
}

// eachMailbox visits each mailbox of a chain, with the part of b that belongs there.
func (f *function) eachMailbox(address uint64, b []byte, visit func(mailbox, part []byte)) error {
	for len(b) > 0 {
		mailbox, err := f.memory(address, mailboxSize)
		if err != nil {
			return err
		}
		n := min(len(b), mailboxData)
		visit(mailbox[:n], b[:n])
		address, b = be.Uint64(mailbox[mailboxNext:]), b[n:]
	}
	return nil
}

func (f *function) execute(c command) status {
	switch handle := handlers[c.name]; {
	case handle == nil:
		return statusBadOpcode
	case c.name == f.config.Refuse:
		return statusInternal
	case !f.enabled && c.name != "ENABLE_HCA":
		return statusBadState
	default:
		return handle(f, c)
	}
}

// handlers holds every command that the firmware knows.
var handlers = map[string]func(*function, command) status{
	"ENABLE_HCA":    (*function).enable,
	"DISABLE_HCA":   (*function).disable,
	"INIT_HCA":      (*function).initialize,
	"TEARDOWN_HCA":  (*function).tearDown,
	"QUERY_ISSI":    (*function).queryISSI,
	"QUERY_PAGES":   (*function).queryPages,
	"MANAGE_PAGES":  (*function).managePages,
	"QUERY_HCA_CAP": (*function).queryCapabilities,
	"SET_HCA_CAP":   (*function).setCapabilities,
	"QUERY_ADAPTER": (*function).queryAdapter,

	// These change nothing that the model has, and their answers are zeros.
	"NOP": succeed, "SET_ISSI": succeed, "SET_DRIVER_VERSION": succeed,
	"QUERY_SPECIAL_CONTEXTS": succeed, "QUERY_NIC_VPORT_CONTEXT": succeed,
	"QUERY_Q_COUNTER": succeed, "QUERY_VPORT_COUNTER": succeed,
	"MODIFY_CQ": succeed, "MODIFY_RMP": succeed, "MODIFY_TIS": succeed, "MODIFY_TIR": succeed,

	// These objects are no more than a number.
	"ALLOC_UAR": create, "DEALLOC_UAR": destroy,
	"ALLOC_PD": create, "DEALLOC_PD": destroy,
	"ALLOC_XRCD": create, "DEALLOC_XRCD": destroy,
	"ALLOC_Q_COUNTER": create, "DEALLOC_Q_COUNTER": destroy,
	"ALLOC_TRANSPORT_DOMAIN": create, "DEALLOC_TRANSPORT_DOMAIN": destroy,
	"CREATE_MKEY": create, "DESTROY_MKEY": destroy,
	"CREATE_RMP": create, "DESTROY_RMP": destroy,
	"CREATE_SRQ": create, "DESTROY_SRQ": destroy,
	"CREATE_XRC_SRQ": create, "DESTROY_XRC_SRQ": destroy,

	"CREATE_EQ": (*function).createEQ, "DESTROY_EQ": (*function).destroyEQ,
	"CREATE_CQ": (*function).createCQ, "DESTROY_CQ": (*function).destroyCQ,
	"CREATE_QP": (*function).createQP, "DESTROY_QP": (*function).destroyQP,
	"CREATE_SQ": (*function).createLoneQueue, "DESTROY_SQ": (*function).destroyQP,
	"CREATE_RQ": (*function).createLoneQueue, "DESTROY_RQ": (*function).destroyQP,
	"MODIFY_SQ":       onQP(modifyLoneQueue),
	"MODIFY_RQ":       onQP(modifyLoneQueue),
	"RST2INIT_QP":     onQP(advance(stateReset, stateInit)),
	"INIT2INIT_QP":    onQP(advance(stateInit, stateInit)),
	"INIT2RTR_QP":     onQP(advance(stateInit, stateRTR)),
	"RTR2RTS_QP":      onQP(advance(stateRTR, stateRTS)),
	"RTS2RTS_QP":      onQP(advance(stateRTS, stateRTS)),
	"2RST_QP":         onQP(force(stateReset)),
	"2ERR_QP":         onQP(force(stateError)),
	"QUERY_QP":        onQP(queryQP),
	"ATTACH_TO_MCG":   onQP(attachToGroup),
	"DETACH_FROM_MCG": onQP(detachFromGroup),

	"ACCESS_REG":               (*function).accessRegister,
	"QUERY_HCA_VPORT_CONTEXT":  (*function).queryPort,
	"MODIFY_HCA_VPORT_CONTEXT": (*function).modifyPort,
	"QUERY_HCA_VPORT_GID":      (*function).queryGID,
	"QUERY_HCA_VPORT_PKEY":     (*function).queryPKey,
	"MAD_IFC":                  (*function).localMAD,

	"CREATE_TIS": (*function).createTIS, "DESTROY_TIS": destroy,
	"CREATE_TIR": (*function).createTIR, "DESTROY_TIR": destroy,
	"CREATE_RQT": (*function).createRQT, "DESTROY_RQT": destroy,
	"MODIFY_RQT":              (*function).modifyRQT,
	"CREATE_FLOW_TABLE":       (*function).createFlowTable,
	"MODIFY_FLOW_TABLE":       (*function).modifyFlowTable,
	"DESTROY_FLOW_TABLE":      (*function).destroyFlowTable,
	"SET_FLOW_TABLE_ROOT":     (*function).setRootTable,
	"CREATE_FLOW_GROUP":       (*function).createFlowGroup,
	"DESTROY_FLOW_GROUP":      (*function).destroyFlowGroup,
	"SET_FLOW_TABLE_ENTRY":    (*function).setFlowRule,
	"DELETE_FLOW_TABLE_ENTRY": (*function).deleteFlowRule,
}

func succeed(*function, command) status { return statusOK }
