package fetch

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/url"
	"strings"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/trust"
)

// setOrigin parts u into the file's address and its digest.
func (t *transfer) setOrigin(u *url.URL) error {
	origin := *u
	origin.Scheme, origin.Fragment, origin.RawFragment = strings.ToLower(u.Scheme), "", ""
	t.origin = &origin
	// Whatever looks like a digest must be checked or refused, never ignored.
	kind, digits, _ := strings.Cut(strings.ToLower(u.Fragment), "=")
	if !t.verifying || !strings.HasPrefix(kind, "sha") && !strings.HasPrefix(kind, "md5") && digits == "" && len(kind) < 32 {
		return nil
	}
	digest, err := hex.DecodeString(digits)
	if kind != "sha256" || err != nil || len(digest) != sha256.Size {
		return errors.New("a digest after the URL must be #sha256= and 64 hex digits")
	}
	t.digest = digest
	return nil
}

// newHashes returns what to compute during the download: SHA-256 first if
// there is a digest, and minisign's hash last if there are keys.
func (t *transfer) newHashes() ([]hash.Hash, error) {
	var hashes []hash.Hash
	if t.digest != nil {
		hashes = append(hashes, sha256.New())
	}
	if t.verifying && t.Trust.Locked() {
		h, err := trust.NewHash()
		return append(hashes, h), err
	}
	return hashes, nil
}

func (t *transfer) verify(ctx context.Context, f *payload.File, sums [][]byte) error {
	if t.digest != nil && !bytes.Equal(sums[0], t.digest) {
		return &DigestError{Got: sums[0], Want: t.digest}
	}
	if !t.verifying || !t.Trust.Locked() {
		return nil
	}
	var content []byte
	byHTTPS := t.Trust.HTTPSScripts() && t.secure && t.origin.Scheme == "https" && f.Size() <= MaxConfig
	if byHTTPS {
		var err error
		if content, err = io.ReadAll(f.Reader()); err != nil {
			return err
		}
		byHTTPS = isText(content)
	}
	// A server that generates scripts may take a request for a signature as
	// one from an unknown node, so do not ask. Other text may be meant for the
	// initrd, and is better off with a signature if it has one.
	if byHTTPS && (t.request.Config || isScript(content)) {
		f.ScriptOnly = true
		return nil
	}
	if err := t.fetchSignature(ctx); err != nil {
		if f.ScriptOnly = byHTTPS && errs.Has[*trust.Error](err); f.ScriptOnly {
			return nil
		}
		return err
	}
	return t.signature.Verify(f, sums[len(sums)-1])
}

func isText(b []byte) bool {
	utf16 := bytes.HasPrefix(b, []byte("\xff\xfe")) || bytes.HasPrefix(b, []byte("\xfe\xff"))
	return utf16 || !bytes.Contains(b, []byte{0})
}

func isScript(b []byte) bool {
	b = bytes.ToLower(bytes.TrimLeft(b[:min(len(b), 256)], "\ufeff \t\r\n"))
	return bytes.HasPrefix(b, []byte("#!ipxe")) || bytes.HasPrefix(b, []byte("#!gpxe"))
}

// fetchSignature asks the file's own source, once in each attempt.
func (t *transfer) fetchSignature(ctx context.Context) error {
	if t.signature != nil {
		return nil
	}
	const suffix = ".minisig"
	u := *t.source
	u.Path, u.RawPath = u.Path+suffix, u.EscapedPath()+suffix
	inner := &transfer{Client: t.Client, origin: &u, limit: MaxConfig, stalls: t.stalls}
	if t.source == t.origin {
		inner.request.Header = t.request.Header
	}
	f, err := inner.attempt(ctx, &u)
	if err = errors.Join(err, inner.discard()); err != nil {
		if mayPass(err) {
			return fmt.Errorf("fetching its signature: %w", err)
		}
		return &trust.Error{Reason: fmt.Sprintf("this image boots only signed files, and there is no signature at %v", &Error{Redact(&u), err})}
	}
	signature, err := io.ReadAll(f.Reader())
	if err = errors.Join(err, f.Close()); err != nil {
		return err
	}
	t.signature, err = t.Trust.Signature(signature)
	return err
}

// provenance says, for the log, where f came from and what vouches for it.
func (t *transfer) provenance(f *payload.File) (s string) {
	if t.source != t.origin {
		s += ", from mirror " + t.source.Host
	}
	if t.digest != nil {
		s += ", SHA-256 matches"
	}
	if f.ScriptOnly {
		s += ", unsigned but by HTTPS"
	} else if t.signature != nil {
		s += ", signed by key " + t.signature.Key()
	}
	return s
}
