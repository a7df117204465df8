/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * ibsoft is a software InfiniBand adapter for the lab's guests. It takes a
 * virtio-net device as its cable to the lab's switch, and offers the kernel
 * what ib_mad, ib_umad and ib_ipoib need: SMI, GSI, UD, and an RC that sends
 * each message whole and unacknowledged.
 *
 * It has no DMA device, so the address in an SGE is a kernel pointer.
 *
 * One lock, ibsoft.lock, guards all state. Verbs and other entry points take
 * it; the ibsoft_ functions declared here need it held unless they say not.
 */
#ifndef IBSOFT_H
#define IBSOFT_H

#include <linux/interrupt.h>
#include <linux/virtio.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_smi.h>
#include <rdma/ib_verbs.h>

#include "wire.h"

#define MAX_PORTS	2
#define MAX_PKEYS	128
#define MAX_SGES	18
#define MAX_MESSAGE	65536
#define CABLE_BUFFERS	32	/* in each direction */

enum ibsoft_refusal {
	REFUSE_NONE,
	REFUSE_LOCAL,	/* local SMPs fail, as on a virtual function */
	REFUSE_QP0,	/* the host has no QP0, as on a multi-plane adapter */
};

/* The whole PortInfo attribute. Its last fields lie in the padding of the kernel's struct. */
union port_info {
	struct ib_port_info base;
	struct {
		u8 base_fields[60];
		__be16 cap_mask2;
		u8 ext_speed_active_supported;
		u8 ext_speed_enabled;
	};
};

struct ibsoft_port {
	struct ibsoft *dev;
	u8 num;
	__be64 guid;
	union port_info info;
	__be16 pkeys[MAX_PKEYS];
};

struct ibsoft_cable {
	struct virtqueue *rx, *tx;
	void *buffers[2 * CABLE_BUFFERS];
	void *idle[CABLE_BUFFERS];	/* send buffers that the host has returned */
	int num_idle;
};

struct ibsoft {
	struct ib_device ib;
	enum ibsoft_refusal refusal;
	bool has_rc;

	spinlock_t lock;
	bool listening;			/* frames raise events, so only while registered */
	struct ibsoft_port ports[MAX_PORTS];
	struct ibsoft_cable cable;
	struct list_head qps;
	struct list_head members;	/* of multicast groups */
	struct list_head sends;		/* work waiting for a send buffer */
	struct list_head due_cqs;	/* whose handlers are to be called */
	u32 next_qpn;

	struct tasklet_struct tasklet;
	struct delayed_work polling;
	struct notifier_block netdev_notifier;
};

struct ibsoft_cq {
	struct ib_cq ib;
	struct list_head done;
	struct list_head due;
	bool armed;
};

struct ibsoft_qp {
	struct ib_qp ib;
	struct list_head link;
	struct list_head receives;
	struct ib_qp_attr attr;
	bool signal_all;
};

struct ibsoft_ah {
	struct ib_ah ib;
	struct rdma_ah_attr attr;
};

struct ibsoft_member {
	struct list_head link;
	struct ibsoft_qp *qp;
	union ib_gid mgid;
};

/*
 * A work request, which ends its life as its own completion, so no queue can
 * overflow. Frames of the adapter's own making have no wc.qp.
 */
struct ibsoft_work {
	struct list_head link;
	struct ib_wc wc;
	bool signalled;
	int num_sges;
	struct ib_sge sges[MAX_SGES];
	size_t head_len;
	u8 head[];	/* what a send puts before its SGEs */
};

#define to_ibsoft(p)	container_of(p, struct ibsoft, ib)
#define to_cq(p)	container_of(p, struct ibsoft_cq, ib)
#define to_qp(p)	container_of(p, struct ibsoft_qp, ib)
#define to_ah(p)	container_of(p, struct ibsoft_ah, ib)

static inline struct ibsoft_port *to_port(struct ib_device *ib, u32 num)
{
	return &to_ibsoft(ib)->ports[num - 1];
}

static inline enum ib_port_state port_state(const struct ibsoft_port *port)
{
	return port->info.base.linkspeed_portstate & 0xf;
}

static inline u8 port_lmc(const struct ibsoft_port *port)
{
	return port->info.base.mkeyprot_resv_lmc & 7;
}

static inline bool port_has_lid(const struct ibsoft_port *port, u16 lid)
{
	u16 base = be16_to_cpu(port->info.base.lid);

	return base && lid >> port_lmc(port) == base >> port_lmc(port);
}

static inline void set_bits(u8 *byte, u8 mask, u8 value)
{
	*byte = (*byte & ~mask) | (value & mask);
}

/* PortInfo's counters stop at their maximum. */
static inline void count_violation(__be16 *counter)
{
	if (*counter != cpu_to_be16(U16_MAX))
		be16_add_cpu(counter, 1);
}

/* cable.c; open and close are called without the lock */
int ibsoft_cable_open(struct ibsoft *dev, struct virtio_device *vdev);
void ibsoft_cable_close(struct ibsoft *dev, struct virtio_device *vdev);
void *ibsoft_cable_next_frame(struct ibsoft *dev);
void ibsoft_cable_send(struct ibsoft *dev, size_t len);
void ibsoft_cable_flush(struct ibsoft *dev);

/* cq.c; notify is called without the lock */
extern const struct ib_device_ops ibsoft_cq_ops;
struct ibsoft_work *ibsoft_new_work(struct ib_qp *qp, u64 id, const struct ib_sge *sges,
				    int num_sges, size_t head_room);
void ibsoft_complete(struct ib_cq *cq, struct ibsoft_work *work, enum ib_wc_status status);
void ibsoft_forget_completions(struct ib_cq *cq, struct ib_qp *qp);
void ibsoft_notify(struct ibsoft *dev);

/* port.c; init and poll are called without the lock */
extern const struct ib_device_ops ibsoft_port_ops;
void ibsoft_port_init(struct ibsoft *dev, u8 num);
void ibsoft_poll_links(struct work_struct *work);
void ibsoft_port_event(struct ibsoft_port *port, enum ib_event_type type);
void ibsoft_set_state(struct ibsoft_port *port, enum ib_port_state state);
void ibsoft_link_up(struct ibsoft_port *port, u8 width, u8 speed);
void ibsoft_link_down(struct ibsoft_port *port, enum ib_port_phys_state phys);

/* qp.c */
extern const struct ib_device_ops ibsoft_qp_ops;

/* receive.c */
extern const struct ib_device_ops ibsoft_receive_ops;
void ibsoft_receive(struct ibsoft *dev, const void *frame, size_t len);

/* send.c */
extern const struct ib_device_ops ibsoft_send_ops;
void ibsoft_send_signal(struct ibsoft_port *port, enum frame_kind kind);
void ibsoft_send_smp(struct ibsoft_port *port, u16 dlid, const struct ib_smp *smp);
void ibsoft_send_waiting(struct ibsoft *dev);

/* sma.c */
extern const struct ib_device_ops ibsoft_sma_ops;
void ibsoft_answer_smp(struct ibsoft_port *port, u16 slid, const struct ib_smp *request);

#endif
