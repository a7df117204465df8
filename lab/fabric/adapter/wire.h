/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What passes between adapter and switch. A frame is a frame_header and, for
 * FRAME_PACKET, an InfiniBand packet without CRCs or padding: LRH, GRH if the
 * LRH says so, BTH, DETH for a datagram, payload.
 */
#ifndef IBSOFT_WIRE_H
#define IBSOFT_WIRE_H

#include <rdma/ib_verbs.h>

enum frame_kind {
	FRAME_PACKET,
	FRAME_POLLING,		/* from an adapter whose link is down */
	FRAME_LINK_UP,		/* from the switch, with width and speed */
	FRAME_LINK_DOWN,
};

struct frame_header {
	u8 kind;
	u8 port;
	u8 width;	/* PortInfo's code */
	u8 speed;	/* PortInfo's code, or 0x10 times its extended code */
};

#define NEXT_IS_BTH	2
#define NEXT_IS_GRH	3
#define GRH_NEXT_IS_BTH	0x1b
#define MANAGEMENT_VL	15
#define PERMISSIVE_LID	0xffff

struct lrh {
	u8 vl_version;
	u8 sl_next;
	__be16 dlid;
	__be16 words;	/* too narrow for a whole RC message: the frame's length rules */
	__be16 slid;
};

#define OPCODE_RC_SEND	0x04
#define OPCODE_UD_SEND	0x64

struct bth {
	u8 opcode;
	u8 flags;
	__be16 pkey;
	__be32 dest_qpn;
	__be32 psn;
};

struct deth {
	__be32 qkey;
	__be32 src_qpn;
};

#define MAX_HEADERS (sizeof(struct frame_header) + sizeof(struct lrh) + \
		     sizeof(struct ib_grh) + sizeof(struct bth) + sizeof(struct deth))

#endif
