package fetch

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
)

// digestIn returns the SHA-256 in a URL's fragment, or nil if it has none.
// Whatever looks like a digest is checked or refused, never ignored.
func digestIn(fragment string) ([]byte, error) {
	kind, digits, _ := strings.Cut(strings.ToLower(fragment), "=")
	if !strings.HasPrefix(kind, "sha") && !strings.HasPrefix(kind, "md5") && digits == "" && len(kind) < 32 {
		return nil, nil
	}
	digest, err := hex.DecodeString(digits)
	if kind != "sha256" || err != nil || len(digest) != sha256.Size {
		return nil, errors.New("a digest after the URL must be #sha256= and 64 hex digits")
	}
	return digest, nil
}

// verified reports whether a digest or a signature will vouch for the file.
func (d *download) verified() bool { return d.digest != nil || d.signed }

// vouches reports whether the parts of a file may be joined without proof that
// they belong together. A small file may turn out to need no signature.
func (d *download) vouches(size int64) bool {
	return !d.mixed && (d.digest != nil || d.signed && size > MaxConfig)
}

// A verifier checks the file that one attempt brings.
type verifier struct {
	*download
	from      *location
	signature *trust.Signature
}

// admit checks what can be checked before the download, and returns the hashes
// to compute during it.
func (v *verifier) admit(ctx context.Context, size int64) (sums hashes, err error) {
	if v.checkSize != nil && size >= 0 {
		if err := v.checkSize(size); err != nil {
			return sums, permanent{err}
		}
	}
	v.explainNoMirror(size)
	if v.signed && size > MaxConfig {
		// Learn of a missing signature before the gigabytes, not after.
		if err := v.fetchSignature(ctx); err != nil {
			return sums, err
		}
	}
	if v.digest != nil || v.request.SHA256 {
		sums.sha256 = sha256.New()
	}
	if v.signed {
		sums.minisign, err = trust.NewHash()
	}
	return sums, err
}

// verify checks f, which is what c has become.
func (v *verifier) verify(ctx context.Context, f *payload.File, c *content) error {
	if v.digest != nil {
		if got := c.hashes.sha256.Sum(nil); !bytes.Equal(got, v.digest) {
			return v.mismatched(c, &DigestError{Got: got, Want: v.digest})
		}
	}
	if !v.signed {
		return nil
	}
	kind := sniff.Unknown
	if v.client.Trust.HTTPSScripts() && c.secure && v.origin.Scheme == "https" && f.Size() <= MaxConfig {
		kind = sniff.Identify(f, f.Size())
	}
	textByHTTPS := kind.IsText()
	// A server that generates scripts may take a request for a signature as
	// one from an unknown node, so do not ask. Other text may be meant for the
	// initrd, which it can join only if it has a signature.
	if textByHTTPS && (v.request.Config || kind == sniff.IPXEScript) {
		f.ScriptOnly = true
		return nil
	}
	if err := v.fetchSignature(ctx); err != nil {
		if f.ScriptOnly = textByHTTPS && errs.Has[*trust.Error](err); f.ScriptOnly {
			return nil
		}
		return err
	}
	if err := v.signature.Verify(f, c.hashes.minisign.Sum(nil)); err != nil {
		return v.mismatched(c, err)
	}
	return nil
}

// mismatched has a file that failed its check asked for again, if the swarm, a
// cache or the joining of its parts may be to blame.
func (v *verifier) mismatched(c *content, err error) error {
	if c.swarmed {
		v.from.noSwarm = true
		return again{fmt.Errorf("%w, but it came from the swarm, which is now left out", err)}
	}
	cached, mixed := v.from.bypassCache(), c.unproven.Load()
	if !cached && !mixed {
		return err
	}
	if v.mixed = v.mixed || mixed; !v.from.isMirror() {
		v.mismatch = err
	}
	if cached {
		return again{fmt.Errorf("%w, but it may be a cache's old copy", err)}
	}
	return again{fmt.Errorf("%w, but its parts may be of two versions", err)}
}

// fetchSignature asks the server that the file comes from, once.
func (v *verifier) fetchSignature(ctx context.Context) error {
	if v.signature != nil {
		return nil
	}
	if v.from.keyedOnPath() {
		return &trust.Error{Reason: "this image boots only signed files, and this one's signature was not asked for: " +
			"the server takes the end of the path for a node's address, and might enrol a new node"}
	}
	const suffix = ".minisig"
	u := *v.from.url
	u.Path, u.RawPath = u.Path+suffix, u.EscapedPath()+suffix
	d := &download{client: v.client, origin: &u, request: Request{Config: true, Timeout: v.request.Timeout}}
	if !v.from.isMirror() {
		d.request.Header = v.request.Header
	}
	from := d.locate(&u)
	from.base, from.stalls = v.from.base, v.from.stalls
	d.progressed()
	f, err := d.try(ctx, from)
	if err = errors.Join(err, from.partial.discard()); err != nil {
		if retryable(err) {
			return &SignatureError{err}
		}
		return &trust.Error{Reason: fmt.Sprintf("this image boots only signed files, and there is no signature at %v", &Error{Redact(&u), err})}
	}
	signature, err := io.ReadAll(f.Reader())
	if err = errors.Join(err, f.Close()); err != nil {
		return err
	}
	v.signature, err = v.client.Trust.Signature(signature)
	return err
}

// provenance says, for the log, where f came from and what vouches for it.
func (v *verifier) provenance(f *payload.File, c *content) (s string) {
	if c.swarmed {
		s += ", with the swarm"
	}
	if v.from.isMirror() {
		s += ", from mirror " + v.from.url.Host
	}
	if v.digest != nil {
		s += ", SHA-256 matches"
	}
	if f.ScriptOnly {
		s += ", unsigned but by HTTPS"
	} else if v.signature != nil {
		s += ", signed by key " + v.signature.Key()
	}
	return s
}
