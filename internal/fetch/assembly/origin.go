package assembly

import (
	"net/netip"
	"net/url"
	"slices"
	"time"
)

// An Origin is one answer that bytes came in.
type Origin struct {
	Source  string   // the name of the boot server, the mirror or the swarm
	URL     *url.URL // where its redirects led
	Version Version
	Time    time.Time // when it began to arrive

	Cached bool // it may be a copy that its server has not confirmed
	HTTPS  bool // every step to it was HTTPS
	Kind   Kind
	Ranges bool // its server offers ranges of the file
	// Status is set if it came with a success other than 200.
	Status error
}

// A Kind says what asking for an answer again would do.
type Kind int

// The kinds. Each allows more than the one before.
const (
	// Once is an answer that may have had an effect, as a form's has.
	Once Kind = iota
	// Unframed is a file that ended only with its connection, so a cut would not show.
	Unframed
	// Generated is a file that the server may make anew for each request.
	Generated
	// Stored is a file that lies on the server.
	Stored
)

// A Version identifies one state of a file. A validator means something only
// for the URL and the server that gave it (RFC 9110, section 8.8.1).
type Version struct {
	URL            string
	Server         netip.AddrPort
	ETag, Modified string
	Size           int64 // -1 if unknown
	Strength       Strength
}

// A Strength says whether a validator would show that the file was rewritten.
type Strength int

// The strengths.
const (
	Weak   Strength = iota
	Young           // not yet, since the file may be rewritten within the same second
	Strong          // parts with this validator may be joined
)

// SamePlace reports whether one URL of one server gave both versions.
func (v Version) SamePlace(other Version) bool { return v.URL == other.URL && v.Server == other.Server }

// SameValidator allows a range with an ETag to leave out the date.
func (v Version) SameValidator(part Version) bool {
	return v.ETag == part.ETag && (v.Modified == part.Modified || v.ETag != "" && part.Modified == "")
}

// Proves reports whether a part is certain to belong to the file that began as v.
func (v Version) Proves(part Version) bool {
	return v.Strength == Strong && v.SamePlace(part) && v.SameValidator(part)
}

// A Range is the bytes from Start up to End.
type Range struct{ Start, End int64 }

// A span is a range that has arrived.
type span struct {
	Range
	from *Origin
}

// First returns the answer that began the file, or nil if none has.
func (f *File) First() *Origin {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.first
}

// Origins returns the answer that began the file, and each that added a range.
func (f *File) Origins() []*Origin {
	f.mu.Lock()
	defer f.mu.Unlock()
	var origins []*Origin
	if f.first != nil {
		origins = append(origins, f.first)
	}
	for _, s := range f.spans {
		if !slices.Contains(origins, s.from) {
			origins = append(origins, s.from)
		}
	}
	return origins
}
