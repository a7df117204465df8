package fetch

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch/assembly"
	"github.com/ibboot/ibboot/internal/fetch/swarm"
	"github.com/ibboot/ibboot/internal/fetch/timing"
	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/provisioner"
	"github.com/ibboot/ibboot/internal/retry"
)

// checks are what a file must pass, and how that has gone.
type checks struct {
	digest    []byte // the SHA-256 that the URL asks for, if any
	signed    bool   // whether the file needs a signature
	signature *trust.Signature
	signedSum []byte // the file's hash, which that covers

	mixed    bool  // parts that were joined without proof have failed
	mismatch error // a check that the boot server's file failed, before it was asked again

	origins   []*assembly.Origin // of the finished file
	confirmed *assembly.Origin   // the boot server's word on a mirror's file
}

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

// verified reports whether a file of a size will be checked as a whole, so that
// its parts need no proof that they belong together. A small file may turn out
// to need no signature.
func (d *download) verified(size int64) bool {
	return !d.mixed && (d.digest != nil || d.signed && size > MaxConfig)
}

// finish returns the file that has been filled, if it passes every check.
func (d *download) finish(ctx context.Context) (*payload.File, error) {
	f, sums, err := d.file.Finish()
	if err != nil {
		return nil, err
	}
	origins := d.file.Origins()
	// A mirror's file keeps the boot server's URL, so that URLs relative to it are mirrored too.
	f.URL, d.confirmed = d.url, nil
	if first := origins[0]; d.server.gave(first) && first.URL != nil {
		f.URL = first.URL
	}
	if d.partial() {
		return f, nil
	}
	if err := d.check(ctx, f, sums, origins); err != nil {
		// The file's memory has gone, so nothing is left to resume.
		if !errs.Has[badFile](err) {
			err = errors.Join(err, d.file.Discard())
		}
		return nil, errors.Join(err, f.Close())
	}
	d.explainNoMirror(f.Size())
	return f, nil
}

func (d *download) check(ctx context.Context, f *payload.File, sums assembly.Hashes, origins []*assembly.Origin) error {
	first := origins[0]
	if err := d.checkFresh(f, origins); err != nil {
		return err
	}
	if d.digest != nil {
		if got := sums.SHA256.Sum(nil); !bytes.Equal(got, d.digest) {
			return badFile{&DigestError{Got: got, Want: d.digest}}
		}
	}
	if d.signed {
		if err := d.checkSignature(ctx, f, sums, origins); err != nil {
			return err
		}
	}
	if d.digest == nil && d.mirrorOf(first) != nil {
		return d.confirmMirror(ctx, f, first)
	}
	return nil
}

// namesScript reports whether the file is known for a script or a config before
// it arrives. A pinned file cannot be stale, so it is treated as any other.
func (d *download) namesScript() bool {
	return d.request.Config || d.digest == nil && strings.HasSuffix(strings.ToLower(d.url.Path), ".ipxe")
}

// isScript reports whether f, which has arrived, is a script or a config.
func (d *download) isScript(f *payload.File) bool {
	if f.Size() > MaxConfig {
		return false
	}
	kind := f.Kind()
	return d.namesScript() || kind == sniff.IPXEScript || kind == sniff.Text && d.request.BootFile
}

// checkFresh refuses a script that a mirror or a cache may have kept too long.
// An old script can install a node afresh that was meant to be left alone.
func (d *download) checkFresh(f *payload.File, origins []*assembly.Origin) error {
	mirrored := slices.ContainsFunc(origins, func(o *assembly.Origin) bool { return d.mirrorOf(o) != nil })
	switch {
	case d.digest != nil || !mirrored && !anyCached(origins) || !d.isScript(f):
		return nil
	case mirrored:
		return badFile{fmt.Errorf("%w, since it is a script", errNotForMirrors)}
	case d.server.bypassCache():
		return retry.AtOnce(errors.New("the script may be a cache's old copy"))
	}
	d.log.Warnf("%s: a cache gave its own copy although it was told not to; the copy may be out of date", Redact(d.url))
	return nil
}

func anyCached(origins []*assembly.Origin) bool {
	return slices.ContainsFunc(origins, func(o *assembly.Origin) bool { return o.Cached })
}

