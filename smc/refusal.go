package smc

import (
	"errors"
	"fmt"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/smc/internal/mad"
	"github.com/ibboot/ibboot/smc/internal/sched"
	"github.com/ibboot/ibboot/smc/internal/umad"
)

var errNoQP0 = errors.New("the port has no QP0 for SMPs, as on a multi-plane adapter")

// A refusal records why no more SMPs are sent to a node.
type refusal struct {
	err error
	via *sched.Scheduler // stops when the adapter is reset, which ends the refusal
}

func (r refusal) stands() bool { return r.err != nil && !r.via.Stopped() }

// asRefusal explains an error that a retry would not cure. It returns nil for a
// temporary error, such as that of a device being reset or removed.
func (c *Client) asRefusal(port Port, err error) error {
	// The driver's own queries bypass any M_Key, so if they fail too, the
	// firmware is not answering anyone.
	if c.class.of(port).Text("state") == "" {
		return nil
	}
	refused := errors.Is(err, umad.ErrRejected) || errors.Is(err, ErrNoAnswer) || errs.Has[mad.Status](err)
	switch {
	case errors.Is(err, umad.ErrUnsupported):
		return errNoQP0
	case errors.Is(err, mad.ErrMalformed):
		return err
	case refused && port.Virtual:
		return fmt.Errorf("SMPs are refused on this virtual function: %w", err)
	case refused:
		return fmt.Errorf("SMPs are refused, as under an M_Key or on a virtual function: %w", err)
	}
	return nil
}
