package fetch

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch/assembly"
	"github.com/ibboot/ibboot/internal/fetch/timing"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/provisioner"
	"github.com/ibboot/ibboot/internal/retry"
)

// This file lets a later run use a file that an earlier one has kept. A pin tells
// the file by its digest. Otherwise the boot server must give the same size, the
// same strong validator and the same last bytes. A signature is checked anew.

// A Keeper holds files from one run to the next.
type Keeper interface {
	// Find opens the first file that matches, or returns no file. It must be as it was kept.
	Find(matches func(Kept) bool) (Kept, *payload.File, error)
	// NewDraft returns where to download a file that may be kept.
	NewDraft() (*payload.Draft, error)
	// Keep is told of each file from Find or NewDraft that the config has asked for.
	Keep(k Kept, f *payload.File) error
	// Restart takes back every Keep so far. Find still finds those files.
	Restart()
}

// Kept is what is known of a kept file. It holds no URL, since those hold secrets.
type Kept struct {
	// Request and Answer are digests of what was asked for, and of where that led.
	Request []byte `json:"request"`
	Answer  []byte `json:"answer"`

	Size     int64  `json:"size"`
	ETag     string `json:"etag,omitempty"`
	Modified string `json:"modified,omitempty"`
	Strong   bool   `json:"strong"` // those two would show a change
	Ranges   bool   `json:"ranges"`

	SHA256 []byte `json:"sha256"`
	Signed []byte `json:"signed,omitempty"` // the hash that its signature covers
}

// keyOf identifies a file by its URL. Any token counts, since it may name the file,
// unless it is known not to.
func keyOf(u *url.URL, header ...Param) []byte {
	bare := *provisioner.WithoutToken(u)
	bare.User, bare.Fragment, bare.RawFragment = nil, "", ""
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", &bare, header))
	return sum[:]
}

func (d *download) mayBeKept() bool {
	return d.keeper != nil && !d.namesScript() && !d.partial() && d.request.method() == http.MethodGet
}

// reuse returns the kept file if that is still the server's, and otherwise no file.
func (d *download) reuse(ctx context.Context) (*payload.File, error) {
	if !d.mayBeKept() {
		return nil, nil
	}
	k, f, err := d.keeper.Find(func(k Kept) bool {
		if d.digest != nil {
			return bytes.Equal(k.SHA256, d.digest)
		}
		return k.Strong && bytes.Equal(k.Request, keyOf(d.url, d.request.Header...))
	})
	if f == nil {
		return nil, err
	}
	origin := &assembly.Origin{Source: d.server.name, URL: d.url, Version: assembly.Version{ETag: k.ETag, Modified: k.Modified}}
	if d.digest == nil {
		origin, err = d.confirmKept(ctx, k, f)
	}
	if origin != nil && d.signed && !d.keptIsSigned(ctx, k, f, origin) {
		origin = nil // the download says what is wrong
	}
	if origin == nil {
		return nil, errors.Join(err, f.Close())
	}
	f.URL, d.origins, d.signedSum = origin.URL, []*assembly.Origin{origin}, k.Signed
	f.SetSHA256(k.SHA256)
	d.log.Printf("%s: staged, and unchanged%s", Redact(d.url), d.provenance(f))
	if err := d.keeper.Keep(k, f); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// confirmKept returns the server's answer about f, or nil if that shows another file.
func (d *download) confirmKept(ctx context.Context, k Kept, f *payload.File) (*assembly.Origin, error) {
	mine, err := stateOf(d.url, f, &assembly.Origin{})
	if err != nil {
		return nil, err
	}
	method := http.MethodHead
	if k.Ranges {
		method = http.MethodGet
	}
	theirs, err := d.client.look(ctx, d.url, d.request, mine.sampled, method)
	if errs.Has[refusal](err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	was, now := assembly.Version{ETag: k.ETag, Modified: k.Modified}, theirs.origin.Version
	if now.Size != k.Size || now.Strength != assembly.Strong || !was.SameValidator(now) ||
		!bytes.Equal(k.Answer, keyOf(theirs.origin.URL)) || mine.differs(theirs, false) != "" {
		return nil, nil
	}
	theirs.origin.Kind, theirs.origin.Ranges = assembly.Stored, k.Ranges
	return theirs.origin, nil
}

func (d *download) keptIsSigned(ctx context.Context, k Kept, f *payload.File, origin *assembly.Origin) bool {
	return k.Signed != nil && d.fetchSignature(ctx, origin) == nil && d.signature.Verify(f, k.Signed) == nil
}

// keep offers a finished download to the keeper. If the file was too new for its
// date to show a change, keep closes it, waits, and returns it downloaded again.
func (d *download) keep(ctx context.Context, f *payload.File) (_ *payload.File, err error) {
	if d.serversWord().Version.Strength == assembly.Young && d.digest == nil && mayAskTwice(d.url) && !d.isScript(f) {
		d.log.Printf("%s has only just been written; waiting to fetch it again", Redact(d.url))
		if err := errors.Join(f.Close(), retry.Sleep(ctx, time.Until(d.origins[0].Time.Add(timing.Settle)))); err != nil {
			return nil, err
		}
		if f, err = d.fetch(ctx); err != nil {
			return nil, err
		}
	}
	origin := d.serversWord()
	k := Kept{
		Request: keyOf(d.url, d.request.Header...), Size: f.Size(), Signed: d.signedSum,
		ETag: origin.Version.ETag, Modified: origin.Version.Modified, Ranges: origin.Ranges,
	}
	if k.Strong = d.server.gave(origin) && origin.Kind == assembly.Stored && origin.Version.Strength == assembly.Strong; k.Strong {
		k.Answer = keyOf(origin.URL)
	}
	switch {
	case f.ScriptOnly || d.isScript(f):
	case k.Strong || d.digest != nil:
		if k.SHA256, err = f.SHA256(); err == nil {
			err = d.keeper.Keep(k, f)
		}
	case f.Size() > MaxConfig && !d.request.BootFile:
		d.log.Warnf("%s is not kept, since its server gives no date or ETag that would show a change; serve it by HTTP with one, or pin it with #sha256=", Redact(d.url))
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// serversWord returns the boot server's answer about the finished file, if it gave one.
func (d *download) serversWord() *assembly.Origin {
	answers := []*assembly.Origin{d.confirmed, d.origins[0]}
	return answers[slices.IndexFunc(answers, func(o *assembly.Origin) bool { return o != nil })]
}