func (d *download) checkSignature(ctx context.Context, f *payload.File, sums assembly.Hashes, origins []*assembly.Origin) error {
	kind := sniff.Unknown
	secure := d.url.Scheme == "https" && !slices.ContainsFunc(origins, func(o *assembly.Origin) bool { return !o.HTTPS })
	if d.client.Trust.HTTPSScripts() && secure && f.Size() <= MaxConfig {
		kind = f.Kind()
	}
	textByHTTPS := kind.IsText()
	// A server that generates scripts may take a request for a signature as
	// one from an unknown node, so do not ask. Other text may be meant for the
	// initrd, which it can join only if it has a signature.
	if textByHTTPS && (d.request.Config || kind == sniff.IPXEScript) {
		f.ScriptOnly = true
		return nil
	}
	if err := d.fetchSignature(ctx, origins[0]); err != nil {
		if f.ScriptOnly = textByHTTPS && errs.Has[*trust.Error](err); f.ScriptOnly {
			return nil
		}
		return err
	}
	d.signedSum = sums.Signature.Sum(nil)
	if err := d.signature.Verify(f, d.signedSum); err != nil {
		return badFile{err}
	}
	return nil
}

// fetchSignature asks the server that began the file, once.
func (d *download) fetchSignature(ctx context.Context, first *assembly.Origin) error {
	if d.signature != nil {
		return nil
	}
	from, request := d.server, Request{Config: true, Header: d.request.Header, Timeout: d.request.Timeout}
	if m := d.mirrorOf(first); m != nil {
		from, request = m, Request{Config: true, Timeout: timing.MirrorSilence}
	}
	if provisioner.SuffixMayEnrol(from.url, first.Version.ETag != "", first.Version.Modified != "") {
		return &trust.Error{Unsigned: true, Reason: "this image boots only signed files, and this one's signature was not asked for: " +
			"the server takes the end of the path for a node's address, and might enrol a new node"}
	}
	const suffix = ".minisig"
	u := *from.url
	u.Path, u.RawPath = u.Path+suffix, u.EscapedPath()+suffix
	download := d.client.newDownload(&u, request)
	download.oneTry, download.server.stalls = true, from.stalls
	signature, err := download.read(ctx)
	switch {
	case err == nil:
		d.signature, err = d.client.Trust.Signature(signature)
		return err
	case !retryable(err):
		return &trust.Error{Unsigned: true, Reason: fmt.Sprintf("this image boots only signed files, and there is no signature at %v", err)}
	case from.role == mirror: // its timeout is not the script's
		return fmt.Errorf("fetching its signature: %s", errors.Unwrap(err).Error())
	}
	return &SignatureError{errors.Unwrap(err)}
}

// distrust changes how the boot server is asked for a file that has failed a
// check, and returns why. It returns nil if nothing is left to change.
func (d *download) distrust(origins []*assembly.Origin, failure error) error {
	cached := anyCached(origins) && d.server.bypassCache()
	mixed := slices.ContainsFunc(origins[1:], func(part *assembly.Origin) bool { return !origins[0].Version.Proves(part.Version) })
	if !cached && !mixed {
		return nil
	}
	if d.mixed, d.mismatch = d.mixed || mixed, failure; cached {
		return fmt.Errorf("%w, but it may be a cache's old copy", failure)
	}
	return fmt.Errorf("%w, but its parts may be of two versions", failure)
}

// fromSwarm reports whether other nodes gave some of the finished file.
func (d *download) fromSwarm() bool {
	return slices.ContainsFunc(d.origins, func(o *assembly.Origin) bool { return o.Source == swarm.Name })
}

// provenance says, for the log, where f came from and what has verified it.
func (d *download) provenance(f *payload.File) (s string) {
	if d.fromSwarm() {
		s += ", with the swarm"
	}
	if m := d.mirrorOf(d.origins[len(d.origins)-1]); m != nil {
		s += ", from mirror " + m.url.Host
	}
	if d.digest != nil {
		s += ", SHA-256 matches"
	}
	if f.ScriptOnly {
		s += ", unsigned but by HTTPS"
	} else if d.signature != nil {
		s += ", signed by key " + d.signature.Key()
	}
	return s
}
