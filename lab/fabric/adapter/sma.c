// SPDX-License-Identifier: BSD-3-Clause
/* The subnet management agent: SMPs' Gets and Sets, and M_Key protection. */

#include <linux/module.h>

#include "ibsoft.h"

#define PKEYS_PER_BLOCK		32
#define CLIENT_REREGISTER	0x80
#define OPENIB_OUI		{ 0x00, 0x14, 0x05 }

#define BAD_VERSION	IB_MGMT_MAD_STATUS_BAD_VERSION
#define BAD_ATTRIBUTE	IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB
#define BAD_VALUE	IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE

static uint corrupt;
module_param(corrupt, uint, 0644);
MODULE_PARM_DESC(corrupt, "garble replies to local SMPs: 1 their attribute id, 2 their data");

static u8 protection(const struct ibsoft_port *port)
{
	return port->info.base.mkeyprot_resv_lmc >> 6;
}

static bool has_mkey(const struct ibsoft_port *port, const struct ib_smp *smp)
{
	return !port->info.base.mkey || smp->mkey == port->info.base.mkey;
}

static u16 get_node_info(const struct ibsoft_port *port, struct ib_smp *smp)
{
	const struct ib_device *ib = &port->dev->ib;

	*(struct ib_node_info *)smp->data = (struct ib_node_info){
		.base_version = 1,
		.class_version = 1,
		.node_type = RDMA_NODE_IB_CA,
		.num_ports = ib->phys_port_cnt,
		.sys_guid = ib->node_guid,
		.node_guid = ib->node_guid,
		.port_guid = port->guid,
		.partition_cap = cpu_to_be16(MAX_PKEYS),
		.local_port_num = port->num,
		.vendor_id = OPENIB_OUI,
	};
	return 0;
}

static u16 set_states(struct ibsoft_port *port, u8 state, u8 phys)
{
	if (phys == IB_PORT_PHYS_STATE_POLLING || phys == IB_PORT_PHYS_STATE_DISABLED ||
	    (!phys && state == IB_PORT_DOWN)) {
		ibsoft_link_down(port, phys ?: IB_PORT_PHYS_STATE_POLLING);
		ibsoft_send_signal(port, FRAME_LINK_DOWN);
		return 0;
	}
	if (phys)
		return BAD_VALUE;
	if (state == IB_PORT_NOP || state == port_state(port))
		return 0;
	if ((state != IB_PORT_ARMED && state != IB_PORT_ACTIVE) || state != port_state(port) + 1)
		return BAD_VALUE;
	ibsoft_set_state(port, state);
	return 0;
}

static u16 set_port_info(struct ibsoft_port *port, const struct ib_port_info *new)
{
	struct ib_port_info *info = &port->info.base;
	const struct ib_port_info old = *info;
	u8 mtu = new->neighbormtu_mastersmsl >> 4;

	if (mtu < IB_MTU_256 || mtu > IB_MTU_4096)
		return BAD_VALUE;

	info->mkey = new->mkey;
	info->mkey_lease_period = new->mkey_lease_period;
	info->mkeyprot_resv_lmc = new->mkeyprot_resv_lmc;
	info->gid_prefix = new->gid_prefix;
	info->lid = new->lid;
	info->sm_lid = new->sm_lid;
	info->neighbormtu_mastersmsl = new->neighbormtu_mastersmsl;
	info->vl_high_limit = new->vl_high_limit;
	info->vlstallcnt_hoqlife = new->vlstallcnt_hoqlife;
	info->localphyerrors_overrunerrors = new->localphyerrors_overrunerrors;
	info->clientrereg_resv_subnetto = new->clientrereg_resv_subnetto & ~CLIENT_REREGISTER;

	if (info->gid_prefix != old.gid_prefix)
		ibsoft_port_event(port, IB_EVENT_GID_CHANGE);
	if (info->lid != old.lid || (info->mkeyprot_resv_lmc ^ old.mkeyprot_resv_lmc) & 7)
		ibsoft_port_event(port, IB_EVENT_LID_CHANGE);
	if (info->sm_lid != old.sm_lid ||
	    (info->neighbormtu_mastersmsl ^ old.neighbormtu_mastersmsl) & 0xf)
		ibsoft_port_event(port, IB_EVENT_SM_CHANGE);
	if (new->clientrereg_resv_subnetto & CLIENT_REREGISTER)
		ibsoft_port_event(port, IB_EVENT_CLIENT_REREGISTER);

	return set_states(port, new->linkspeed_portstate & 0xf, new->portphysstate_linkdown >> 4);
}

static u16 do_port_info(struct ibsoft_port *entry, const struct ib_smp *request, struct ib_smp *reply)
{
	/* The modifier's top bits say what the subnet manager understands. */
	u32 num = (be32_to_cpu(request->attr_mod) & 0xff) ?: entry->num;
	union port_info *out = (union port_info *)reply->data;
	bool hide_mkey = !has_mkey(entry, request) && protection(entry);
	struct ibsoft_port *port;
	u16 status = 0;

	BUILD_BUG_ON(sizeof(*out) != IB_SMP_DATA_SIZE);
	if (!rdma_is_port_valid(&entry->dev->ib, num))
		return BAD_VALUE;
	port = to_port(&entry->dev->ib, num);

	if (request->method == IB_MGMT_METHOD_SET)
		status = set_port_info(port, (const struct ib_port_info *)request->data);
	*out = port->info;
	out->base.local_port_num = entry->num;
	if (hide_mkey)
		out->base.mkey = 0;
	return status;
}

