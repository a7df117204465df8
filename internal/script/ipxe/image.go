package ipxe

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/script/env"
)

// An image is a file that a script has fetched.
type image struct {
	file *payload.File
	url  *url.URL // after redirects
	name string
	args word
	// source is the same for two images only if one command downloaded both
	// from the same URL.
	source string
	// origin is how far the content is trusted, as a setting or a script.
	origin env.Origin
	// noInitrd marks an image that was selected or run, or the answer to a HEAD.
	noInitrd bool
	// running hides a script from itself and from the initrd.
	running           bool
	trusted, autofree bool
	// borrowed means that the file is the caller's to close.
	borrowed bool
}

// fingerprint shortens text that is kept only to be compared.
func fingerprint(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return string(sum[:])
}

// register adds an image to the end of the list. It drops an earlier copy from
// the same command, which a retry loop would pile up to no effect: the later
// initrd overwrites the earlier one's files.
func (m *machine) register(img *image) error {
	err := m.freeCopy(img.source)
	m.images = append(m.images, img)
	if len(m.images) > env.MaxFiles {
		return env.Abortf("there are more images than the limit of %d; use imgfree", env.MaxFiles)
	}
	return err
}

func (m *machine) freeCopy(source string) error {
	return m.freeIf(func(img *image) bool { return source != "" && img.source == source && !img.running })
}

func (m *machine) free(img *image) error {
	return m.freeIf(func(other *image) bool { return other == img })
}

func (m *machine) freeIf(unwanted func(*image) bool) (err error) {
	m.images = slices.DeleteFunc(m.images, func(img *image) bool {
		if !unwanted(img) {
			return false
		}
		if m.selected == img {
			m.selected = nil
		}
		if !img.borrowed {
			err = errors.Join(err, img.file.Close())
		}
		return true
	})
	return err
}

// findImage returns the first image with a name, or nil.
func (m *machine) findImage(name word) (*image, error) {
	for _, img := range m.images {
		if img.name == name.Text && !img.running {
			return img, m.RequireOwn("name an image", name)
		}
	}
	return nil, nil
}

// acquire returns the image with a name, or else downloads the name as a URL.
func (m *machine) acquire(name word, c call) (*image, error) {
	if img, err := m.findImage(name); img != nil {
		return img, err
	}
	return m.download(name, c)
}

func (m *machine) download(location word, c call) (*image, error) {
	r := env.Request{Request: fetch.Request{Timeout: c.timeout}}
	if r.Initrd = slices.Contains([]string{"imgfetch", "initrd", "module", "imgextract"}, c.name); r.Initrd {
		r.Kernel = m.likelyKernel()
	}
	if i := strings.Index(location.Text, "##params"); i >= 0 && location.Origins[i] != env.Label {
		if err := m.claimParams(location.From(i), &r); err != nil {
			return nil, err
		}
		location = location.Slice(0, i)
	}
	if isData(location) {
		return m.inline(location, c)
	}
	var err error
	if r.URL, err = resolve(m.base(), location); err != nil {
		return nil, err
	}
	return m.fetch(r, c)
}

// likelyKernel returns the selected image, or else the latest kernel, as in xCAT's and
// Confluent's scripts. One that imgtrust has yet to accept is not shown to the host.
func (m *machine) likelyKernel() *payload.File {
	kernel := m.selected
	for i := len(m.images) - 1; kernel == nil && i >= 0; i-- {
		if m.images[i].file.Kind() == sniff.Kernel {
			kernel = m.images[i]
		}
	}
	if kernel == nil || m.needTrust && !kernel.trusted {
		return nil
	}
	return kernel.file
}

// acquireContent is acquire for a command that needs the image's content.
func (m *machine) acquireContent(name word, c call) (*image, error) {
	img, err := m.acquire(name, c)
	if err == nil && img.file.Skipped {
		return nil, env.Abort(payload.ErrSkipped)
	}
	return img, err
}

func (m *machine) fetchBootFile(name string) (*image, error) {
	u, err := m.bootURL(name)
	if err != nil {
		return nil, err
	}
	return m.fetch(env.Request{URL: u}, call{})
}

func (m *machine) fetch(r env.Request, c call) (*image, error) {
	img := &image{url: r.URL, name: baseName(r.URL), origin: m.Unsigned(), source: m.source(c, r.URL.String(), r.Form)}
	img.noInitrd = r.Method == http.MethodHead && strings.HasPrefix(r.URL.Scheme, "http")
	err := m.request(fingerprint(r.URL.String(), r.Method, r.Form), func() (err error) {
		img.file, err = m.Host.Fetch(m.ctx, r)
		if held := len(m.images); errs.Has[*payload.TooLargeError](err) {
			// There may be room once the copy that this one replaces is gone.
			if err = errors.Join(err, m.freeCopy(img.source)); len(m.images) < held {
				img.file, err = m.Host.Fetch(m.ctx, r)
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if img.file.URL != nil {
		img.url = img.file.URL
	}
	return img, m.register(img)
}

// source returns a fingerprint of a command, its line in the script and its input.
func (m *machine) source(c call, input ...any) string {
	if m.script == nil {
		return ""
	}
	return fingerprint(m.script.where(), c.options, env.Join(c.args).Text, input)
}

// A parameter is a form field or a header.
type parameter struct {
	fetch.Param
	header bool
}

func (m *machine) newParams(c call) error {
	method := strings.ToUpper(c.options["method"])
	if !slices.Contains([]string{"", "GET", "HEAD", "POST", "PUT"}, method) {
		return unsupported("the method must be GET, HEAD, POST or PUT")
	}
	return m.params.create(c, method)
}

func (m *machine) param(c call) error {
	params, err := m.params.find(c.options["params"], "params")
	if err != nil {
		return err
	}
	p := parameter{fetch.Param{Name: c.args[0].Text, Value: env.Join(c.args[1:]).Text}, c.has("header")}
	if p.header && strings.ContainsAny(p.Name+p.Value, "\r\n") {
		return errors.New("a header may not hold a line break")
	}
	return params.add(p, len(p.Name)+len(p.Value))
}

// claimParams uses up the list that "##params" or "##params=NAME" names. As in
// iPXE, a missing list means a plain request.
func (m *machine) claimParams(suffix word, r *env.Request) error {
	if err := m.RequireOwn("choose a parameter list", suffix); err != nil {
		return err
	}
	_, name, _ := strings.Cut(suffix.Text, "=")
	params := m.params[name]
	if params == nil {
		return nil
	}
	delete(m.params, name)
	for _, p := range params.entries {
		if p.header {
			r.Header = append(r.Header, p.Param)
		} else {
			r.Form = append(r.Form, p.Param)
		}
	}
	if r.Method = params.heading; len(r.Form) > 0 && (r.Method == http.MethodGet || r.Method == http.MethodHead) {
		return unsupported("a " + r.Method + " cannot carry form fields")
	}
	return nil
}
