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
	if c.unframed && !v.verified() && v.peek == 0 && f.Size() > MaxConfig {
		v.client.logf("%s: the server gives no length, so only #sha256= would show that the file is whole", Redact(v.origin))
	}
	if v.digest != nil {
		if got := c.hashes.sha256.Sum(nil); !bytes.Equal(got, v.digest) {
			return &DigestError{Got: got, Want: v.digest}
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
	return v.signature.Verify(f, c.hashes.minisign.Sum(nil))
}

// fetchSignature asks the server that the file comes from, once.
func (v *verifier) fetchSignature(ctx context.Context) error {
	if v.signature != nil {
		return nil
	}
	const suffix = ".minisig"
	u := *v.from.url
	u.Path, u.RawPath = u.Path+suffix, u.EscapedPath()+suffix
	d := &download{client: v.client, origin: &u, request: Request{Config: true}}
	if !v.from.isMirror() {
		d.request.Header = v.request.Header
	}
	from := d.locate(&u)
	from.stalls = v.from.stalls
	f, err := d.attempt(ctx, from)
	if err = errors.Join(err, d.partial.discard()); err != nil {
		if retryable(err) {
			return fmt.Errorf("fetching its signature: %w", err)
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
func (v *verifier) provenance(f *payload.File) (s string) {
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
