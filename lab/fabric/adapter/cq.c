// SPDX-License-Identifier: BSD-3-Clause
/* Work requests and their completions. */

#include "ibsoft.h"

struct ibsoft_work *ibsoft_new_work(struct ib_qp *qp, u64 id, const struct ib_sge *sges,
				    int num_sges, size_t head_room)
{
	struct ibsoft_work *work;
	int i;

	if (num_sges > MAX_SGES)
		return ERR_PTR(-EINVAL);
	work = kmalloc(struct_size(work, head, head_room), GFP_ATOMIC);
	if (!work)
		return ERR_PTR(-ENOMEM);

	work->wc = (struct ib_wc){ .wr_id = id, .qp = qp };
	work->signalled = qp;
	work->head_len = 0;
	work->num_sges = num_sges;
	for (i = 0; i < num_sges; i++)
		work->sges[i] = sges[i];
	return work;
}

void ibsoft_complete(struct ib_cq *ib, struct ibsoft_work *work, enum ib_wc_status status)
{
	struct ibsoft *dev = to_ibsoft(ib->device);
	struct ibsoft_cq *cq = to_cq(ib);

	work->wc.status = status;
	list_add_tail(&work->link, &cq->done);
	if (cq->armed && list_empty(&cq->due)) {
		list_add_tail(&cq->due, &dev->due_cqs);
		tasklet_schedule(&dev->tasklet);
	}
	cq->armed = false;
}

void ibsoft_forget_completions(struct ib_cq *cq, struct ib_qp *qp)
{
	struct ibsoft_work *work, *next;

	list_for_each_entry_safe(work, next, &to_cq(cq)->done, link) {
		if (work->wc.qp == qp) {
			list_del(&work->link);
			kfree(work);
		}
	}
}

/* Runs in the tasklet, because a handler may call verbs or take its caller's locks. */
void ibsoft_notify(struct ibsoft *dev)
{
	struct ibsoft_cq *cq;
	unsigned long flags;

	spin_lock_irqsave(&dev->lock, flags);
	while ((cq = list_first_entry_or_null(&dev->due_cqs, struct ibsoft_cq, due))) {
		list_del_init(&cq->due);
		spin_unlock_irqrestore(&dev->lock, flags);
		cq->ib.comp_handler(&cq->ib, cq->ib.cq_context);
		spin_lock_irqsave(&dev->lock, flags);
	}
	spin_unlock_irqrestore(&dev->lock, flags);
}

static int create_cq(struct ib_cq *ib, const struct ib_cq_init_attr *attr, struct uverbs_attr_bundle *attrs)
{
	ib->cqe = attr->cqe;
	INIT_LIST_HEAD(&to_cq(ib)->done);
	INIT_LIST_HEAD(&to_cq(ib)->due);
	return 0;
}

static int destroy_cq(struct ib_cq *ib, struct ib_udata *udata)
{
	struct ibsoft *dev = to_ibsoft(ib->device);

	tasklet_disable(&dev->tasklet); /* waits for a handler that is running */
	spin_lock_irq(&dev->lock);
	list_del(&to_cq(ib)->due);
	spin_unlock_irq(&dev->lock);
	tasklet_enable(&dev->tasklet);
	return 0;
}

static int poll_cq(struct ib_cq *ib, int room, struct ib_wc *wcs)
{
	struct ibsoft *dev = to_ibsoft(ib->device);
	struct ibsoft_work *work, *next;
	unsigned long flags;
	int n = 0;

	spin_lock_irqsave(&dev->lock, flags);
	list_for_each_entry_safe(work, next, &to_cq(ib)->done, link) {
		if (n == room)
			break;
		wcs[n++] = work->wc;
		list_del(&work->link);
		kfree(work);
	}
	spin_unlock_irqrestore(&dev->lock, flags);
	return n;
}

static int req_notify_cq(struct ib_cq *ib, enum ib_cq_notify_flags how)
{
	struct ibsoft *dev = to_ibsoft(ib->device);
	unsigned long flags;
	bool missed;

	spin_lock_irqsave(&dev->lock, flags);
	to_cq(ib)->armed = true;
	missed = !list_empty(&to_cq(ib)->done);
	spin_unlock_irqrestore(&dev->lock, flags);
	return missed && (how & IB_CQ_REPORT_MISSED_EVENTS);
}

const struct ib_device_ops ibsoft_cq_ops = {
	.create_cq = create_cq,
	.destroy_cq = destroy_cq,
	.poll_cq = poll_cq,
	.req_notify_cq = req_notify_cq,
	INIT_RDMA_OBJ_SIZE(ib_cq, ibsoft_cq, ib),
};
