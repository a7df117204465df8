package fetch

import (
	"context"
	"net/http"
	"net/url"
	"slices"
)

// A Stamp lets a later attempt ask whether a file is still the one that was fetched.
type Stamp struct {
	// MayBeCopy means that a mirror or the swarm may have given other bytes than the server has.
	MayBeCopy bool

	file   fetched
	pinned bool
}

// Stamp returns the stamp of a file from Get. It returns nil if the file's server
// would not show a change or may not be asked again.
func (d *Downloader) Stamp(u *url.URL) *Stamp {
	if digest, err := digestIn(u.Fragment); err == nil && digest != nil {
		return &Stamp{pinned: true}
	}
	at := slices.IndexFunc(d.snapshot.files, func(f fetched) bool { return f.isAt(u) })
	if at < 0 {
		return nil
	}
	file := d.snapshot.files[at]
	if v := file.origin.Version; v.ETag == "" && v.Modified == "" {
		return nil
	}
	return &Stamp{MayBeCopy: d.snapshot.hasCopies, file: file}
}

// Unchanged reports whether the server is known to have the same file still. A server
// that fails is left for the download to report.
func (d *Downloader) Unchanged(ctx context.Context, s *Stamp) bool {
	if s.pinned {
		return true
	}
	now, err := d.lookAgain(ctx, s.file)
	return err == nil && s.file.differs(now, true) == ""
}

// lookAgain asks the server about a file that it has sent.
func (d *Downloader) lookAgain(ctx context.Context, f fetched) (now fileState, err error) {
	method := http.MethodHead
	if f.origin.Ranges {
		method = http.MethodGet
	}
	err = d.withPolicy(ctx, &f.request, func() (err error) {
		now, err = d.Client().look(ctx, f.url, f.request, f.sampled, method)
		return err
	})
	return now, err
}
