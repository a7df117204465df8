package ibboot_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/lab/fixture"
)

// A liveSite serves a live system, and notes what it is asked for.
type liveSite struct {
	url string

	mu     sync.Mutex
	files  map[string]string
	asked  []string
	before func(path string) // is called with mu held
}

var rootImage = "hsqs\x00" + fixture.Noise(5000)

func newLiveSite(t *testing.T, args string) *liveSite {
	s := &liveSite{files: map[string]string{"/k": string(sample.Native()), "/i": soundInitrd(t, fixture.Files{}), "/root.img": rootImage}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		path := r.URL.Path + r.URL.Query().Get("stage")
		if s.asked = append(s.asked, path); s.before != nil {
			s.before(path)
		}
		switch content, found := s.files[path]; {
		case path == "/huge.img":
			w.Header().Set("Content-Length", fmt.Sprint(int64(1)<<50))
		case found:
			http.ServeContent(w, r, "", time.Unix(1e9, 0), strings.NewReader(content))
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	s.files["/s"] = "#!ipxe\nkernel k " + strings.ReplaceAll(args, "URL", s.url) + "\ninitrd i\nboot || chain k caught"
	return s
}

// plan returns the digest of the root image that is passed on, if any.
func (s *liveSite) plan(t *testing.T, cfg ibboot.Config) (r *ibboot.Result, digest string, err error) {
	if r, err = ibboot.Plan(t.Context(), cfg, ibboot.Question{BootFile: s.url + "/s"}); err == nil && len(r.Initrds) > 1 {
		digest = r.Initrds[1].SHA256
	}
	return r, digest, err
}

func TestWhenTheRootImageIsFetched(t *testing.T) {
	for _, c := range []struct {
		option        string
		mirror, added bool
	}{{"", false, false}, {"auto", true, true}, {"on", false, true}, {"off", true, false}} {
		s := newLiveSite(t, "root=live:URL/root.img")
		cfg := ibboot.Config{RootImage: c.option}
		if mirror, err := url.Parse(newLiveSite(t, "").url); err == nil && c.mirror {
			cfg.Mirrors = []*url.URL{mirror}
		}
		r, digest, err := s.plan(t, cfg)
		if err != nil || (digest == fixture.Hash(rootImage)) != c.added || r.Cmdline != "root=live:"+s.url+"/root.img" {
			t.Errorf("%+v gives %+v, %v", c, r, err)
		}
	}
}

func TestAnEntryBootsAsWrittenWithoutItsRootImage(t *testing.T) {
	for name, want := range map[string]string{"gone.img": "no-root-image", "huge.img": "too-large", "page.img": "no-root-image"} {
		s := newLiveSite(t, "root=live:URL/"+name)
		s.files["/page.img"] = "<html><title>Sign in</title></html>"
		r, _, err := s.plan(t, ibboot.Config{RootImage: "on"})
		if err != nil || len(r.Initrds) != 1 || len(r.Warnings) == 0 || r.Warnings[0].Code != want || !strings.Contains(r.Warnings[0].Cause, "the initrd will download the root image itself, since ") {
			t.Errorf("%s gives %+v, %v", name, r, err)
		}
	}
}

func TestARootImageThatFailsItsPinStopsTheBoot(t *testing.T) {
	for pinned, want := range map[string]string{rootImage: "", "another": "bad-signature"} {
		_, digest, err := newLiveSite(t, "root=live:URL/root.img#sha256="+fixture.Hash(pinned)).plan(t, ibboot.Config{RootImage: "on"})
		if fault, ok := errors.AsType[*ibboot.Fault](err); ok != (want != "") || ok && fault.Code != want || !ok && digest != fixture.Hash(rootImage) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheRootImageIsPartOfTheSnapshot(t *testing.T) {
	s := newLiveSite(t, "root=live:URL/root.img")
	if _, _, err := s.plan(t, ibboot.Config{RootImage: "on"}); err != nil || strings.Join(s.asked, " ") != "/s /k /i /root.img /s /k /i /root.img" {
		t.Errorf("the server was asked for %s: %v", s.asked, err)
	}
	newKernel, newImage := string(sample.Native())+"new", rootImage+"new"
	s.before = func(path string) {
		if path == "/root.img" {
			s.files["/k"], s.files["/root.img"] = newKernel, newImage
		}
	}
	if r, digest, err := s.plan(t, ibboot.Config{RootImage: "on"}); err != nil || digest != fixture.Hash(newImage) || r.Kernel.SHA256 != fixture.Hash(newKernel) {
		t.Errorf("the old kernel goes with the new image: %+v, %v", r, err)
	}
}

func TestOnlyWarewulfsImageIsFetched(t *testing.T) {
	const node = "/provision/00:02:c9:aa:00:11"
	for _, stage := range []string{"image", "container"} {
		s := newLiveSite(t, "root=wwinit wwinit.uri=URL"+node)
		s.files[node+stage] = rootImage
		_, digest, err := s.plan(t, ibboot.Config{RootImage: "on"})
		if err != nil || digest != fixture.Hash(rootImage) || slices.Contains(s.asked, node+"system") || s.asked[len(s.asked)-1] != node+stage {
			t.Errorf("the server was asked for %s: %v", s.asked, err)
		}
	}
}

func TestTheRootImagesServerCannotStopABoot(t *testing.T) {
	t.Parallel()
	var asked atomic.Int32
	once := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if asked.Add(1) > 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		http.ServeContent(w, r, "", time.Unix(1e9, 0), strings.NewReader(rootImage))
	}))
	defer once.Close()
	if r, digest, err := newLiveSite(t, "root=live:"+once.URL+"/r").plan(t, ibboot.Config{RootImage: "on"}); err != nil || digest != fixture.Hash(rootImage) {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestASquashedInitrdIsGivenNoRootImage(t *testing.T) {
	s := newLiveSite(t, "root=live:URL/root.img")
	s.files["/i"] = fixture.Archive(t, fixture.Files{"squash-root.img": "hsqs"})
	if r, digest, err := s.plan(t, ibboot.Config{RootImage: "on"}); err != nil || digest != "" || !strings.Contains(fmt.Sprint(r.Warnings), "the initrd is squashed") {
		t.Errorf("got %+v, %v", r, err)
	}
}
