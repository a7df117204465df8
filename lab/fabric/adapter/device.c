// SPDX-License-Identifier: BSD-3-Clause
/* The module, its parameters, and the life of an adapter. */

#include <linux/if_arp.h>
#include <linux/module.h>
#include <linux/virtio_config.h>
#include <linux/virtio_ids.h>

#include "ibsoft.h"

static unsigned long long guid = 0x0002c90300aa0010;
module_param(guid, ullong, 0444);
MODULE_PARM_DESC(guid, "the node GUID; port N's is guid+N");

static uint ports = 1;
module_param(ports, uint, 0444);
MODULE_PARM_DESC(ports, "1 or 2");

static char *refuse = "none";
module_param(refuse, charp, 0444);
MODULE_PARM_DESC(refuse, "none; local: local SMPs fail; qp0: the host has no QP0");

static bool rc = true;
module_param(rc, bool, 0444);
MODULE_PARM_DESC(rc, "offer RC, and so IPoIB's connected mode");

static const char *const refusals[] = {
	[REFUSE_NONE] = "none",
	[REFUSE_LOCAL] = "local",
	[REFUSE_QP0] = "qp0",
};

struct ibsoft_pd {
	struct ib_pd ib;
};

static int query_device(struct ib_device *ib, struct ib_device_attr *attr, struct ib_udata *udata)
{
	const int plenty = 1 << 16; /* queues are lists, and have no real limit */

	*attr = (struct ib_device_attr){
		.sys_image_guid = ib->node_guid,
		.kernel_cap_flags = IBK_LOCAL_DMA_LKEY,
		.max_pkeys = MAX_PKEYS,
		.max_send_sge = MAX_SGES,
		.max_recv_sge = MAX_SGES,
		.max_qp = plenty,
		.max_qp_wr = plenty,
		.max_cq = plenty,
		.max_cqe = plenty,
		.max_pd = plenty,
		.max_ah = plenty,
		.max_mcast_grp = plenty,
		.max_mcast_qp_attach = plenty,
		.max_total_mcast_qp_attach = plenty,
	};
	return 0;
}

static int modify_device(struct ib_device *ib, int mask, struct ib_device_modify *change)
{
	if (mask != IB_DEVICE_MODIFY_NODE_DESC)
		return -EOPNOTSUPP;
	spin_lock_irq(&to_ibsoft(ib)->lock);
	memcpy(ib->node_desc, change->node_desc, sizeof(ib->node_desc));
	spin_unlock_irq(&to_ibsoft(ib)->lock);
	return 0;
}

static int keep_no_pd_state(struct ib_pd *pd, struct ib_udata *udata)
{
	return 0;
}

/* Nothing here registers memory, but ib_core hides a device without these from IPoIB. */
static struct ib_mr *get_dma_mr(struct ib_pd *pd, int access)
{
	return ERR_PTR(-EOPNOTSUPP);
}

static struct ib_mr *reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 address,
				 int access, struct ib_udata *udata)
{
	return ERR_PTR(-EOPNOTSUPP);
}

static int dereg_mr(struct ib_mr *mr, struct ib_udata *udata)
{
	return -EOPNOTSUPP;
}

static const struct ib_device_ops device_ops = {
	.owner = THIS_MODULE,
	.query_device = query_device,
	.modify_device = modify_device,
	.alloc_pd = keep_no_pd_state,
	.dealloc_pd = keep_no_pd_state,
	.get_dma_mr = get_dma_mr,
	.reg_user_mr = reg_user_mr,
	.dereg_mr = dereg_mr,
	INIT_RDMA_OBJ_SIZE(ib_pd, ibsoft_pd, ib),
};

/*
 * IPoIB claims RC in the first byte of its address unless the driver brings its
 * own data path, as mlx5 does. Clearing the byte gives mlx5's behaviour:
 * connected mode is refused with EINVAL.
 */
static int hide_rc(struct notifier_block *notifier, unsigned long event, void *info)
{
	struct ibsoft *dev = container_of(notifier, struct ibsoft, netdev_notifier);
	struct net_device *netdev = netdev_notifier_info_to_dev(info);
	const u8 no_flags = 0;

	if (!dev->has_rc && event == NETDEV_REGISTER && netdev->type == ARPHRD_INFINIBAND &&
	    netdev->dev.parent == dev->ib.dev.parent)
		dev_addr_mod(netdev, 0, &no_flags, sizeof(no_flags));
	return NOTIFY_DONE;
}

