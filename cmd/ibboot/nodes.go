package main

import (
	"context"
	"slices"
	"time"

	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/smc"
)

// watchPause is the least time between two surveys of -watch. The pause is also
// at least four times as long as the survey, to leave the switches in peace.
const watchPause = 5 * time.Second

func runNodes(ctx context.Context, c *call) error {
	view := nodesView{call: c}
	c.flags.BoolVar(&view.json, "json", false, "print the result as JSON")
	c.flags.BoolVar(&view.all, "all", false, "list every adapter port, with the identities that a provisioner wants")
	watch := c.flags.Bool("watch", false, "go on, and print each change, until interrupted")
	if _, err := c.parseOptions(0, append([]string{"client-id"}, madOptions...)...); err != nil {
		return err
	}
	scheme := dhcp.Scheme(c.opts.ClientID)
	if scheme != "" && !slices.Contains(dhcp.Schemes, scheme) {
		return usagef("option -client-id: bytes in hex name only one node; give one of %v", dhcp.Schemes)
	}
	ctx, cancel := withTimeout(ctx, c.opts.Timeout)
	defer cancel()

	return withWalker(c.opts, func(w walker) error {
		survey := func(ctx context.Context) (*census, error) {
			from, fabric, err := w.walk(ctx, (*smc.Client).Survey)
			if err != nil {
				return nil, err
			}
			return newCensus(from, fabric, scheme), nil
		}
		if *watch {
			return view.watch(ctx, survey)
		}
		found, err := survey(ctx)
		if err != nil {
			return err
		}
		return view.show(found)
	})
}

// A nodesView prints what ibboot nodes finds.
type nodesView struct {
	*call
	json, all bool
}

func (v nodesView) show(found *census) error {
	if !v.json {
		return v.print(formatCensus(found, v.all))
	}
	v.console.write(found.summary() + "\n") // the array has no place for what was not seen
	return v.printJSON(found.listed(v.all))
}

// watch shows the first survey, and then each change. It outlasts a failed
// survey, as when this host's switch restarts, unless none has succeeded.
func (v nodesView) watch(ctx context.Context, survey func(context.Context) (*census, error)) error {
	var last *census
	for lastFailure := ""; ; {
		began := time.Now()
		found, err := survey(ctx)
		switch {
		case err != nil && last == nil:
			return err
		case err == nil:
			if err := v.showChanges(last, found); err != nil {
				return err
			}
			last, lastFailure = found, ""
		case ctx.Err() == nil && err.Error() != lastFailure:
			v.console.failure(err)
			lastFailure = err.Error()
		}
		select {
		case <-time.After(max(watchPause, 4*time.Since(began))):
		case <-ctx.Done(): // the usual end of a watch
			return nil
		}
	}
}

func (v nodesView) showChanges(last, found *census) error {
	if last == nil {
		return v.show(found)
	}
	switch changes := formatChanges(last, found, v.all, time.Now()); {
	case changes == "":
		return nil
	case v.json:
		return v.show(found)
	default:
		return v.print(changes)
	}
}
