// SPDX-License-Identifier: BSD-3-Clause
/* Address handles, and sends from work request to frame. */

#include "ibsoft.h"

/* A work request's Q_Key with this bit set stands for the queue pair's own. */
#define OWN_QKEY 0x80000000

/* What a packet's headers say. */
struct envelope {
	struct ibsoft_port *port;
	const struct rdma_ah_attr *path;
	struct bth bth;
	struct deth deth;
	bool management;
	size_t payload_len;
};

static void put(struct ibsoft_work *work, const void *bytes, size_t len)
{
	memcpy(work->head + work->head_len, bytes, len);
	work->head_len += len;
}

static void put_grh(struct ibsoft_work *work, const struct envelope *env, size_t len)
{
	const struct ib_global_route *route = rdma_ah_read_grh(env->path);
	struct ib_grh grh = {
		.version_tclass_flow =
			cpu_to_be32(6 << 28 | route->traffic_class << 20 | route->flow_label),
		.paylen = cpu_to_be16(len),
		.next_hdr = GRH_NEXT_IS_BTH,
		.hop_limit = route->hop_limit,
		.sgid.global = { env->port->info.base.gid_prefix, env->port->guid },
		.dgid = route->dgid,
	};

	put(work, &grh, sizeof(grh));
}

static void put_headers(struct ibsoft_work *work, const struct envelope *env)
{
	struct frame_header frame = { .kind = FRAME_PACKET, .port = env->port->num };
	bool global = rdma_ah_get_ah_flags(env->path) & IB_AH_GRH;
	size_t deth_len = env->bth.opcode == OPCODE_UD_SEND ? sizeof(env->deth) : 0;
	size_t transport_len = sizeof(env->bth) + deth_len + env->payload_len;
	size_t len = sizeof(struct lrh) + (global ? sizeof(struct ib_grh) : 0) + transport_len;
	u16 dlid = rdma_ah_get_dlid(env->path);
	u16 slid = be16_to_cpu(env->port->info.base.lid) |
		   (rdma_ah_get_path_bits(env->path) & ((1 << port_lmc(env->port)) - 1));
	struct lrh lrh = {
		.vl_version = env->management ? MANAGEMENT_VL << 4 : 0,
		.sl_next = rdma_ah_get_sl(env->path) << 4 | (global ? NEXT_IS_GRH : NEXT_IS_BTH),
		.dlid = cpu_to_be16(dlid),
		.words = cpu_to_be16(DIV_ROUND_UP(len, 4) & 0x7ff),
		.slid = cpu_to_be16(dlid == PERMISSIVE_LID ? PERMISSIVE_LID : slid),
	};

	put(work, &frame, sizeof(frame));
	put(work, &lrh, sizeof(lrh));
	if (global)
		put_grh(work, env, transport_len);
	put(work, &env->bth, sizeof(env->bth));
	put(work, &env->deth, deth_len);
}

static size_t gather(void *frame, const struct ibsoft_work *work)
{
	size_t len = work->head_len;
	int i;

	memcpy(frame, work->head, len);
	for (i = 0; i < work->num_sges; i++) {
		memcpy(frame + len, (void *)(uintptr_t)work->sges[i].addr, work->sges[i].length);
		len += work->sges[i].length;
	}
	return len;
}

/* A packet that the port may not send is lost in silence, as on a real link. */
static void transmit(struct ibsoft *dev, const void *frame, size_t len)
{
	const struct frame_header *header = frame;
	const struct ibsoft_port *port = to_port(&dev->ib, header->port);
	const struct lrh *lrh = frame + sizeof(*header);
	enum ib_port_state needed;
	u16 dlid;

	if (header->kind != FRAME_PACKET) {
		ibsoft_cable_send(dev, len);
		return;
	}
	needed = lrh->vl_version >> 4 == MANAGEMENT_VL ? IB_PORT_INIT : IB_PORT_ACTIVE;
	dlid = be16_to_cpu(lrh->dlid);
	if (port_state(port) < needed)
		return;

	/* The switch returns nothing to the port that it came from. */
	if (port_has_lid(port, dlid) ||
	    (dlid >= be16_to_cpu(IB_MULTICAST_LID_BASE) && dlid != PERMISSIVE_LID))
		ibsoft_receive(dev, frame, len);
	if (!port_has_lid(port, dlid))
		ibsoft_cable_send(dev, len);
}

/* Sends wait their turn for a buffer, which is how a busy cable slows its senders. */
void ibsoft_send_waiting(struct ibsoft *dev)
{
	struct ibsoft_work *work;
	void *frame;

	if (list_empty(&dev->sends))
		return;
	while (!list_empty(&dev->sends) && (frame = ibsoft_cable_next_frame(dev))) {
		work = list_first_entry(&dev->sends, struct ibsoft_work, link);
		list_del(&work->link);
		transmit(dev, frame, gather(frame, work));
		if (work->signalled)
			ibsoft_complete(work->wc.qp->send_cq, work, IB_WC_SUCCESS);
		else
			kfree(work);
	}
	ibsoft_cable_flush(dev);
}

static void send_soon(struct ibsoft *dev, struct ibsoft_work *work)
{
	list_add_tail(&work->link, &dev->sends);
	tasklet_schedule(&dev->tasklet);
}

