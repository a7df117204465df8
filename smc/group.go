package smc

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/ibboot/ibboot/smc/internal/mad"
	"github.com/ibboot/ibboot/smc/internal/umad"
)

// ErrNoGroup means that the SA answered, and knows no such group. It says the
// same of a group in a partition that the port does not belong to.
var ErrNoGroup = errors.New("the partition has no IPoIB broadcast group")

// A Group is a partition's IPoIB broadcast group. An interface has no carrier
// until it has joined.
type Group struct {
	MGID netip.Addr `json:"mgid"`
	MLID int        `json:"mlid"`
	PKey PKey       `json:"pkey,omitzero"`
	QKey uint32     `json:"qkey"`
	SL   int        `json:"sl"`
	MTU  int        `json:"mtu"`  // four bytes more than IP can use
	Gbps float64    `json:"gbps"` // 0 if unknown

	// The port's own figures at the time of the look-up; 0 if unknown.
	PortMTU  int     `json:"port_mtu,omitzero"`
	PortGbps float64 `json:"port_gbps,omitzero"`
}

// Mismatch reports whether the group's rate or MTU is known to be above the
// port's. The SA then refuses to let the port join.
func (g Group) Mismatch() bool {
	return g.PortGbps > 0 && g.Gbps > g.PortGbps || g.PortMTU > 0 && g.MTU > g.PortMTU
}

// Group looks up a partition's broadcast group in the subnet administrator (SA),
// through a port that is Active. The zero key stands for the one at index 0.
// The error wraps ErrNoGroup if there is none, and ErrNoAnswer if the SA is silent.
func (c *Client) Group(ctx context.Context, key PKey) (Group, error) {
	r, key, err := c.readForSA(ctx, key)
	if err != nil {
		return Group{}, err
	}
	g, err := askSA(ctx, c, r, mad.GetGroup(mad.BroadcastGID(uint16(key))), mad.ParseGroup)
	if errors.Is(err, mad.StatusNoRecords) {
		return Group{}, fmt.Errorf("%w (P_Key %v)", ErrNoGroup, key)
	}
	if err != nil {
		return Group{}, err
	}
	return groupOf(g, c.withMTU(ctx, r)), nil
}

// CreateGroup returns a partition's broadcast group, and first creates it if
// there is none. A new group has OpenSM's defaults (MTU 2048, 10 Gb/s, Q_Key
// 0x0b1b), or this port's MTU and rate if they are lower. Those values then
// bind every node in the partition, so this is for the administrator to ask for.
//
// Creating a group joins it. The port stays a member, since the SA keeps one
// membership for a port, and leaving would take the kernel's away as well.
func (c *Client) CreateGroup(ctx context.Context, key PKey) (Group, error) {
	if g, err := c.Group(ctx, key); !errors.Is(err, ErrNoGroup) {
		return g, err
	}
	r, key, err := c.readForSA(ctx, key)
	if err != nil {
		return Group{}, err
	}
	if _, ok := r.Partition(key); !ok {
		return Group{}, fmt.Errorf("cannot create a broadcast group: the port is not in partition %v", key)
	}
	if r.GUID == 0 {
		return Group{}, errors.New("cannot create a broadcast group: the port has no GUID")
	}
	r = c.withMTU(ctx, r)
	g := mad.Group{MGID: mad.BroadcastGID(uint16(key)), PKey: uint16(key | fullMember), QKey: 0x0b1b, MTU: 2048, Gbps: 10}
	if r.MTU > 0 {
		g.MTU = min(g.MTU, r.MTU)
	}
	if r.Rate.Gbps > 0 {
		g.Gbps = min(g.Gbps, r.Rate.Gbps)
	}
	if g, err = askSA(ctx, c, r, mad.CreateGroup(g, r.GID), mad.ParseGroup); err != nil {
		return Group{}, fmt.Errorf("creating the broadcast group of partition %v: %w", key, err)
	}
	return groupOf(g, r), nil
}

func groupOf(g mad.Group, r reading) Group {
	return Group{
		MGID: g.MGID, MLID: int(g.MLID), PKey: PKey(g.PKey), QKey: g.QKey, SL: int(g.SL), MTU: g.MTU, Gbps: g.Gbps,
		PortMTU: r.MTU, PortGbps: r.Rate.Gbps,
	}
}

// readForSA reads the port afresh, since the SM may have moved, and resolves the
// zero key.
func (c *Client) readForSA(ctx context.Context, key PKey) (reading, PKey, error) {
	r, err := c.read(ctx)
	if key == 0 {
		key = r.DefaultPKey
	}
	switch {
	case err != nil:
	case r.LinkLayer != InfiniBand:
		err = fmt.Errorf("a port with link layer %s has no SA", r.LinkLayer)
	case r.State != Active:
		err = fmt.Errorf("cannot ask the SA while the port is %s", r.State)
	case !unicast(r.SMLID):
		err = fmt.Errorf("cannot ask the SA at LID %#x", r.SMLID)
	case key.empty():
		err = errors.New("the port has no key at index 0")
	}
	return r, key, err
}

func unicast(lid int) bool { return lid > 0 && lid < 0xc000 }

// withMTU fills in the port's MTU, which sysfs lacks, from the SA's record of
// the port. If the SA will not say, it stays unknown.
func (c *Client) withMTU(ctx context.Context, r reading) reading {
	if r.MTU == 0 && unicast(r.LID) && !r.omniPath() {
		if p, err := askSA(ctx, c, r, mad.GetPortRecord(uint16(r.LID)), mad.ParsePortRecord); err == nil {
			r.MTU = p.MTU
		}
	}
	return r
}

// askSA addresses a request to the port's SA, and decodes the answer.
func askSA[T any](ctx context.Context, c *Client, r reading, request mad.Request, parse func([]byte) (T, error)) (answer T, err error) {
	const management PKey = 0x7fff
	index := findKey(r.table, management)
	if index < 0 {
		return answer, errors.New("cannot ask the SA: the port has neither key 0xffff nor 0x7fff")
	}
	s, err := c.connect()
	if err != nil {
		return answer, fmt.Errorf("cannot ask the SA: %w", err)
	}
	request.To = mad.Address{LID: uint16(r.SMLID), SL: uint8(r.SMSL), PKeyIndex: uint16(index)}
	answer, err = ask(ctx, s, request, parse)
	// Some virtual functions need a global route header. Nothing says so but the
	// kernel's rejection, which costs no packet.
	if errors.Is(err, umad.ErrRejected) {
		request.To.GID = mad.SAGID(r.GID)
		answer, err = ask(ctx, s, request, parse)
	}
	if err != nil {
		return answer, fmt.Errorf("asking the SA at LID %d: %w", r.SMLID, err)
	}
	return answer, nil
}
