package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/cmd/internal/options"
	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/internal/port"
	"github.com/ibboot/ibboot/smc"
)

func runFabric(ctx context.Context, c *call) error {
	asJSON := c.flags.Bool("json", false, "print the result as JSON")
	if _, err := c.parseOptions(0, madOptions...); err != nil {
		return err
	}
	ctx, cancel := withTimeout(ctx, c.opts.Timeout)
	defer cancel()

	return withWalker(c.opts, func(w walker) error {
		from, fabric, err := w.walk(ctx, (*smc.Client).Walk)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return c.printJSON(fabric)
		}
		return c.print(formatFabric(from, fabric))
	})
}

// A walker has a client for each port from which the fabric may be walked.
type walker []walkerPort

type walkerPort struct {
	smc.Port
	client *smc.Client
}

type walkMethod func(*smc.Client, context.Context) (smc.Fabric, error)

func withWalker(opts options.Options, use func(walker) error) (err error) {
	present, err := smc.Ports()
	if err != nil {
		return err
	}
	chosen, err := walkingPorts(opts.Ports, present, smc.Planes)
	if err != nil {
		return err
	}
	var w walker
	for _, p := range chosen {
		client, openErr := smc.Open(p, opts.SMC)
		if openErr != nil {
			return openErr
		}
		defer func() { err = errors.Join(err, client.Close()) }()
		w = append(w, walkerPort{p, client})
	}
	return use(w)
}

// walkingPorts returns the named ports, or all, with a multi-plane port's planes
// in its place. A name may be that of a plane, or of its SMI device.
func walkingPorts(names []string, present []smc.Port, planesOf func(smc.Port) ([]smc.Port, error)) (ports []smc.Port, err error) {
	var all []smc.Port
	planes := map[smc.Port][]smc.Port{}
	for _, p := range present {
		if planes[p], err = planesOf(p); err != nil {
			return nil, err
		}
		all = append(append(all, p), planes[p]...)
	}
	chosen, err := choosePorts(names, all)
	for _, p := range chosen {
		instead := planes[p]
		if len(instead) == 0 {
			instead = []smc.Port{p}
		}
		for _, p := range instead {
			if !slices.Contains(ports, p) {
				ports = append(ports, p)
			}
		}
	}
	return ports, err
}

// walk uses the first port that works.
func (w walker) walk(ctx context.Context, method walkMethod) (from smc.Port, fabric smc.Fabric, err error) {
	var errs []error
	for _, p := range w {
		if fabric, err = p.walk(ctx, method); err == nil {
			return p.Port, fabric, nil
		}
		errs = append(errs, err)
	}
	return from, fabric, errors.Join(errs...)
}

func (p walkerPort) walk(ctx context.Context, method walkMethod) (fabric smc.Fabric, err error) {
	info, err := p.client.Update(ctx)
	if err == nil && info.State == smc.Down {
		fault := port.Diagnose(port.Facts{Port: info})
		fault.Port = p.String()
		return fabric, (*ibboot.Fault)(fault)
	}
	if err == nil {
		fabric, err = method(p.client, ctx)
	}
	if err != nil {
		return fabric, fmt.Errorf("%v: %w", p.Port, err)
	}
	return fabric, nil
}

// formatFabric lays a fabric out for people, with a line for each thing, to suit
// grep.
func formatFabric(from smc.Port, f smc.Fabric) string {
	var b strings.Builder
	line := func(kind, format string, args ...any) {
		fmt.Fprintf(&b, "%-8s %s\n", kind, fmt.Sprintf(format, args...))
	}
	const sharp smc.NodeType = "sharp" // in place of adapter, for an aggregation node
	counts := map[smc.NodeType]int{}
	for _, n := range f.Nodes {
		kind := n.Type
		if n.Aggregation {
			kind = sharp
		}
		counts[kind]++
		var ports []string
		for _, p := range n.Ports {
			ports = append(ports, fmt.Sprintf("port %d LID %d %s", p.Number, p.LID, p.State))
		}
		line(string(kind), `%v "%s", %d ports; %s`, n.GUID, n.Description, n.PortCount, strings.Join(ports, ", "))
	}
	for _, l := range f.Links {
		line("link", "%v - %v, %s, %v", l.A, l.B, l.State, l.Rate)
	}
	for _, p := range f.Problems {
		line("problem", "%v: %s", p.At, p.Text)
	}
	for _, m := range f.Managers {
		line("sm", "%v at %v, LID %d, priority %d: %s", m.GUID, m.At, m.LID, m.Priority, m.State)
	}
	line("total", "from %v: switches %d, adapters %d, routers %d, aggregation nodes %d, links %d, subnet managers %d, problems %d",
		from, counts[smc.Switch], counts[smc.Adapter], counts[smc.Router], counts[sharp], len(f.Links), len(f.Managers), len(f.Problems))
	n := f.Counters
	line("MADs", "sent %d (%d rate-based), received %d, timeouts %d, retries %d; outstanding %d, on the wire %d, rate-based %d",
		n.Sent, n.SentRateBased, n.Received, n.Timeouts, n.Retries, n.Outstanding, n.OnWire, n.RateBased)
	return b.String()
}
