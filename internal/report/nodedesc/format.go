// Package nodedesc puts a stuck node's fault in its adapter's node description,
// and reads it there. Any host on the fabric can ask for that text, even when
// the node has no address and there is no subnet manager.
package nodedesc

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/report"
)

const (
	prefix     = "ibboot "
	timeLayout = "2006-01-02T15:04:05Z" // RFC 3339, in UTC
)

// firstValidYear tells a clock that was set from one that starts at 1970, or at
// the date of the machine's firmware.
const firstValidYear = 2026

// A Stuck is all that a node says of its fault. Anyone on the fabric can read
// it, so it has no room for a cause, which may hold a URL.
type Stuck struct {
	Code  string
	Port  int       // of the adapter, whose ports share one description; zero if unknown
	Since time.Time // zero if unknown
}

// String returns text such as "ibboot no-dhcp port=1 since=2026-03-01T09:30:00Z".
// It fits the 64 bytes of a description.
func (s Stuck) String() string {
	text := fmt.Sprintf("%s%s port=%d", prefix, s.Code, s.Port)
	if since := s.Since.UTC(); since.Year() >= firstValidYear {
		text += " since=" + since.Format(timeLayout)
	}
	return text
}

// Parse reads a description, and reports whether it is a stuck node's. It passes
// over fields that it does not know, and takes a code that it does not know, since
// the node may run a later ibboot. But a host that is named ibboot is not stuck.
func Parse(description string) (s Stuck, ok bool) {
	rest, ok := strings.CutPrefix(description, prefix)
	if !ok {
		return Stuck{}, false
	}
	s.Code, rest, _ = strings.Cut(rest, " ")
	for field := range strings.FieldsSeq(rest) {
		switch name, value, _ := strings.Cut(field, "="); name {
		case "port":
			if port, err := strconv.ParseUint(value, 10, 8); err == nil {
				s.Port = int(port)
			}
		case "since":
			if since, err := time.Parse(timeLayout, value); err == nil && since.Year() >= firstValidYear {
				s.Since = since
			}
		}
	}
	wellFormed := s.Port != 0 && s.Code != "" && strings.Trim(s.Code, "abcdefghijklmnopqrstuvwxyz-") == ""
	if !wellFormed && !slices.Contains(report.Codes, s.Code) {
		return Stuck{}, false
	}
	return s, true
}
