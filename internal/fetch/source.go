package fetch

import (
	"context"
	"errors"
	"net/url"

	"github.com/ibboot/ibboot/internal/payload"
)

// A source moves a file's bytes into a payload.Draft, by one protocol. It lasts
// for a download, so it can remember what it has learnt about its server.
type source interface {
	// fill makes one attempt. It calls to.begin and then writes the file, or it
	// resumes the content that an earlier attempt left in to. Its error is
	// retried unless retryable says otherwise.
	fill(ctx context.Context, to *sink) error
}

var schemes = map[string]func(*location) source{
	"http":  func(l *location) source { return &httpSource{location: l} },
	"https": func(l *location) source { return &httpSource{location: l} },
	"tftp":  func(l *location) source { return tftpSource{l} },
	"file":  func(l *location) source { return fileSource{l} },
}

// A location is one URL that a file can be had from: its own, or a mirror's.
type location struct {
	client      *Client
	request     Request
	url, origin *url.URL
	source      source // nil if the scheme is unknown
	base        string // a mirror's base URL, or empty
	freshness   freshness

	// The source sets these, from its last answer.
	cached  bool // it may have been a cache's copy
	version version

	partial   *content // what a failed attempt left, for the next to resume
	gained    int64    // bytes, in the last failed attempt
	stalls    int      // how many attempts here have timed out
	slowRate  float64  // its bytes a second, if it was left for being slow
	timesLeft int      // for that reason
	refused   bool     // asking this mirror again would not help
	unreached bool     // this mirror's last failure may have been the network's
	noSwarm   bool     // asking the swarm again would not help
}

func (d *download) locate(u *url.URL) *location {
	l := &location{client: d.client, request: d.request, url: u, origin: d.origin, freshness: d.freshness()}
	if newSource, ok := schemes[u.Scheme]; ok {
		l.source = newSource(l)
	}
	return l
}

func (l *location) isMirror() bool { return l.base != "" }

// A sink is what a source writes to in one attempt. It enforces the limits.
type sink struct {
	content *content        // nil until begin, unless there is something to resume
	boot    context.Context // outlasts the attempt, for what goes on after it
	meter   *meter
	config  bool  // whether the size is limited to MaxConfig
	peek    int64 // stop after this many bytes, if not zero
	// admit may refuse a file by its size. It returns the hashes to compute.
	admit func(ctx context.Context, size int64) (hashes, error)
	// vouches reports whether a digest or signature will check a file of a size.
	vouches func(size int64) bool
}

// errPeeked stops a source once Peek has the bytes that it asked for.
var errPeeked = errors.New("the start of the file has arrived")

// begin starts the file from its first byte. The size is -1 if unknown.
func (s *sink) begin(ctx context.Context, size int64) error {
	if err := s.discard(); err != nil {
		return err
	}
	if s.peek > 0 {
		size = -1
	}
	if err := s.checkLimit(size, false); err != nil {
		return err
	}
	sums, err := s.admit(ctx, size)
	if err != nil {
		return err
	}
	if s.content, err = newContent(size, sums, s.meter); err == nil {
		s.content.vouched = s.vouches(size)
	}
	return err
}

// Write appends to a file that arrives in order.
func (s *sink) Write(p []byte) (int, error) {
	size := s.content.held.Load() + int64(len(p))
	if err := s.checkLimit(size, true); err != nil {
		return 0, err
	}
	n, err := s.content.Write(p)
	if err == nil && s.peek > 0 && size >= s.peek {
		err = errPeeked
	}
	return n, err
}

func (s *sink) checkLimit(size int64, partial bool) error {
	if !s.config || s.peek > 0 || size <= MaxConfig {
		return nil
	}
	return &payload.TooLargeError{What: "the file", Size: size, Limit: MaxConfig, Reason: "a script or config may have", Partial: partial}
}

func (s *sink) discard() error {
	c := s.content
	s.content = nil
	return c.discard()
}