static u16 do_pkey_table(struct ibsoft_port *port, const struct ib_smp *request, struct ib_smp *reply)
{
	u32 block = be32_to_cpu(request->attr_mod) & 0xffff;
	__be16 *pkeys;

	if (block >= MAX_PKEYS / PKEYS_PER_BLOCK)
		return BAD_VALUE;
	pkeys = port->pkeys + block * PKEYS_PER_BLOCK;

	if (request->method == IB_MGMT_METHOD_SET && memcmp(pkeys, request->data, IB_SMP_DATA_SIZE)) {
		memcpy(pkeys, request->data, IB_SMP_DATA_SIZE);
		ibsoft_port_event(port, IB_EVENT_PKEY_CHANGE);
	}
	memcpy(reply->data, pkeys, IB_SMP_DATA_SIZE);
	return 0;
}

static u16 do_attribute(struct ibsoft_port *port, const struct ib_smp *request, struct ib_smp *reply)
{
	if (request->class_version != 1)
		return BAD_VERSION;
	if (request->attr_id == IB_SMP_ATTR_PORT_INFO)
		return do_port_info(port, request, reply);
	if (request->attr_id == IB_SMP_ATTR_PKEY_TABLE)
		return do_pkey_table(port, request, reply);
	if (request->method != IB_MGMT_METHOD_GET)
		return BAD_ATTRIBUTE;

	switch (request->attr_id) {
	case IB_SMP_ATTR_NODE_INFO:
		return get_node_info(port, reply);
	case IB_SMP_ATTR_NODE_DESC:
		memcpy(reply->data, port->dev->ib.node_desc, IB_SMP_DATA_SIZE);
		return 0;
	case IB_SMP_ATTR_GUID_INFO:
		if (request->attr_mod)
			return BAD_VALUE;
		memcpy(reply->data, &port->guid, sizeof(port->guid));
		return 0;
	}
	return BAD_ATTRIBUTE;
}

/* Returns IB_MAD_RESULT_ flags. Success without a reply leaves the SMP to a subnet manager. */
static int serve(struct ibsoft_port *port, const struct ib_smp *request, struct ib_smp *reply)
{
	bool get = request->method == IB_MGMT_METHOD_GET;

	if (!get && request->method != IB_MGMT_METHOD_SET)
		return IB_MAD_RESULT_SUCCESS;
	if (!has_mkey(port, request) && (!get || protection(port) >= 2)) {
		count_violation(&port->info.base.mkey_violations);
		return IB_MAD_RESULT_FAILURE;
	}
	if (request->attr_id == IB_SMP_ATTR_SM_INFO)
		return IB_MAD_RESULT_SUCCESS;

	*reply = *request;
	memset(reply->data, 0, sizeof(reply->data));
	reply->method = IB_MGMT_METHOD_GET_RESP;
	reply->status = cpu_to_be16(do_attribute(port, request, reply));
	if (request->mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE)
		reply->status |= IB_SMP_DIRECTION;
	return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
}

/* Where the host has no QP0 the adapter answers alone, and does ib_core's part of the route. */
void ibsoft_answer_smp(struct ibsoft_port *port, u16 slid, const struct ib_smp *request)
{
	bool directed = request->mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE;
	struct ib_smp reply;

	if (directed && (request->hop_ptr != request->hop_cnt ||
			 request->hop_cnt >= IB_SMP_MAX_PATH_HOPS))
		return;
	if (!(serve(port, request, &reply) & IB_MAD_RESULT_REPLY))
		return;
	if (directed)
		reply.return_path[reply.hop_ptr] = port->num;
	ibsoft_send_smp(port, slid, &reply);
}

static int process_mad(struct ib_device *ib, int mad_flags, u32 num, const struct ib_wc *wc,
		       const struct ib_grh *grh, const struct ib_mad *in, struct ib_mad *out,
		       size_t *out_size, u16 *out_pkey_index)
{
	const struct ib_smp *request = (const struct ib_smp *)in;
	struct ib_smp *reply = (struct ib_smp *)out;
	struct ibsoft *dev = to_ibsoft(ib);
	bool directed = request->mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE;
	bool local = directed && !request->hop_cnt;
	unsigned long flags;
	int result;

	if (!directed && request->mgmt_class != IB_MGMT_CLASS_SUBN_LID_ROUTED)
		return IB_MAD_RESULT_SUCCESS;
	if (local && dev->refusal == REFUSE_LOCAL)
		return IB_MAD_RESULT_FAILURE;

	spin_lock_irqsave(&dev->lock, flags);
	result = serve(to_port(ib, num), request, reply);
	spin_unlock_irqrestore(&dev->lock, flags);

	if (local && corrupt == 1)
		reply->attr_id = ~reply->attr_id;
	if (local && corrupt == 2)
		memset(reply->data, 0xff, sizeof(reply->data));
	return result;
}

const struct ib_device_ops ibsoft_sma_ops = {
	.process_mad = process_mad,
};
