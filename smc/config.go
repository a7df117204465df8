package smc

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// Config adjusts a Client. The zero Config suits a booting node.
type Config struct {
	Reach  Reach
	Limits Limits // the zero Limits stands for DefaultLimits()
}

// Reach says how far a Client's SMPs may go. It does not limit queries to the
// SA, which are not SMPs.
type Reach int

// The reaches, from the widest.
const (
	ReachNeighbour Reach = iota // over the cable
	ReachLocal                  // to the local port alone
	ReachOff                    // nowhere: facts come from sysfs
)

// String returns "neighbour", "local" or "off".
func (r Reach) String() string {
	switch r {
	case ReachNeighbour:
		return "neighbour"
	case ReachLocal:
		return "local"
	}
	return "off"
}

// MarshalText is String.
func (r Reach) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads what String returns, in any letter case, and "neighbor".
func (r *Reach) UnmarshalText(text []byte) error {
	switch strings.ToLower(strings.TrimSpace(string(text))) {
	case "neighbour", "neighbor":
		*r = ReachNeighbour
	case "local":
		*r = ReachLocal
	case "off":
		*r = ReachOff
	default:
		return fmt.Errorf("%.64q is not neighbour, local or off", text)
	}
	return nil
}

// Limits bound the MADs that a Client sends, retries included. A window of them
// may be on the wire. While it stays full, one more goes out each interval, up
// to a cap, so that nodes which never answer cannot stall a walk.
type Limits struct {
	Window   int           // MADs on the wire
	Interval time.Duration // between MADs beyond the window; 0 sends none
	Cap      int           // MADs outstanding beyond the window
	Timeout  time.Duration // for one try; for the SA it doubles with each retry
	Retries  int           // tries after the first
}

// DefaultLimits returns a window of 4, an interval of 1 ms, a cap of 1000, a
// timeout of 200 ms and 3 retries.
func DefaultLimits() Limits {
	return Limits{Window: 4, Interval: time.Millisecond, Cap: 1000, Timeout: 200 * time.Millisecond, Retries: 3}
}

func (l Limits) check() error {
	switch {
	case l.Window < 1:
		return fmt.Errorf("the MAD window must be at least 1, not %d", l.Window)
	case l.Timeout < time.Millisecond || l.Timeout > time.Hour:
		return fmt.Errorf("the MAD timeout must be from 1ms to 1h, not %v", l.Timeout)
	case l.Interval < 0 || l.Cap < 0 || l.Retries < 0:
		return errors.New("the MAD interval, cap and retries must not be negative")
	}
	return nil
}

// Counters say what a Client's scheduler has done, and then what it is doing.
// They start again when the device registers again.
type Counters struct {
	Sent          int `json:"sent"`            // every try
	SentRateBased int `json:"sent_rate_based"` // of those, beyond the window
	Received      int `json:"received"`
	Timeouts      int `json:"timeouts"`
	Retries       int `json:"retries"`

	Outstanding int `json:"outstanding"` // requests queued or awaiting an answer
	OnWire      int `json:"on_wire"`     // of those, in the window
	RateBased   int `json:"rate_based"`  // of those, beyond the window
}
