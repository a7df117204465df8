package fetch

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/ibboot/ibboot/internal/fetch/assembly"
	"github.com/ibboot/ibboot/internal/fetch/timing"
	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/fetch/web"
	"github.com/ibboot/ibboot/internal/provisioner"
)

// Size asks once for the first byte of a file that someone else will download.
// It returns the file's size, or -1 if the server does not say. It refuses to ask
// where that could use up a token, enrol a node or change the record of one.
func Size(ctx context.Context, u *url.URL, policy *trust.Policy) (_ int64, err error) {
	switch {
	case provisioner.IsNodeURL(u):
		return 0, errors.New("its server would take a request for it as the node's own")
	case holdsToken(u):
		return 0, errors.New("its URL may be good for only one request")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	c := &Client{Client: web.Client{Trust: policy}, Retrying: func(err *Error, _ time.Duration) { cancel(err) }}
	defer func() { err = errors.Join(err, c.Close()) }()
	state, err := c.look(ctx, u, Request{Timeout: timing.IdleImpatient}, assembly.Range{End: 1}, http.MethodGet)
	if refused, ok := errors.AsType[refusal](err); ok {
		return 0, refused.error
	} else if err != nil {
		return 0, err
	}
	return state.origin.Version.Size, nil
}
