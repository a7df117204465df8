package dhcp

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"time"
)

// From RFC 4861.
const (
	solicitations  = 3
	solicitEvery   = 4 * time.Second
	raLongestDelay = 600 * time.Millisecond // a router may hold its answer for 500
)

// routers is what one Acquire knows of the link's IPv6 routers. Router discovery
// only adds to DHCP, so its failures are logged and end nothing.
type routers struct {
	socket  socket // nil until it is needed, and if it cannot be opened
	opened  bool
	asked   int
	askedAt time.Time
	heard   *advert
	heardAt time.Time // when the router first said what it says now about addresses
}

func (r *routers) close() error {
	if r.socket == nil {
		return nil
	}
	return r.socket.Close()
}

// listenToRouters reports whether there is a socket to hear them on.
func (c *client) listenToRouters() bool {
	if r := c.routers; !r.opened {
		s, err := c.listen(endpoint{device: c.Interface.String(), ipv6: c.IPv6, router: true})
		if r.opened = true; err != nil {
			c.note("cannot listen for an IPv6 router: %v", err)
			return false
		}
		r.socket = s
	}
	return c.routers.socket != nil
}

func (c *client) solicitRouters() {
	c.routers.asked, c.routers.askedAt = c.routers.asked+1, time.Now()
	if err := c.routers.socket.send([]byte{solicitation, 7: 0}, netip.AddrPortFrom(netip.IPv6LinkLocalAllRouters(), 0)); err != nil {
		c.note("cannot ask for an IPv6 router: %v", err)
	}
}

// hearRouters takes the advertisements that have come. If none ever has, it waits
// so long for the first.
func (c *client) hearRouters(patience time.Duration) {
	const queued = time.Millisecond // a deadline that has passed would read nothing
	r, buffer := c.routers, make([]byte, 2048)
	for until := time.Now().Add(max(patience, queued)); ; {
		if soon := time.Now().Add(queued); r.heard != nil && soon.Before(until) {
			until = soon
		}
		err := r.socket.SetReadDeadline(until)
		n, from, readErr := r.socket.receive(buffer)
		if err = errors.Join(err, readErr); err != nil {
			if !errors.Is(err, os.ErrDeadlineExceeded) {
				c.note("cannot hear an IPv6 router: %v", err)
			}
			return
		}
		r.consider(parseAdvert(buffer[:n], from))
	}
}

// consider keeps to the first router, unless only another has addresses to give.
func (r *routers) consider(a *advert) {
	old := r.heard.autonomous()
	if a == nil || r.heard != nil && a.router != r.heard.router && (old.IsValid() || !a.autonomous().IsValid()) {
		return
	}
	if r.heard == nil || a.autonomous() != old {
		r.heardAt = time.Now()
	}
	r.heard = a
}

// findRouter completes a DHCPv6 lease, which tells neither the subnet nor any
// route. Should no router answer in time, the subnet is taken to be a /64; the
// kernel still heeds any advertisement that comes later.
func (c *client) findRouter(ctx context.Context, l *Lease) error {
	l.Addr = netip.PrefixFrom(l.Addr.Addr(), usualSubnet)
	for try := 0; try < solicitations && c.routers.heard == nil && c.listenToRouters(); try++ {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		c.solicitRouters()
		c.hearRouters(raLongestDelay)
	}
	if c.routers.heard == nil {
		c.logf("no IPv6 router answers; assuming %s is on the link", l.Addr.Masked())
		return nil
	}
	c.routers.heard.complete(&l.Settings)
	return nil
}

// turnToRouters follows each discover that no server has answered. Like
// exchange, it reports whether an answer has settled the matter.
func (t *transaction) turnToRouters(settles func(answer) bool) (bool, error) {
	switch {
	case t.routers == nil || t.Prefer.Is6():
	case t.IPv6:
		return t.autoconfigure(settles)
	case t.Unanswered != nil:
		t.lookForIPv6()
	}
	return false, nil
}

// lookForIPv6 finds out whether a link that is silent to DHCP has an IPv6 router.
// It asks late and seldom, since on IPoIB each question costs a query to the SA.
func (t *transaction) lookForIPv6() {
	silent := t.status.Problem == "" && t.status.Others == 0 && t.status.Elapsed >= probeAfter
	if !silent || !t.listenToRouters() {
		return
	}
	t.hearRouters(0)
	if r := t.routers; r.heard != nil {
		t.status.Problem, t.status.RouterOnly = "the IPv6 router "+r.heard.router.String()+" answers", true
	} else if r.asked < solicitations && time.Since(r.askedAt) >= solicitEvery {
		t.solicitRouters()
	}
}
