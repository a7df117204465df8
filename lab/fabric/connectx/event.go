package connectx

// The types of event, each with the offset of its one argument.
const (
	eventCompletion, eventCQ = 0x00, 56
	eventPort, eventPortArg  = 0x09, 40
	eventCommand, eventSlots = 0x0a, 32
)

type event = [entrySize]byte

func newEvent(kind, subtype byte, offset int, argument uint32) event {
	e := event{1: kind, 3: subtype}
	be.PutUint32(e[offset:], argument)
	return e
}

type eventQueue struct {
	ring
	vector int
	types  uint64 // a bit for each type of event that it wants
	armed  bool
}

func (f *function) createEQ(c command) status {
	context := c.in.sub("eq_context_entry")
	vector := int(context.get("intr"))
	if vector >= vectors {
		return statusBadParam
	}
	f.eqs[f.objects.add(c)] = &eventQueue{
		ring: ring{
			pages: c.in.addresses("pas"), logPage: context.get("log_page_size"),
			logStride: logEntrySize, logSize: context.get("log_eq_size"),
		},
		vector: vector,
		types:  be.Uint64(c.in.copyOf("event_bitmask", 8)),
	}
	return statusOK
}

func (f *function) destroyEQ(c command) status {
	delete(f.eqs, c.object())
	return destroy(f, c)
}

// listener returns the queue that wants a type of event, or nil.
func (f *function) listener(kind byte) *eventQueue {
	for _, eq := range f.eqs {
		if eq.types>>kind&1 != 0 {
			return eq
		}
	}
	return nil
}

// post adds an event to a queue, which may be nil.
func (f *function) post(eq *eventQueue, e event) error {
	if eq == nil {
		return nil
	}
	if err := f.produce(&eq.ring, e); err != nil {
		return err
	}
	f.fire(eq)
	return nil
}

func (f *function) fire(eq *eventQueue) {
	if eq.armed {
		eq.armed = false
		f.interrupt(eq.vector)
	}
}

// armEQ interrupts at once for events that the driver has not seen, because
// mlx5 does not look again after it has armed a queue.
func (f *function) armEQ(number, consumed uint32) {
	if eq := f.eqs[number]; eq != nil {
		eq.armed = true
		if eq.unread(consumed) {
			f.fire(eq)
		}
	}
}
