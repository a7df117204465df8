package fetch

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"
)

var (
	errChanged   = errors.New("the file changed on the server during the download")
	errElsewhere = errors.New("the rest of the file would come from another server or URL")
)

// firstRealDate is later than the dates that reproducible builds give to every
// version of a file: the start of 1970, or of 1980.
var firstRealDate = time.Date(1981, 1, 1, 0, 0, 0, 0, time.UTC)

// A version identifies one state of a file. A validator means something only
// for the URL and the server that gave it (RFC 9110, section 8.8.1).
type version struct {
	url            string
	server         netip.AddrPort
	etag, modified string
}

func (r *response) version() version {
	return version{r.url.String(), r.server, r.Header.Get("ETag"), r.Header.Get("Last-Modified")}
}

func (v version) samePlace(part version) bool { return v.url == part.url && v.server == part.server }

// sameValidator allows a range with an ETag to leave out the date.
func (v version) sameValidator(part version) bool {
	return v.etag == part.etag && (v.modified == part.modified || v.etag != "" && part.modified == "")
}

// ifRange returns the value of the If-Range header.
func (v version) ifRange() string { return cmp.Or(v.etag, v.modified) }

// A strength says whether a validator would show that the file was rewritten.
type strength int

const (
	weak   strength = iota
	young           // not yet, since the file may be rewritten within the same second
	strong          // parts with this validator may be joined
)

// strength judges the validator of a response that holds the whole file. Most
// servers make the ETag from the file's date, so a recent date weakens both.
func (r *response) strength() strength {
	etag := r.Header.Get("ETag")
	modified, dated := r.time("Last-Modified")
	var seconds, size int64
	_, err := fmt.Sscanf(etag, `"%x-%x"`, &seconds, &size)
	fromDate := err == nil && size == r.ContentLength // as nginx makes it
	if fromDate && !dated {
		modified, dated = time.Unix(seconds, 0), true
	}
	switch {
	case strings.HasPrefix(etag, "W/"):
		return weak
	case !dated || modified.Before(firstRealDate):
		if etag == "" || fromDate {
			return weak
		}
		return strong
	}
	sent, known := r.time("Date")
	switch age := sent.Add(-r.age()).Sub(modified); {
	case !known || age < 0:
		return weak
	case age <= time.Second:
		return young
	}
	return strong
}
