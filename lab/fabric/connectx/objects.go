package connectx

// objects numbers what the driver creates, such as queues and keys.
type objects struct {
	live map[object]bool
	last map[string]uint32 // by kind
}

type object struct {
	kind   string
	number uint32
}

func newObjects() objects {
	// Lower numbers are reserved. The first 16 pages of the BAR are not UARs.
	return objects{map[object]bool{}, map[string]uint32{"UAR": 15, "QP": 0x83, "EQ": 3, "CQ": 0x400, "MKEY": 0x10}}
}

// sharedNumbers holds the kinds that the driver keeps in another kind's table.
var sharedNumbers = map[string]string{"RMP": "SRQ", "XRC_SRQ": "SRQ", "SQ": "QP", "RQ": "QP"}

func numbering(c command) string {
	if kind, shared := sharedNumbers[c.kind()]; shared {
		return kind
	}
	return c.kind()
}

// add numbers the object that c creates, and puts the number in c's output.
func (o objects) add(c command) uint32 {
	kind := numbering(c)
	o.last[kind]++
	o.live[object{kind, o.last[kind]}] = true
	be.PutUint32(c.out.bytes[8:], o.last[kind])
	return o.last[kind]
}

// remove forgets an object of the kind that c destroys.
func (o objects) remove(c command, number uint32) status {
	if !o.has(numbering(c), number) {
		return statusBadResource
	}
	delete(o.live, object{numbering(c), number})
	return statusOK
}

func (o objects) has(kind string, number uint32) bool { return o.live[object{kind, number}] }

func create(f *function, c command) status {
	f.objects.add(c)
	return statusOK
}

func destroy(f *function, c command) status { return f.objects.remove(c, c.object()) }
