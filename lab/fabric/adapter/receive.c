// SPDX-License-Identifier: BSD-3-Clause
/* Receives, from frame to completion, with the checks of LID, P_Key and Q_Key. */

#include "ibsoft.h"

#define FULL_MEMBER 0x8000

struct packet {
	struct ibsoft_port *port;
	const struct lrh *lrh;
	const struct ib_grh *grh;	/* or NULL */
	const struct bth *bth;
	const struct deth *deth;	/* NULL for RC */
	const void *payload;
	size_t len;
};

/* Moves the next header out of the payload. */
static const void *take(struct packet *packet, size_t len)
{
	const void *header = packet->payload;

	if (packet->len < len)
		return NULL;
	packet->payload += len;
	packet->len -= len;
	return header;
}

static bool parse(struct packet *packet)
{
	packet->lrh = take(packet, sizeof(*packet->lrh));
	if (!packet->lrh)
		return false;
	if ((packet->lrh->sl_next & 3) == NEXT_IS_GRH) {
		packet->grh = take(packet, sizeof(*packet->grh));
		if (!packet->grh)
			return false;
	}
	packet->bth = take(packet, sizeof(*packet->bth));
	if (!packet->bth)
		return false;
	if (packet->bth->opcode != OPCODE_UD_SEND)
		return packet->bth->opcode == OPCODE_RC_SEND;
	packet->deth = take(packet, sizeof(*packet->deth));
	return packet->deth;
}

/* Two keys match if they name one partition and either is a full member's. */
static bool pkeys_match(__be16 ours, __be16 theirs)
{
	u16 a = be16_to_cpu(ours), b = be16_to_cpu(theirs);

	return a & ~FULL_MEMBER && !((a ^ b) & ~FULL_MEMBER) && (a | b) & FULL_MEMBER;
}

/* Returns the index of the key that lets the packet into qp, or -1. */
static int admitting_pkey(const struct ibsoft_qp *qp, const struct packet *packet)
{
	const __be16 *pkeys = packet->port->pkeys;
	int i = qp->attr.pkey_index;

	if (qp->ib.qp_type == IB_QPT_SMI)
		return 0;
	if (qp->ib.qp_type != IB_QPT_GSI)
		return pkeys_match(pkeys[i], packet->bth->pkey) ? i : -1;
	for (i = 0; i < MAX_PKEYS; i++)
		if (pkeys_match(pkeys[i], packet->bth->pkey))
			return i;
	return -1;
}

static bool scatter(const struct ibsoft_work *work, size_t offset, const void *bytes, size_t len)
{
	const struct ib_sge *sge;

	for (sge = work->sges; len && sge < work->sges + work->num_sges; sge++) {
		size_t skip = min_t(size_t, offset, sge->length);
		size_t n = min_t(size_t, len, sge->length - skip);

		memcpy((void *)(uintptr_t)sge->addr + skip, bytes, n);
		offset -= skip;
		bytes += n;
		len -= n;
	}
	return !len;
}

static void fill_receive(struct ibsoft_qp *qp, const struct packet *packet, u16 pkey_index)
{
	struct ibsoft_work *work = list_first_entry(&qp->receives, struct ibsoft_work, link);
	/* A datagram's buffer starts with room for a GRH, whether or not one came. */
	size_t offset = packet->deth ? sizeof(*packet->grh) : 0;
	struct ib_wc *wc = &work->wc;
	bool fits = scatter(work, offset, packet->payload, packet->len);

	if (packet->deth && packet->grh && scatter(work, 0, packet->grh, offset))
		wc->wc_flags = IB_WC_GRH;
	wc->byte_len = offset + packet->len;
	wc->src_qp = packet->deth ? be32_to_cpu(packet->deth->src_qpn) & IB_QPN_MASK :
				    qp->attr.dest_qp_num;
	wc->slid = be16_to_cpu(packet->lrh->slid);
	wc->sl = packet->lrh->sl_next >> 4;
	wc->dlid_path_bits = be16_to_cpu(packet->lrh->dlid) & ((1 << port_lmc(packet->port)) - 1);
	wc->pkey_index = pkey_index;
	wc->port_num = packet->port->num;

	list_del(&work->link);
	ibsoft_complete(qp->ib.recv_cq, work, fits ? IB_WC_SUCCESS : IB_WC_LOC_LEN_ERR);
}

