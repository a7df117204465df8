// SPDX-License-Identifier: BSD-3-Clause
/* A port's link, and the verbs that describe the port. */

#include "ibsoft.h"

#define POLLING_INTERVAL (HZ / 5)

/* PortInfo's codes. A port supports 4x QDR, and whatever better it is plugged into. */
#define WIDTHS_1X_4X	3
#define WIDTH_2X	16
#define SPEEDS_TO_QDR	7
#define EXT_SPEED_HDR	4
#define EXT_SPEED_NDR	8

static enum ib_port_phys_state phys_state(const struct ibsoft_port *port)
{
	return port->info.base.portphysstate_linkdown >> 4;
}

void ibsoft_port_init(struct ibsoft *dev, u8 num)
{
	struct ibsoft_port *port = to_port(&dev->ib, num);
	u32 caps = IB_PORT_SYS_IMAGE_GUID_SUP | IB_PORT_CLIENT_REG_SUP | IB_PORT_CAP_MASK2_SUP;

	if (dev->refusal == REFUSE_QP0)
		caps |= IB_PORT_SM_DISABLED;

	port->dev = dev;
	port->num = num;
	port->guid = cpu_to_be64(be64_to_cpu(dev->ib.node_guid) + num);
	port->pkeys[0] = cpu_to_be16(IB_DEFAULT_PKEY_FULL);
	port->info.base = (struct ib_port_info){
		.gid_prefix = cpu_to_be64(0xfe80ULL << 48),
		.cap_mask = cpu_to_be32(caps),
		.link_width_enabled = WIDTHS_1X_4X,
		.link_width_supported = WIDTHS_1X_4X,
		.link_width_active = IB_WIDTH_4X,
		.linkspeed_portstate = SPEEDS_TO_QDR << 4 | IB_PORT_DOWN,
		.portphysstate_linkdown = IB_PORT_PHYS_STATE_POLLING << 4 | IB_PORT_PHYS_STATE_POLLING,
		.linkspeedactive_enabled = IB_SPEED_SDR << 4 | SPEEDS_TO_QDR,
		.neighbormtu_mastersmsl = IB_MTU_4096 << 4,
		.vlcap_inittype = 1 << 4, /* VL 0 alone */
		.inittypereply_mtucap = IB_MTU_4096,
		.operationalvl_pei_peo_fpi_fpo = 1 << 4,
		.guid_cap = 1,
		.resv_resptimevalue = 16, /* 268 ms */
	};
}

void ibsoft_port_event(struct ibsoft_port *port, enum ib_event_type type)
{
	struct ib_event event = {
		.device = &port->dev->ib,
		.element.port_num = port->num,
		.event = type,
	};

	ib_dispatch_event(&event);
}

void ibsoft_set_state(struct ibsoft_port *port, enum ib_port_state state)
{
	bool was_active = port_state(port) == IB_PORT_ACTIVE;

	set_bits(&port->info.base.linkspeed_portstate, 0x0f, state);
	if (was_active != (state == IB_PORT_ACTIVE))
		ibsoft_port_event(port, was_active ? IB_EVENT_PORT_ERR : IB_EVENT_PORT_ACTIVE);
}

void ibsoft_link_up(struct ibsoft_port *port, u8 width, u8 speed)
{
	union port_info *info = &port->info;
	u8 ext = speed >> 4, ext_supported = ext ? 2 * ext - 1 : 0;

	if (phys_state(port) == IB_PORT_PHYS_STATE_DISABLED)
		return;

	info->base.link_width_active = width;
	info->base.link_width_supported = WIDTHS_1X_4X | width;
	info->base.link_width_enabled = WIDTHS_1X_4X | width;
	set_bits(&info->base.linkspeedactive_enabled, 0xf0, (ext ? IB_SPEED_QDR : speed) << 4);
	info->ext_speed_active_supported = ext << 4 | ext_supported;
	info->ext_speed_enabled = ext_supported;
	if (ext)
		info->base.cap_mask |= cpu_to_be32(IB_PORT_EXTENDED_SPEEDS_SUP);
	info->cap_mask2 = cpu_to_be16((width == WIDTH_2X ? IB_PORT_LINK_WIDTH_2X_SUP : 0) |
				      (ext >= EXT_SPEED_HDR ? IB_PORT_LINK_SPEED_HDR_SUP : 0) |
				      (ext >= EXT_SPEED_NDR ? IB_PORT_LINK_SPEED_NDR_SUP : 0));

	set_bits(&info->base.portphysstate_linkdown, 0xf0, IB_PORT_PHYS_STATE_LINK_UP << 4);
	ibsoft_set_state(port, IB_PORT_INIT);
}

