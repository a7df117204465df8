package connectx

// firmware holds all that a function forgets when it is disabled or reset.
type firmware struct {
	enabled      bool // by ENABLE_HCA
	running      bool // by INIT_HCA
	crashed      bool
	capabilities map[uint16][]byte // by page
	pages        []uint64          // lent by the host, and never used
	objects      objects
	eqs          map[uint32]*eventQueue
	cqs          map[uint32]*completionQueue
	qps          map[uint32]*queuePair
	steering     steering
}

func (f *function) stopFirmware() {
	f.firmware = firmware{
		capabilities: f.defaultCapabilities(),
		objects:      newObjects(),
		eqs:          map[uint32]*eventQueue{},
		cqs:          map[uint32]*completionQueue{},
		qps:          map[uint32]*queuePair{},
		steering:     newSteering(),
	}
	f.dropLink()
	f.resetPort()
}

func (f *function) enable(command) status {
	if f.enabled {
		f.logf("the last driver never shut the function down")
		f.stopFirmware()
	}
	f.enabled = true
	return statusOK
}

func (f *function) disable(command) status {
	f.stopFirmware()
	return statusOK
}

// initialize starts the link's training. That a real link waits for this
// command is a guess.
func (f *function) initialize(command) status {
	f.logf("the driver starts the function")
	f.running = true
	f.dropLink()
	return statusOK
}

// tearDown has three profiles. A graceful one is followed by DISABLE_HCA, and a
// fast one by a write of the interface's mode.
func (f *function) tearDown(c command) status {
	const forced = 1
	profile := c.in.get("profile")
	f.logf("the driver tears the function down, with profile %d", profile)
	if profile == forced {
		f.stopFirmware()
	}
	f.running = false
	f.dropLink()
	return statusOK
}

func (f *function) queryISSI(c command) status {
	c.out.set("supported_issi_dw0", 0b11)
	return statusOK
}

func (f *function) queryPages(c command) status {
	const toBoot, toInitialize = 1, 2
	c.out.set("num_pages", map[uint16]uint64{toBoot: 6, toInitialize: 4096}[c.modifier()])
	return statusOK
}

func (f *function) managePages(c command) status {
	const give, takeBack = 1, 2
	n := int(c.in.get("input_num_entries"))
	switch c.modifier() {
	case give:
		pages := c.in.addresses("pas")
		if n > len(pages) {
			return statusBadParam
		}
		f.pages = append(f.pages, pages[:n]...)
	case takeBack:
		list := c.out.from("pas")
		n = min(n, len(f.pages), len(list)/8)
		for i, page := range f.pages[:n] {
			be.PutUint64(list[8*i:], page)
		}
		f.pages = f.pages[n:]
		c.out.set("output_num_entries", uint64(n))
	}
	return statusOK
}

func (f *function) queryAdapter(c command) status {
	c.out.set("query_adapter_struct.ieee_vendor_id", mellanoxOUI)
	copy(c.out.from("query_adapter_struct.vsd_contd_psid"), "EMU0000000001")
	return statusOK
}