void ibsoft_send_signal(struct ibsoft_port *port, enum frame_kind kind)
{
	struct frame_header frame = { .kind = kind, .port = port->num };
	struct ibsoft_work *work = ibsoft_new_work(NULL, 0, NULL, 0, sizeof(frame));

	if (IS_ERR(work))
		return;
	put(work, &frame, sizeof(frame));
	send_soon(port->dev, work);
}

void ibsoft_send_smp(struct ibsoft_port *port, u16 dlid, const struct ib_smp *smp)
{
	struct ibsoft_work *work = ibsoft_new_work(NULL, 0, NULL, 0, MAX_HEADERS + sizeof(*smp));
	struct rdma_ah_attr path = { .type = RDMA_AH_ATTR_TYPE_IB, .ib.dlid = dlid };
	struct envelope env = {
		.port = port,
		.path = &path,
		.bth = { .opcode = OPCODE_UD_SEND, .pkey = cpu_to_be16(IB_DEFAULT_PKEY_FULL) },
		.management = true,
		.payload_len = sizeof(*smp),
	};

	if (IS_ERR(work))
		return;
	put_headers(work, &env);
	put(work, smp, sizeof(*smp));
	send_soon(port->dev, work);
}

static struct envelope address(const struct ibsoft_qp *qp, const struct ib_send_wr *wr)
{
	struct envelope env = { .port = to_port(qp->ib.device, qp->attr.port_num) };
	u16 pkey_index = qp->attr.pkey_index;
	int i;

	if (qp->ib.qp_type == IB_QPT_RC) {
		env.path = &qp->attr.ah_attr;
		env.bth.opcode = OPCODE_RC_SEND;
		env.bth.dest_qpn = cpu_to_be32(qp->attr.dest_qp_num);
	} else {
		const struct ib_ud_wr *ud = ud_wr(wr);

		env.path = &to_ah(ud->ah)->attr;
		env.management = qp->ib.qp_type == IB_QPT_SMI;
		env.bth.opcode = OPCODE_UD_SEND;
		env.bth.dest_qpn = cpu_to_be32(ud->remote_qpn & IB_QPN_MASK);
		env.deth.qkey = cpu_to_be32(ud->remote_qkey & OWN_QKEY ? qp->attr.qkey : ud->remote_qkey);
		env.deth.src_qpn = cpu_to_be32(qp->ib.qp_num);
		if (qp->ib.qp_type == IB_QPT_GSI)
			pkey_index = ud->pkey_index;
	}

	if (env.management)
		env.bth.pkey = cpu_to_be16(IB_DEFAULT_PKEY_FULL);
	else if (pkey_index < MAX_PKEYS)
		env.bth.pkey = env.port->pkeys[pkey_index];
	for (i = 0; i < wr->num_sge; i++)
		env.payload_len += wr->sg_list[i].length;
	return env;
}

static int post_one(struct ibsoft_qp *qp, const struct ib_send_wr *wr)
{
	bool flushing = qp->attr.qp_state == IB_QPS_ERR;
	struct ibsoft_work *work;
	struct envelope env;

	if (!flushing && (qp->attr.qp_state != IB_QPS_RTS || wr->opcode != IB_WR_SEND))
		return -EINVAL;
	work = ibsoft_new_work(&qp->ib, wr->wr_id, wr->sg_list, wr->num_sge, MAX_HEADERS);
	if (IS_ERR(work))
		return PTR_ERR(work);
	work->wc.opcode = IB_WC_SEND;
	work->signalled = qp->signal_all || wr->send_flags & IB_SEND_SIGNALED;
	if (flushing) {
		ibsoft_complete(qp->ib.send_cq, work, IB_WC_WR_FLUSH_ERR);
		return 0;
	}

	env = address(qp, wr);
	if (env.payload_len > MAX_MESSAGE) {
		ibsoft_complete(qp->ib.send_cq, work, IB_WC_LOC_LEN_ERR);
		return 0;
	}
	put_headers(work, &env);
	send_soon(env.port->dev, work);
	return 0;
}

static int post_send(struct ib_qp *qp, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	struct ibsoft *dev = to_ibsoft(qp->device);
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&dev->lock, flags);
	while (wr && !(err = post_one(to_qp(qp), wr)))
		wr = wr->next;
	spin_unlock_irqrestore(&dev->lock, flags);
	*bad = wr;
	return err;
}

static int create_ah(struct ib_ah *ah, struct rdma_ah_init_attr *init, struct ib_udata *udata)
{
	to_ah(ah)->attr = *init->ah_attr;
	to_ah(ah)->attr.grh.sgid_attr = NULL; /* the reference is the caller's */
	return 0;
}

static int query_ah(struct ib_ah *ah, struct rdma_ah_attr *attr)
{
	*attr = to_ah(ah)->attr;
	return 0;
}

static int destroy_ah(struct ib_ah *ah, u32 flags)
{
	return 0;
}

const struct ib_device_ops ibsoft_send_ops = {
	.post_send = post_send,
	.create_ah = create_ah,
	.query_ah = query_ah,
	.destroy_ah = destroy_ah,
	INIT_RDMA_OBJ_SIZE(ib_ah, ibsoft_ah, ib),
};
