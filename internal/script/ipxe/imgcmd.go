package ipxe

import (
	"crypto"
	_ "crypto/md5" // the digests register themselves
	_ "crypto/sha1"
	_ "crypto/sha512"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// prepare gets the image that a call names, and applies the call's options and
// arguments to it. Giving no arguments keeps the earlier ones.
func (m *machine) prepare(c call, get func(word, call) (*image, error)) (img *image, err error) {
	if len(c.args) > 0 {
		img, err = get(c.args[0], c)
	} else if img = m.selected; img == nil || img.running {
		err = errors.New("no kernel has been selected")
	}
	if err != nil {
		return nil, err
	}
	if c.has("name") {
		img.name = c.options["name"]
	}
	if len(c.args) > 1 {
		img.args = env.Join(c.args[1:])
	}
	img.autofree = img.autofree || c.has("autofree")
	return img, nil
}

func (m *machine) imgfetch(c call) error {
	_, err := m.prepare(c, m.download)
	return err
}

func (m *machine) imgargs(c call) error {
	img, err := m.prepare(c, m.acquire)
	if err == nil && len(c.args) == 1 {
		img.args = word{}
	}
	return err
}

func (m *machine) imgselect(c call) error {
	img, err := m.prepare(c, m.acquire)
	if err != nil {
		return err
	}
	if err := m.Host.CanBoot(img.file); err != nil {
		return err
	}
	m.selected, img.noInitrd = img, true
	return nil
}

var kernelName = regexp.MustCompile(`(?i)^[^?#]*((^|/)(vmlinu|kernel|linux|bzimage)[^/?#]*|\.efi)($|[?#])`)

func (m *machine) imgexec(c call) error {
	img, err := m.prepare(c, m.acquire)
	// With arguments, initrds or such a name, the file is a kernel, and a missing one is a fault.
	if errors.Is(err, fetch.ErrNotFound) && len(c.args) == 1 && !kernelName.MatchString(c.args[0].Text) && !slices.ContainsFunc(m.images, mayBeInitrd) {
		return env.NoBootFile(err)
	} else if err != nil {
		return err
	}
	s := m.script
	// A chain that ends a script need not nest, so one may chain to itself for
	// ever. The check comes first so that a failure has this line's number.
	if img.file.Kind() == sniff.IPXEScript && (c.has("replace") || s.atEnd()) {
		if err := m.mayRun(img); err != nil {
			return err
		}
		s.replacement, s.exited = img, true
		return nil
	}
	if err = m.execute(img); err != nil && c.has("replace") {
		s.exited = true
	}
	return err
}

func mayBeInitrd(img *image) bool { return !img.noInitrd }

// eachImage runs do on the images that a call names, or else on all.
func (m *machine) eachImage(c call, do func(*image) error) error {
	for _, img := range slices.Clone(m.images) {
		if len(c.args) == 0 && !img.running {
			if err := do(img); err != nil {
				return err
			}
		}
	}
	for _, name := range c.args {
		img, err := m.findImage(name)
		if img == nil {
			err = fmt.Errorf("there is no image %s", text.Brief(name.Text))
		} else if err == nil {
			err = do(img)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *machine) imgfree(c call) error {
	return m.eachImage(c, func(img *image) error {
		m.Pacer.Fruitless()
		return m.free(img)
	})
}

func (m *machine) imgstat(c call) error {
	return m.eachImage(c, func(img *image) error {
		line := fmt.Sprintf("%s: %d bytes, %v", text.HideURL(img.name), img.file.Size(), img.file.Kind())
		if img == m.selected {
			line += ", selected"
		}
		if img.trusted {
			line += ", verified"
		}
		m.printf("%s", line) // without its arguments, which may hold tokens
		return nil
	})
}

// consume frees an image that a command has used, unless the call has --keep.
func (m *machine) consume(c call, img *image, err error) error {
	if !c.has("keep") {
		if freeErr := m.free(img); freeErr != nil {
			return errors.Join(err, freeErr)
		}
	}
	return err
}

func (m *machine) imgextract(c call) error {
	packed, err := m.acquire(c.args[0], c)
	if err != nil {
		return err
	}
	img := &image{
		name: strings.TrimSuffix(packed.name, path.Ext(packed.name)),
		url:  packed.url, trusted: packed.trusted, origin: packed.origin, source: m.source(c, "unpacked", packed.source),
	}
	if c.has("name") {
		img.name = c.options["name"]
	}
	if err = m.freeCopy(img.source); err == nil {
		img.file, err = payload.Unpack(m.ctx, packed.file)
	}
	if errors.Is(err, payload.ErrScriptOnly) {
		err = env.Abort(err) // as for any missing signature
	}
	if err == nil {
		img.file.URL = packed.url
		err = m.register(img)
	}
	return m.consume(c, packed, err)
}

func (m *machine) imgset(c call) error {
	r, err := m.destination(c.args[0])
	if err != nil {
		return err
	}
	img, err := m.acquireContent(c.args[1], c)
	if err != nil {
		return err
	}
	content, err := io.ReadAll(io.LimitReader(img.file.Reader(), env.MaxLine+1))
	if len(content) > env.MaxLine {
		err = fmt.Errorf("%s is longer than a setting's limit of %d KiB", text.Brief(img.name), env.MaxLine>>10)
	}
	if err == nil {
		err = m.storeBytes(r, content, stringType, img.origin)
	}
	return m.consume(c, img, err)
}

func (m *machine) imgtrust(c call) error {
	need := !c.has("allow")
	switch {
	case !need && m.Locked:
		return errors.New("an image with signing keys always needs signatures")
	case !m.trustFixed:
		m.needTrust, m.trustFixed = need, c.has("permanent")
	case need != m.needTrust:
		return errors.New("an earlier imgtrust was --permanent")
	}
	return nil
}

func (m *machine) imgverify(c call) error {
	img, err := m.acquire(c.args[0], c)
	if err != nil {
		return err
	}
	signature, err := m.acquire(c.args[1], c)
	if err != nil {
		return err
	}
	err = m.Host.Verify(m.ctx, img.file, signature.file, c.options["signer"])
	if img.trusted = err == nil; err != nil {
		err = fmt.Errorf("%s: %w", text.Brief(img.name), err)
	}
	return m.consume(c, signature, err)
}

var digests = map[string]crypto.Hash{
	"md5sum": crypto.MD5, "sha1sum": crypto.SHA1, "sha224sum": crypto.SHA224,
	"sha256sum": crypto.SHA256, "sha384sum": crypto.SHA384, "sha512sum": crypto.SHA512,
}

func (m *machine) digest(c call) error {
	for _, name := range c.args {
		img, err := m.acquireContent(name, c)
		if err != nil {
			return err
		}
		hash := digests[c.name].New()
		if _, err := io.Copy(hash, img.file.Reader()); err != nil {
			return err
		}
		if !c.has("set") {
			m.printf("%x  %s", hash.Sum(nil), text.HideURL(img.name))
			continue
		}
		r, err := m.settings.parse(c.options["set"], true)
		if err == nil {
			err = m.storeBytes(r, hash.Sum(nil), hexrawType, m.Unsigned())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