static void init_adapter(struct ibsoft *dev, struct virtio_device *vdev, enum ibsoft_refusal refusal)
{
	struct ib_device *ib = &dev->ib;
	u8 num;

	dev->refusal = refusal;
	dev->has_rc = rc;
	/* Hardware need not give IPoIB the same QPN, and so the same address, after a kexec. */
	dev->next_qpn = 0x100 + (get_random_u32() & 0xfffff);
	dev->netdev_notifier.notifier_call = hide_rc;
	spin_lock_init(&dev->lock);
	INIT_LIST_HEAD(&dev->qps);
	INIT_LIST_HEAD(&dev->members);
	INIT_LIST_HEAD(&dev->sends);
	INIT_LIST_HEAD(&dev->due_cqs);
	INIT_DELAYED_WORK(&dev->polling, ibsoft_poll_links);

	ib->dev.parent = vdev->dev.parent; /* the PCI function, as for a real adapter */
	ib->node_type = RDMA_NODE_IB_CA;
	ib->node_guid = cpu_to_be64(guid);
	ib->phys_port_cnt = ports;
	ib->num_comp_vectors = 1;
	snprintf(ib->node_desc, sizeof(ib->node_desc), "ibsoft %016llx", guid);
	for (num = 1; num <= ports; num++)
		ibsoft_port_init(dev, num);

	ib_set_device_ops(ib, &device_ops);
	ib_set_device_ops(ib, &ibsoft_port_ops);
	ib_set_device_ops(ib, &ibsoft_sma_ops);
	ib_set_device_ops(ib, &ibsoft_cq_ops);
	ib_set_device_ops(ib, &ibsoft_qp_ops);
	ib_set_device_ops(ib, &ibsoft_send_ops);
	ib_set_device_ops(ib, &ibsoft_receive_ops);
}

static void set_listening(struct ibsoft *dev, bool listening)
{
	spin_lock_irq(&dev->lock);
	dev->listening = listening;
	spin_unlock_irq(&dev->lock);
}

static int probe(struct virtio_device *vdev)
{
	int refusal = match_string(refusals, ARRAY_SIZE(refusals), refuse);
	struct ibsoft *dev;
	int err;

	if (refusal < 0)
		return dev_err_probe(&vdev->dev, -EINVAL, "refuse must be none, local or qp0\n");
	if (ports < 1 || ports > MAX_PORTS)
		return dev_err_probe(&vdev->dev, -EINVAL, "ports must be 1 or 2\n");

	dev = ib_alloc_device(ibsoft, ib);
	if (!dev)
		return -ENOMEM;
	vdev->priv = dev;
	init_adapter(dev, vdev, refusal);

	err = register_netdevice_notifier(&dev->netdev_notifier);
	if (err)
		goto free;
	err = ibsoft_cable_open(dev, vdev);
	if (err)
		goto unregister;
	err = ib_register_device(&dev->ib, "ibsoft%d", NULL);
	if (err)
		goto close;

	set_listening(dev, true);
	schedule_delayed_work(&dev->polling, 0);
	return 0;

close:
	ibsoft_cable_close(dev, vdev);
unregister:
	unregister_netdevice_notifier(&dev->netdev_notifier);
free:
	ib_dealloc_device(&dev->ib);
	return err;
}

static void remove(struct virtio_device *vdev)
{
	struct ibsoft *dev = vdev->priv;

	cancel_delayed_work_sync(&dev->polling);
	set_listening(dev, false);
	ib_unregister_device(&dev->ib);
	ibsoft_cable_close(dev, vdev);
	unregister_netdevice_notifier(&dev->netdev_notifier);
	ib_dealloc_device(&dev->ib);
}

static const struct virtio_device_id ids[] = {
	{ VIRTIO_ID_NET, VIRTIO_DEV_ANY_ID },
	{},
};
MODULE_DEVICE_TABLE(virtio, ids);

static struct virtio_driver ibsoft_driver = {
	.driver.name = KBUILD_MODNAME,
	.driver.owner = THIS_MODULE,
	.id_table = ids,
	.probe = probe,
	.remove = remove,
};
module_virtio_driver(ibsoft_driver);

MODULE_DESCRIPTION("Software InfiniBand adapter for ibboot's lab");
MODULE_LICENSE("Dual BSD/GPL");
