package smc

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/smc/internal/mad"
	"github.com/ibboot/ibboot/smc/internal/sched"
)

// Update reads the port's facts afresh: by SMP if it can, and otherwise from
// sysfs. It fails only if ctx ends or the port is gone.
func (c *Client) Update(ctx context.Context) (Info, error) {
	r, err := c.read(ctx)
	if err != nil {
		return Info{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	r.Changed = c.previous.State != "" && (r.State != c.previous.State || r.Physical != c.previous.Physical)
	c.previous = r.Info
	return r.Info, nil
}

func (c *Client) read(ctx context.Context) (reading, error) {
	c.asking.Lock()
	defer c.asking.Unlock()
	port, err := c.locate()
	if err != nil {
		return reading{}, err
	}
	r, noSMP := c.readBySMP(ctx, port)
	if noSMP == nil {
		return r, nil
	}
	if ctx.Err() != nil {
		return reading{}, context.Cause(ctx)
	}
	return c.class.facts(port, noSMP)
}

// smps returns the scheduler if SMPs may go as far as reach, or else why not.
func (c *Client) smps(port Port, reach Reach) (*sched.Scheduler, error) {
	c.mu.Lock()
	refusal := c.refusal
	c.mu.Unlock()
	switch {
	case port.LinkLayer != InfiniBand:
		return nil, fmt.Errorf("a port with link layer %s has no subnet management", port.LinkLayer)
	case port.omniPath():
		return nil, errors.New("an Omni-Path port does not answer InfiniBand SMPs")
	case c.config.Reach >= ReachOff:
		return nil, errors.New("SMPs are turned off")
	case c.config.Reach > reach:
		return nil, errors.New("SMPs are limited to the local port")
	case refusal.stands():
		return nil, refusal.err
	}
	return c.connect()
}

func (c *Client) readBySMP(ctx context.Context, port Port) (reading, error) {
	s, err := c.smps(port, ReachLocal)
	if err != nil {
		return reading{}, err
	}
	r, err := queryPort(ctx, s, port)
	if err == nil {
		return r, nil
	}
	if reason := c.asRefusal(port, err); reason != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.refusal = refusal{reason, s}
		return reading{}, reason
	}
	return reading{}, err
}

// queryPort asks one question at a time, so that it stops at the first refusal.
func queryPort(ctx context.Context, s *sched.Scheduler, port Port) (reading, error) {
	node, err := ask(ctx, s, mad.Get(nil, mad.AttrNodeInfo, 0), mad.ParseNodeInfo)
	if err != nil {
		return reading{}, err
	}
	// The state is read before the keys, so that Active goes with the SM's keys.
	p, err := ask(ctx, s, mad.Get(nil, mad.AttrPortInfo, uint32(port.Number)), mad.ParsePortInfo)
	if err != nil {
		return reading{}, err
	}
	guid, err := ask(ctx, s, mad.Get(nil, mad.AttrGUIDInfo, 0), mad.ParseGUIDInfo)
	if err != nil {
		return reading{}, err
	}
	// IPoIB uses the kernel's GUID, so a different one must not become the node's identity.
	if GUID(guid) != port.GUID {
		return reading{}, fmt.Errorf("GUIDInfo: %w: the reply says %v, but the kernel says %v", mad.ErrMalformed, GUID(guid), port.GUID)
	}

	var table []PKey
	for block := uint32(0); len(table) < int(node.PartitionCap); block++ {
		keys, err := ask(ctx, s, mad.Get(nil, mad.AttrPKeyTable, block), mad.ParsePKeyTable)
		if err != nil {
			return reading{}, err
		}
		for _, key := range keys {
			table = append(table, PKey(key))
		}
	}
	return newReading(Info{
		Port:          port,
		Source:        SMP,
		State:         stateOf(p.State),
		Physical:      physicalStateOf(p.Physical),
		NodeGUID:      GUID(node.NodeGUID),
		SystemGUID:    GUID(node.SystemGUID),
		GID:           mad.GID(p.Prefix, guid),
		LID:           int(p.LID),
		LMC:           int(p.LMC),
		SMLID:         int(p.SMLID),
		SMSL:          int(p.SMSL),
		Rate:          rateOf(p.Active.Best(p.Capabilities)),
		EnabledRate:   rateOf(p.Enabled.Best(p.Capabilities)),
		SupportedRate: rateOf(p.Supported.Best(p.Capabilities)),
		MTU:           p.MTU,
		SupportedMTU:  p.MaxMTU,
	}, table[:node.PartitionCap]), nil
}

const (
	livePoll = 100 * time.Millisecond // the SM may come at any moment
	deadPoll = time.Second            // each poll costs the adapter a firmware command
	reminder = 5 * time.Second
)

// WaitActive returns the port's facts once it is Active. Until then it calls
// waiting, which may be nil: at once, at each change of state, and otherwise
// about every five seconds. In between it watches sysfs and sends nothing.
//
// If ctx ends or the port disappears, the last facts come back with the error.
// An Ethernet port is not Active until its interface is up.
func (c *Client) WaitActive(ctx context.Context, waiting func(Info)) (Info, error) {
	var last Info
	var polls *retry.Backoff
	for {
		// watch compares sysfs with this reading, since sysfs and SMPs may disagree.
		state, physical := c.states()
		info, err := c.Update(ctx)
		if err == nil && info.State == Active {
			return info, nil
		}
		if err == nil {
			if info.State != last.State {
				polls = pollsFor(info)
			}
			last = info
			if waiting != nil {
				waiting(info)
			}
			err = c.watch(ctx, state, physical, polls)
		}
		if err != nil {
			return last, fmt.Errorf("waiting for the port to become active: %w", err)
		}
	}
}

// pollsFor returns the intervals at which to poll a port. A port that is Down may
// be about to finish training, or may have no cable, so its polls slow down.
func pollsFor(info Info) *retry.Backoff {
	if info.State == Down {
		return retry.New(retry.Seed(info.GUID), livePoll, deadPoll)
	}
	return retry.New(retry.Seed(info.GUID), livePoll, livePoll)
}

// watch returns when sysfs shows other states, or a reminder is due.
func (c *Client) watch(ctx context.Context, state State, physical PhysicalState, polls *retry.Backoff) error {
	for start := time.Now(); time.Since(start) < reminder; {
		if err := polls.Wait(ctx); err != nil {
			return err
		}
		if s, p := c.states(); s != state || p != physical {
			break
		}
	}
	return nil
}

// states returns the port's two states from sysfs, which cannot refuse.
func (c *Client) states() (State, PhysicalState) {
	c.mu.Lock()
	port := c.port
	c.mu.Unlock()
	return c.class.of(port).states()
}
