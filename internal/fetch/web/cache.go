package web

import (
	"net/http"
	"strconv"
	"strings"
	"time"
)

// A Freshness is what a request demands of the caches on its way.
type Freshness int

// The demands, from the least to the most.
const (
	AnyCopy     Freshness = iota // for kernels and initrds, which caches are there for
	CheckedCopy                  // a copy that the server has just confirmed
	NoCopy                       // the server's own answer
)

func (f Freshness) demand(header http.Header) {
	switch f {
	case CheckedCopy:
		header.Set("Cache-Control", "max-age=0")
	case NoCopy:
		header.Set("Cache-Control", "no-cache")
		header.Set("Pragma", "no-cache")
	}
}

// Age returns how long a cache has held the answer.
func (r *Response) Age() time.Duration {
	seconds, err := strconv.ParseUint(r.Header.Get("Age"), 10, 31)
	if err != nil {
		return 0
	}
	return time.Duration(seconds) * time.Second
}

// mayBeCached reports whether answer may be a copy that its server has not confirmed.
func (c *Client) mayBeCached(asked Request, answer *Response) bool {
	var verdicts string
	for _, name := range []string{"Cache-Status", "X-Cache", "X-Cache-Status"} {
		verdicts += strings.ToLower(strings.Join(answer.Header.Values(name), " "))
	}
	switch {
	case asked.hasBody():
		return false
	case answer.Age() > 0 || strings.Contains(verdicts, "hit") || strings.Contains(verdicts, "stale"):
		return true
	case asked.Freshness != AnyCopy || strings.Contains(verdicts, "miss"):
		return false
	}
	return answer.Header.Get("Age") != "" || c.Proxy != nil && answer.TLS == nil
}
