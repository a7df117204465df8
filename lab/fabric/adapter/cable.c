// SPDX-License-Identifier: BSD-3-Clause
/* Frames in and out of the virtio-net device. */

#include <linux/virtio_config.h>
#include <linux/virtio_net.h>

#include "ibsoft.h"

/* Each buffer starts with virtio's own header, which stays zero. */
#define PREFIX		sizeof(struct virtio_net_hdr_v1)
#define BUFFER_SIZE	(PREFIX + MAX_HEADERS + MAX_MESSAGE)

static void interrupt(struct virtqueue *vq)
{
	struct ibsoft *dev = vq->vdev->priv;

	virtqueue_disable_cb(vq);
	tasklet_schedule(&dev->tasklet);
}

static void offer(struct ibsoft_cable *cable, void *buffer)
{
	struct scatterlist sg;

	sg_init_one(&sg, buffer, BUFFER_SIZE);
	WARN_ON_ONCE(virtqueue_add_inbuf(cable->rx, &sg, 1, buffer, GFP_ATOMIC));
}

/*
 * A round takes fewer frames than IPoIB's poll does, so its receive queues are
 * refilled in time and a burst waits on the cable rather than being lost.
 */
static void run_round(struct tasklet_struct *tasklet)
{
	struct ibsoft *dev = from_tasklet(dev, tasklet, tasklet);
	struct ibsoft_cable *cable = &dev->cable;
	unsigned long flags;
	unsigned int len;
	void *buffer;
	int i;

	spin_lock_irqsave(&dev->lock, flags);
	for (i = 0; i < CABLE_BUFFERS && (buffer = virtqueue_get_buf(cable->rx, &len)); i++) {
		if (len >= PREFIX)
			ibsoft_receive(dev, buffer + PREFIX, len - PREFIX);
		offer(cable, buffer);
	}
	if (i)
		virtqueue_kick(cable->rx);
	if (!virtqueue_enable_cb(cable->rx))
		tasklet_schedule(tasklet);
	ibsoft_send_waiting(dev);
	spin_unlock_irqrestore(&dev->lock, flags);

	ibsoft_notify(dev);
}

/* Returns room for a frame, or NULL; the tasklet then runs once there is some. */
void *ibsoft_cable_next_frame(struct ibsoft *dev)
{
	struct ibsoft_cable *cable = &dev->cable;
	unsigned int len;
	void *buffer;

	while (!cable->num_idle) {
		while ((buffer = virtqueue_get_buf(cable->tx, &len)))
			cable->idle[cable->num_idle++] = buffer;
		if (!cable->num_idle && virtqueue_enable_cb(cable->tx))
			return NULL;
	}
	return cable->idle[cable->num_idle - 1] + PREFIX;
}

/* Queues the frame that was written at ibsoft_cable_next_frame. */
void ibsoft_cable_send(struct ibsoft *dev, size_t len)
{
	struct ibsoft_cable *cable = &dev->cable;
	void *buffer = cable->idle[--cable->num_idle];
	struct scatterlist sg;

	sg_init_one(&sg, buffer, PREFIX + len);
	WARN_ON_ONCE(virtqueue_add_outbuf(cable->tx, &sg, 1, buffer, GFP_ATOMIC));
}

void ibsoft_cable_flush(struct ibsoft *dev)
{
	virtqueue_kick(dev->cable.tx);
}

static void free_buffers(struct ibsoft_cable *cable)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(cable->buffers) && cable->buffers[i]; i++)
		free_pages_exact(cable->buffers[i], BUFFER_SIZE);
}

int ibsoft_cable_open(struct ibsoft *dev, struct virtio_device *vdev)
{
	struct virtqueue_info wanted[] = { { "rx", interrupt }, { "tx", interrupt } };
	struct ibsoft_cable *cable = &dev->cable;
	struct virtqueue *queues[2];
	int i, err = -ENOMEM;

	/* A legacy device has a shorter header. */
	if (!virtio_has_feature(vdev, VIRTIO_F_VERSION_1))
		return -ENODEV;

	for (i = 0; i < ARRAY_SIZE(cable->buffers); i++) {
		cable->buffers[i] = alloc_pages_exact(BUFFER_SIZE, GFP_KERNEL | __GFP_ZERO);
		if (!cable->buffers[i])
			goto fail;
	}
	tasklet_setup(&dev->tasklet, run_round);
	err = virtio_find_vqs(vdev, 2, queues, wanted, NULL);
	if (err)
		goto fail;
	cable->rx = queues[0];
	cable->tx = queues[1];

	for (i = 0; i < CABLE_BUFFERS; i++) {
		offer(cable, cable->buffers[i]);
		cable->idle[cable->num_idle++] = cable->buffers[CABLE_BUFFERS + i];
	}
	virtio_device_ready(vdev);
	spin_lock_irq(&dev->lock);
	virtqueue_kick(cable->rx);
	spin_unlock_irq(&dev->lock);
	return 0;

fail:
	free_buffers(cable);
	return err;
}

void ibsoft_cable_close(struct ibsoft *dev, struct virtio_device *vdev)
{
	struct ibsoft_work *work, *next;

	virtio_reset_device(vdev);
	tasklet_kill(&dev->tasklet);
	vdev->config->del_vqs(vdev);
	free_buffers(&dev->cable);
	list_for_each_entry_safe(work, next, &dev->sends, link)
		kfree(work);
}
