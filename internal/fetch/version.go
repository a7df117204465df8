package fetch

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/fetch/assembly"
	"github.com/ibboot/ibboot/internal/fetch/timing"
	"github.com/ibboot/ibboot/internal/fetch/web"
)

// This file reads what an HTTP answer says about its file.

// firstRealDate is later than the dates that reproducible builds give to every
// version of a file: the start of 1970, or of 1980.
var firstRealDate = time.Date(1981, 1, 1, 0, 0, 0, 0, time.UTC)

func hasRealDate(v assembly.Version) bool {
	date, err := http.ParseTime(v.Modified)
	return err == nil && !date.Before(firstRealDate)
}

// originOf describes an answer that holds all or part of a file of a size.
func (s *httpSource) originOf(r *web.Response, size int64) *assembly.Origin {
	o := &assembly.Origin{
		Source: s.name, URL: r.URL, Time: time.Now(), Cached: r.Cached, HTTPS: r.HTTPS,
		Ranges: r.StatusCode == http.StatusPartialContent || strings.EqualFold(r.Header.Get("Accept-Ranges"), "bytes"),
		Version: assembly.Version{
			URL: r.URL.String(), Server: r.Server, Size: size, Strength: strength(r, size),
			ETag: r.Header.Get("ETag"), Modified: r.Header.Get("Last-Modified"),
		},
	}
	if r.StatusCode != http.StatusOK && r.StatusCode != http.StatusPartialContent {
		o.Status = r.Err()
	}
	_, taggedByDate := dateInTag(o.Version.ETag, size)
	noStore := strings.Contains(strings.ToLower(strings.Join(r.Header.Values("Cache-Control"), ",")), "no-store")
	switch {
	case s.request.method() != http.MethodGet || o.Status != nil:
		o.Kind = assembly.Once
	case size < 0 && r.TransferEncoding == nil:
		o.Kind = assembly.Unframed
	case taggedByDate || size >= 0 && !noStore && (o.Version.Modified != "" || o.Ranges && o.Version.Strength == assembly.Strong):
		o.Kind = assembly.Stored
	default:
		o.Kind = assembly.Generated
	}
	return o
}

// dateInTag reads an ETag that is only a file's date and size, as nginx makes it.
func dateInTag(etag string, size int64) (time.Time, bool) {
	var seconds, tagged int64
	_, err := fmt.Sscanf(etag, `"%x-%x"`, &seconds, &tagged)
	return time.Unix(seconds, 0), err == nil && tagged == size
}

// strength judges an answer's validator. Most servers make the ETag from the
// file's date, so a recent date weakens both.
func strength(r *web.Response, size int64) assembly.Strength {
	etag := r.Header.Get("ETag")
	modified, dated := r.Time("Last-Modified")
	tagged, taggedByDate := dateInTag(etag, size)
	if taggedByDate && !dated {
		modified, dated = tagged, true
	}
	switch {
	case strings.HasPrefix(etag, "W/"):
		return assembly.Weak
	case !dated || modified.Before(firstRealDate):
		if etag == "" || taggedByDate {
			return assembly.Weak
		}
		return assembly.Strong
	}
	sent, known := r.Time("Date")
	switch age := sent.Add(-r.Age()).Sub(modified); {
	case !known || age < 0:
		return assembly.Weak
	case age < timing.Settle:
		return assembly.Young
	}
	return assembly.Strong
}
