package ibboot

import (
	"context"
	"slices"

	"github.com/ibboot/ibboot/internal/handoff"
	"github.com/ibboot/ibboot/internal/payload"
)

// handOver adds what the booted system needs to find this port.
func (p leasedMachinePort) handOver(ctx context.Context, entry payload.Entry) (payload.Entry, error) {
	link, err := p.link()
	if err != nil {
		return entry, err
	}
	system := newSystem(ctx, entry)
	system.whyNoLease = func() string {
		why, err := p.WhyNoLease(ctx)
		p.status.Warn(err)
		return why
	}
	entry, changes, err := applyHandoff(ctx, entry, p.cfg, link, system)
	for _, change := range changes {
		p.status.Printf("hand-over: %s", change)
	}
	if err != nil || p.cfg.mode.CheckOnly {
		return entry, err
	}
	return p.addRecord(ctx, entry, link)
}

// link returns the port as the booted system needs it.
func (p leasedMachinePort) link() (handoff.Link, error) {
	link, err := p.Handoff()
	if link.CanRenew = p.cfg.Ipconfig != ""; p.cfg.restaging != nil {
		link = p.cfg.restaging.asBooted(link, p.cfg)
	}
	return link, err
}

// applyHandoff is the hand-over of both a node and a plan.
func applyHandoff(ctx context.Context, entry payload.Entry, cfg *settings, link handoff.Link, system handoff.System) (_ payload.Entry, changes []string, err error) {
	prepared := handoff.Prepare(entry.Cmdline, cfg.handoff, link, system)
	extras, err := prepared.Initrds(ctx, cfg.Ipconfig)
	entry.Cmdline, entry.Initrds = prepared.Cmdline, slices.Concat(entry.Initrds, extras)
	return entry, prepared.Changes, err
}

// A system is a handoff.System that reads an entry's initrds.
type system struct {
	hasInitrd  bool
	look       func(*handoff.Tool) handoff.Answer
	answers    map[*handoff.Tool]handoff.Answer
	whyNoLease func() string
}

func newSystem(ctx context.Context, entry payload.Entry) *system {
	return &system{
		hasInitrd: len(entry.Initrds) > 0, answers: map[*handoff.Tool]handoff.Answer{},
		look: func(tool *handoff.Tool) handoff.Answer { return tool.In(ctx, entry.Initrds) },
	}
}

func (s *system) HasInitrd() bool    { return s.hasInitrd }
func (s *system) WhyNoLease() string { return s.whyNoLease() }

func (s *system) Has(tool *handoff.Tool) handoff.Answer {
	if _, known := s.answers[tool]; !known {
		s.answers[tool] = s.look(tool)
	}
	return s.answers[tool]
}
