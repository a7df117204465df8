package connectx

import "github.com/ibboot/ibboot/lab/fabric/ibswitch"

func (f *function) queryPort(c command) status {
	const changeable = 0x001b0002 // the capability bits of the SM and of other agents in the host
	info := f.port.info[:]
	c.out.sub("hca_vport_context").fill(values{
		"has_smi":                bit(!f.config.VF),
		"port_physical_state":    uint64(info[infoPhysicalAndDefault] >> 4),
		"port_state":             uint64(f.port.state()),
		"vport_state":            uint64(f.port.state()),
		"system_image_guid":      f.config.GUID,
		"node_guid":              f.guid(),
		"port_guid":              f.guid(),
		"cap_mask1":              uint64(be.Uint32(info[infoCapabilities:])),
		"cap_mask1_field_select": changeable,
		"cap_mask2":              uint64(be.Uint16(info[infoCapabilities2:])),
		"lid":                    uint64(f.port.lid()),
		"lmc":                    uint64(info[infoProtectionAndLMC] & 7),
		"subnet_timeout":         uint64(info[infoSubnetTimeout]),
		"sm_lid":                 uint64(be.Uint16(info[infoSMLID:])),
		"sm_sl":                  uint64(info[infoMTUAndSMSL] & 0xf),
	})
	return statusOK
}

func (f *function) modifyPort(c command) status {
	context, capabilities := c.in.sub("hca_vport_context"), f.port.info[infoCapabilities:]
	mask := context.get("cap_mask1_field_select")
	be.PutUint32(capabilities, be.Uint32(capabilities)&^mask|context.get("cap_mask1")&mask)
	return statusOK
}

func (f *function) queryGID(c command) status {
	index := c.in.get("gid_index")
	if index >= guidCount {
		return statusBadParam
	}
	c.out.set("gids_num", 1)
	copy(c.out.from("gid"), f.port.gid(index))
	return statusOK
}

func (f *function) queryPKey(c command) status {
	c.out.set("pkey.pkey", uint64(f.port.pkey(c.in.get("pkey_index"))))
	return statusOK
}

// localMAD lets the driver ask the port's own agent.
func (f *function) localMAD(c command) status {
	const ignoreMKey = 1
	mad := c.in.copyOf("mad", madSize)
	if !f.answer(mad, c.modifier()&ignoreMKey == 0) {
		return statusBadPacket
	}
	copy(c.out.from("response_mad_packet"), mad)
	return statusOK
}

// The registers of ACCESS_REG.
const (
	regMTU          = 0x5003
	regTypeAndSpeed = 0x5004
	regCounters     = 0x5008
	regVLs          = 0x500f
	regDescription  = 0x6001
	regEndianness   = 0x7004
)

// widthBits holds the widths as regTypeAndSpeed encodes them. Its speeds are ibswitch's.
var widthBits = map[ibswitch.Width]uint64{
	ibswitch.Width1x: 1, ibswitch.Width2x: 2, ibswitch.Width4x: 4, ibswitch.Width8x: 8, ibswitch.Width12x: 16,
}

func (f *function) accessRegister(c command) status {
	const write = 0
	data := c.out.from("register_data")
	copy(data, c.in.from("register_data"))
	switch c.in.get("register_id") {
	case regEndianness, regCounters: // no error is ever counted
	case regDescription:
		if c.modifier() == write {
			copy(f.port.description[:], data)
			f.trapDescription()
		}
		copy(data, f.port.description[:])
	case regMTU:
		f.view("pmtu_reg", data).fill(values{"max_mtu": maxMTU, "admin_mtu": maxMTU, "oper_mtu": 128 << (f.port.info[infoMTUAndSMSL] >> 4)})
	case regTypeAndSpeed:
		width, speed := f.port.rate()
		f.view("ptys_reg", data).fill(values{"ib_link_width_oper": widthBits[width], "ib_proto_oper": uint64(speed)})
	case regVLs: // mlx5_ib takes a capability of 3 for invalid, and fails with error -12
		f.view("pvlc_reg", data).fill(values{"vl_hw_cap": 4, "vl_admin": 4, "vl_operational": 4})
	default:
		return statusBadParam
	}
	return statusOK
}