/* The port keeps its LID and keys, as hardware does. */
void ibsoft_link_down(struct ibsoft_port *port, enum ib_port_phys_state phys)
{
	set_bits(&port->info.base.portphysstate_linkdown, 0xf0, phys << 4);
	ibsoft_set_state(port, IB_PORT_DOWN);
}

void ibsoft_poll_links(struct work_struct *work)
{
	struct ibsoft *dev = container_of(work, struct ibsoft, polling.work);
	int i;

	spin_lock_irq(&dev->lock);
	for (i = 0; i < dev->ib.phys_port_cnt; i++)
		if (phys_state(&dev->ports[i]) == IB_PORT_PHYS_STATE_POLLING)
			ibsoft_send_signal(&dev->ports[i], FRAME_POLLING);
	spin_unlock_irq(&dev->lock);
	schedule_delayed_work(&dev->polling, POLLING_INTERVAL);
}

static int query_port(struct ib_device *ib, u32 num, struct ib_port_attr *attr)
{
	const struct ibsoft_port *port = to_port(ib, num);
	const struct ib_port_info *info = &port->info.base;
	unsigned long flags;

	spin_lock_irqsave(&port->dev->lock, flags);
	*attr = (struct ib_port_attr){
		.subnet_prefix = be64_to_cpu(info->gid_prefix),
		.state = port_state(port),
		.phys_state = phys_state(port),
		.lid = be16_to_cpu(info->lid),
		.lmc = port_lmc(port),
		.sm_lid = be16_to_cpu(info->sm_lid),
		.sm_sl = info->neighbormtu_mastersmsl & 0xf,
		.max_mtu = info->inittypereply_mtucap & 0xf,
		.active_mtu = info->neighbormtu_mastersmsl >> 4,
		.active_width = info->link_width_active,
		.active_speed = (port->info.ext_speed_active_supported & 0xf0) ?:
				info->linkspeedactive_enabled >> 4,
		.port_cap_flags = be32_to_cpu(info->cap_mask),
		.port_cap_flags2 = be16_to_cpu(port->info.cap_mask2),
		.bad_pkey_cntr = be16_to_cpu(info->pkey_violations),
		.qkey_viol_cntr = be16_to_cpu(info->qkey_violations),
		.subnet_timeout = info->clientrereg_resv_subnetto & 0x1f,
		.max_vl_num = info->vlcap_inittype >> 4,
		.gid_tbl_len = info->guid_cap,
		.pkey_tbl_len = MAX_PKEYS,
		.max_msg_sz = MAX_MESSAGE,
	};
	spin_unlock_irqrestore(&port->dev->lock, flags);
	return 0;
}

/* This is how a subnet manager comes to be advertised. */
static int modify_port(struct ib_device *ib, u32 num, int mask, struct ib_port_modify *change)
{
	struct ibsoft_port *port = to_port(ib, num);

	spin_lock_irq(&port->dev->lock);
	port->info.base.cap_mask |= cpu_to_be32(change->set_port_cap_mask);
	port->info.base.cap_mask &= ~cpu_to_be32(change->clr_port_cap_mask);
	spin_unlock_irq(&port->dev->lock);
	return 0;
}

static int query_gid(struct ib_device *ib, u32 num, int index, union ib_gid *gid)
{
	gid->global.subnet_prefix = READ_ONCE(to_port(ib, num)->info.base.gid_prefix);
	gid->global.interface_id = to_port(ib, num)->guid;
	return 0;
}

static int query_pkey(struct ib_device *ib, u32 num, u16 index, u16 *pkey)
{
	if (index >= MAX_PKEYS)
		return -EINVAL;
	*pkey = be16_to_cpu(READ_ONCE(to_port(ib, num)->pkeys[index]));
	return 0;
}

static int get_port_immutable(struct ib_device *ib, u32 num, struct ib_port_immutable *fixed)
{
	fixed->gid_tbl_len = to_port(ib, num)->info.base.guid_cap;
	fixed->pkey_tbl_len = MAX_PKEYS;
	fixed->max_mad_size = IB_MGMT_MAD_SIZE;
	fixed->core_cap_flags = RDMA_CORE_PORT_IBA_IB;
	if (to_ibsoft(ib)->refusal == REFUSE_QP0)
		fixed->core_cap_flags &= ~RDMA_CORE_CAP_IB_SMI;
	return 0;
}

const struct ib_device_ops ibsoft_port_ops = {
	.query_port = query_port,
	.modify_port = modify_port,
	.query_gid = query_gid,
	.query_pkey = query_pkey,
	.get_port_immutable = get_port_immutable,
};