static void deliver(struct ibsoft_qp *qp, const struct packet *packet)
{
	struct ib_port_info *info = &packet->port->info.base;
	int pkey_index;

	if (qp->attr.port_num != packet->port->num || qp->attr.qp_state < IB_QPS_RTR ||
	    (qp->ib.qp_type == IB_QPT_RC) != !packet->deth)
		return;

	pkey_index = admitting_pkey(qp, packet);
	if (pkey_index < 0)
		count_violation(&info->pkey_violations);
	else if (packet->deth && qp->ib.qp_type != IB_QPT_SMI &&
		 be32_to_cpu(packet->deth->qkey) != qp->attr.qkey)
		count_violation(&info->qkey_violations);
	else if (!list_empty(&qp->receives))
		fill_receive(qp, packet, pkey_index);
}

static void dispatch(struct ibsoft *dev, const struct packet *packet)
{
	u32 qpn = be32_to_cpu(packet->bth->dest_qpn) & IB_QPN_MASK;
	u16 dlid = be16_to_cpu(packet->lrh->dlid);
	bool management = packet->lrh->vl_version >> 4 == MANAGEMENT_VL;
	struct ibsoft_member *member;
	struct ibsoft_qp *qp;

	if (management != (qpn == 0) ||
	    port_state(packet->port) < (management ? IB_PORT_INIT : IB_PORT_ARMED))
		return;

	if (qpn == IB_MULTICAST_QPN && packet->grh) {
		list_for_each_entry(member, &dev->members, link)
			if (!memcmp(&member->mgid, &packet->grh->dgid, sizeof(member->mgid)))
				deliver(member->qp, packet);
		return;
	}
	if (!port_has_lid(packet->port, dlid) && !(management && dlid == PERMISSIVE_LID))
		return;

	if (management && dev->refusal == REFUSE_QP0 && packet->len == sizeof(struct ib_smp))
		ibsoft_answer_smp(packet->port, be16_to_cpu(packet->lrh->slid), packet->payload);
	list_for_each_entry(qp, &dev->qps, link)
		if (qp->ib.qp_num == qpn)
			deliver(qp, packet);
}

void ibsoft_receive(struct ibsoft *dev, const void *frame, size_t len)
{
	struct packet packet = { .payload = frame, .len = len };
	const struct frame_header *header = take(&packet, sizeof(*header));

	if (!dev->listening || !header || !rdma_is_port_valid(&dev->ib, header->port))
		return;
	packet.port = to_port(&dev->ib, header->port);

	switch (header->kind) {
	case FRAME_PACKET:
		if (parse(&packet))
			dispatch(dev, &packet);
		break;
	case FRAME_LINK_UP:
		ibsoft_link_up(packet.port, header->width, header->speed);
		break;
	case FRAME_LINK_DOWN:
		if (port_state(packet.port) != IB_PORT_DOWN)
			ibsoft_link_down(packet.port, IB_PORT_PHYS_STATE_POLLING);
		break;
	}
}

static int post_one(struct ibsoft_qp *qp, const struct ib_recv_wr *wr)
{
	struct ibsoft_work *work;

	if (qp->attr.qp_state == IB_QPS_RESET)
		return -EINVAL;
	work = ibsoft_new_work(&qp->ib, wr->wr_id, wr->sg_list, wr->num_sge, 0);
	if (IS_ERR(work))
		return PTR_ERR(work);

	work->wc.opcode = IB_WC_RECV;
	if (qp->attr.qp_state == IB_QPS_ERR)
		ibsoft_complete(qp->ib.recv_cq, work, IB_WC_WR_FLUSH_ERR);
	else
		list_add_tail(&work->link, &qp->receives);
	return 0;
}

static int post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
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

const struct ib_device_ops ibsoft_receive_ops = {
	.post_recv = post_recv,
};
