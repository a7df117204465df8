// SPDX-License-Identifier: BSD-3-Clause
/* Queue pairs and their multicast memberships. */

#include "ibsoft.h"

static int create_qp(struct ib_qp *ib, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct ibsoft *dev = to_ibsoft(ib->device);
	struct ibsoft_qp *qp = to_qp(ib);
	enum ib_qp_type type = init->qp_type;
	bool special = type == IB_QPT_SMI || type == IB_QPT_GSI;

	if (!special && type != IB_QPT_UD && !(type == IB_QPT_RC && dev->has_rc))
		return -EOPNOTSUPP;
	if (init->cap.max_send_sge > MAX_SGES || init->cap.max_recv_sge > MAX_SGES)
		return -EINVAL;

	INIT_LIST_HEAD(&qp->receives);
	qp->signal_all = init->sq_sig_type == IB_SIGNAL_ALL_WR;
	qp->attr.cap = init->cap;
	qp->attr.port_num = special ? init->port_num : 1;

	spin_lock_irq(&dev->lock);
	ib->qp_num = special ? type == IB_QPT_GSI : dev->next_qpn++;
	list_add_tail(&qp->link, &dev->qps);
	spin_unlock_irq(&dev->lock);
	return 0;
}

static void flush_queue(struct list_head *queue, struct ib_qp *qp, struct ib_cq *cq)
{
	struct ibsoft_work *work, *next;

	list_for_each_entry_safe(work, next, queue, link) {
		if (work->wc.qp == qp) {
			list_del(&work->link);
			ibsoft_complete(cq, work, IB_WC_WR_FLUSH_ERR);
		}
	}
}

static void flush_qp(struct ib_qp *ib)
{
	flush_queue(&to_ibsoft(ib->device)->sends, ib, ib->send_cq);
	flush_queue(&to_qp(ib)->receives, ib, ib->recv_cq);
}

static void reset_qp(struct ib_qp *ib)
{
	flush_qp(ib);
	ibsoft_forget_completions(ib->send_cq, ib);
	ibsoft_forget_completions(ib->recv_cq, ib);
}

static int apply(struct ib_qp *ib, const struct ib_qp_attr *new, int mask)
{
	struct ib_qp_attr *attr = &to_qp(ib)->attr;
	enum ib_qp_state state = mask & IB_QP_STATE ? new->qp_state : attr->qp_state;

	if (!ib_modify_qp_is_ok(attr->qp_state, state, ib->qp_type, mask) ||
	    (mask & IB_QP_PORT && !rdma_is_port_valid(ib->device, new->port_num)) ||
	    (mask & IB_QP_PKEY_INDEX && new->pkey_index >= MAX_PKEYS))
		return -EINVAL;

	if (mask & IB_QP_PORT)
		attr->port_num = new->port_num;
	if (mask & IB_QP_PKEY_INDEX)
		attr->pkey_index = new->pkey_index;
	if (mask & IB_QP_QKEY)
		attr->qkey = new->qkey;
	if (mask & IB_QP_AV)
		attr->ah_attr = new->ah_attr;
	if (mask & IB_QP_DEST_QPN)
		attr->dest_qp_num = new->dest_qp_num;

	attr->qp_state = state;
	if (state == IB_QPS_ERR)
		flush_qp(ib);
	if (state == IB_QPS_RESET)
		reset_qp(ib);
	return 0;
}

static int modify_qp(struct ib_qp *ib, struct ib_qp_attr *new, int mask, struct ib_udata *udata)
{
	struct ibsoft *dev = to_ibsoft(ib->device);
	struct ib_event drained = {
		.device = ib->device,
		.element.qp = ib,
		.event = IB_EVENT_QP_LAST_WQE_REACHED,
	};
	unsigned long flags;
	int err;

	spin_lock_irqsave(&dev->lock, flags);
	err = apply(ib, new, mask);
	spin_unlock_irqrestore(&dev->lock, flags);

	/* IPoIB waits for this before it frees a connection, even with no SRQ. */
	if (!err && mask & IB_QP_STATE && new->qp_state == IB_QPS_ERR &&
	    ib->qp_type == IB_QPT_RC && ib->event_handler)
		ib->event_handler(&drained, ib->qp_context);
	return err;
}

static int query_qp(struct ib_qp *ib, struct ib_qp_attr *attr, int mask,
		    struct ib_qp_init_attr *init)
{
	struct ibsoft *dev = to_ibsoft(ib->device);

	spin_lock_irq(&dev->lock);
	*attr = to_qp(ib)->attr;
	spin_unlock_irq(&dev->lock);
	*init = (struct ib_qp_init_attr){ .qp_type = ib->qp_type, .cap = attr->cap };
	return 0;
}

/* Ends qp's membership of one group, or with no mgid of all. */
static void leave(struct ib_qp *qp, const union ib_gid *mgid)
{
	struct ibsoft_member *member, *next;

	list_for_each_entry_safe(member, next, &to_ibsoft(qp->device)->members, link) {
		if (member->qp == to_qp(qp) && (!mgid || !memcmp(&member->mgid, mgid, sizeof(*mgid)))) {
			list_del(&member->link);
			kfree(member);
		}
	}
}

static int destroy_qp(struct ib_qp *ib, struct ib_udata *udata)
{
	struct ibsoft *dev = to_ibsoft(ib->device);

	spin_lock_irq(&dev->lock);
	leave(ib, NULL);
	reset_qp(ib);
	list_del(&to_qp(ib)->link);
	spin_unlock_irq(&dev->lock);
	return 0;
}

static int attach_mcast(struct ib_qp *qp, union ib_gid *mgid, u16 mlid)
{
	struct ibsoft *dev = to_ibsoft(qp->device);
	struct ibsoft_member *member = kmalloc(sizeof(*member), GFP_KERNEL);

	if (!member)
		return -ENOMEM;
	member->qp = to_qp(qp);
	member->mgid = *mgid;

	spin_lock_irq(&dev->lock);
	leave(qp, mgid); /* attaching twice does not deliver twice */
	list_add_tail(&member->link, &dev->members);
	spin_unlock_irq(&dev->lock);
	return 0;
}

static int detach_mcast(struct ib_qp *qp, union ib_gid *mgid, u16 mlid)
{
	struct ibsoft *dev = to_ibsoft(qp->device);

	spin_lock_irq(&dev->lock);
	leave(qp, mgid);
	spin_unlock_irq(&dev->lock);
	return 0;
}

const struct ib_device_ops ibsoft_qp_ops = {
	.create_qp = create_qp,
	.modify_qp = modify_qp,
	.query_qp = query_qp,
	.destroy_qp = destroy_qp,
	.attach_mcast = attach_mcast,
	.detach_mcast = detach_mcast,
	INIT_RDMA_OBJ_SIZE(ib_qp, ibsoft_qp, ib),
};
