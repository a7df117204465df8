package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anacrolix/torrent/bencode"

	"github.com/ibboot/ibboot/internal/fetch/swarm"
)

func TestANodeWithoutAPinNeedsAProof(t *testing.T) {
	t.Parallel()
	dir, plain := publicDir(t), noise(t, swarm.MinSize, 1)
	image := packed(t, plain)
	write(t, dir+"/image", image)
	write(t, dir+"/plain", plain)
	h := newHead(t, dir)
	h.awaitLog("image: offering 4.0 MiB\n", "plain: offering 4.0 MiB, but only to nodes that check it")

	const header, trailer = 10, 8
	size, sum := int64(len(image)), sha256.Sum256(slices.Concat(image[:header], image[len(image)-trailer:]))
	got, first, err := h.runNode(image, 0, false)
	if must(t, err); !bytes.Equal(got, image) || !bytes.Equal(first.ProofSum, sum[:]) ||
		!slices.Equal(first.Proof, []swarm.Range{{End: header}, {Start: size - trailer, End: size}}) {
		t.Errorf("the file is wrong, or its first report: %+v", first)
	}
	got, first, err = h.runNode(plain, 0, false)
	if !errors.Is(err, swarm.ErrNoProof) || !reflect.DeepEqual(first, swarm.Report{NoProof: true}) || !bytes.Equal(got, make([]byte, len(plain))) {
		t.Errorf("a file with no proof gave %+v and %v", first, err)
	}
	for _, content := range [][]byte{image, plain} {
		got, first, err = h.runNode(content, 0, true)
		if must(t, err); !bytes.Equal(got, content) || first.Proof != nil || first.ProofSum != nil {
			t.Errorf("with a pin, the file is wrong, or its first report: %+v", first)
		}
	}
}

func TestAProofThatHasYetToComeHoldsUpOnlyNodesThatNeedIt(t *testing.T) {
	t.Parallel()
	dir, image := publicDir(t), packed(t, noise(t, swarm.MinSize, 1))
	write(t, dir+"/image", image)
	h := newHead(t, dir)
	h.awaitLog("image: offering")
	m, err := h.match(len(image), "0")
	must(t, err)
	for version, why := range []string{"of an older release", "still being worked out"} {
		m.Version, m.Proof = version, nil
		early := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { send(w, "text/plain", bencode.MustMarshal(m)) }))
		t.Cleanup(early.Close)
		h.address = early.Listener.Addr().String()
		if _, first, err := h.runNode(image, 0, false); err == nil || !strings.Contains(err.Error(), why) || !reflect.DeepEqual(first, swarm.Report{}) {
			t.Errorf("got %+v and %v, want only an error that says %q", first, err, why)
		}
		if _, first, err := h.runNode(image, len(image), true); err != nil || first.PieceSize == 0 {
			t.Errorf("with a pin, got %+v and %v", first, err)
		}
	}
}

func TestANodeWithNeitherPeersNorAServerGivesUp(t *testing.T) {
	t.Parallel()
	dir, content := publicDir(t), noise(t, swarm.MinSize, 1)
	write(t, dir+"/image", content)
	h := newHead(t, dir)
	h.awaitLog("image: offering")
	m, err := h.match(len(content), "0")
	must(t, err)
	failing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != matchPath {
			panic(http.ErrAbortHandler)
		}
		send(w, "text/plain", bencode.MustMarshal(m))
	}))
	defer failing.Close()
	h.address = failing.Listener.Addr().String()
	if _, err := h.download(content, 0); err == nil || !strings.Contains(err.Error(), "the server "+h.address) {
		t.Errorf("got %v", err)
	}
}

func TestStatusAsJSON(t *testing.T) {
	t.Parallel()
	dir, plain := publicDir(t), noise(t, swarm.MinSize, 1)
	image := packed(t, plain)
	write(t, dir+"/image", image)
	write(t, dir+"/plain \"\n", plain)
	write(t, dir+"/secret", plain)
	must(t, os.Chmod(dir+"/secret", 0o600))
	h := newHead(t, dir)
	h.awaitLog("image: offering", "but only to")
	const idle = `{"downloading": 0, "seeding": 0, "finished": 0, "bytes_left": 0, "bytes_sent_by_server": 0, "bytes_sent_by_peers": 0}`
	var got, want any
	must(t, errors.Join(json.Unmarshal([]byte(h.status("-json")), &got), json.Unmarshal(fmt.Appendf(nil, `{
		"version": 1, "warnings": [], "private": 1, "files": [
			{"path": "%[1]s/image", "size": %[2]d, "date": "2024-05-06T07:08:09Z", "offered_to": "all", "swarm": %[3]s},
			{"path": "%[1]s/plain \"\n", "size": 4194304, "date": "2024-05-06T07:08:09Z", "offered_to": "verified", "reason": %[4]q, "swarm": %[3]s}
		]}`, dir, len(image), idle, noProofReason), &want)))
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the status is\n%v, want\n%v", got, want)
	}
}

func TestFilesPastTheQuickScanAreOfferedAndWithdrawn(t *testing.T) {
	t.Parallel()
	dir := publicDir(t)
	write(t, dir+"/top", noise(t, swarm.MinSize, 1))
	write(t, dir+"/chroot/usr/boot/deep", noise(t, swarm.MinSize+1, 1))
	for i := range 2 * quickEntries {
		must(t, os.WriteFile(fmt.Sprint(dir, "/chroot/", i), nil, 0o644))
	}
	var found []string
	quick := scan{folders: []string{dir}, budget: quickEntries, found: func(l location) { found = append(found, l.name) }}
	if quick.run(t.Context()) || !slices.Equal(found, []string{"top"}) {
		t.Fatalf("a quick scan went on to the end, or found %q", found)
	}

	h := newHead(t, dir)
	h.awaitLog("top: offering", "deep: offering")
	write(t, dir+"/chroot/usr/boot/later", noise(t, swarm.MinSize+2, 1))
	until(t, func() string {
		_, err := h.match(swarm.MinSize + 2)
		return fmt.Sprint(err)
	}, "<nil>")
	must(t, os.Chmod(dir+"/chroot/usr", 0o700))
	h.refuses(swarm.MinSize+1, "no file")
}

func TestWhichFileIsHashedFirst(t *testing.T) {
	t.Parallel()
	c := newCatalog(nil, log.New(io.Discard, "", 0))
	c.started = time.Now().Add(-time.Hour)
	add := func(name string, date, changed time.Duration) *file {
		f := &file{location: location{"/", name}, stamp: stamp{inode: inode{number: uint64(len(c.files))}}}
		f.date.Sec, f.changed.Sec = c.started.Add(date).Unix(), c.started.Add(changed).Unix()
		c.files[f.inode] = f
		return f
	}
	old := add("old", -2*time.Hour, -time.Minute)
	newer := add("newer", -time.Hour, -time.Hour)
	step := c.hashing()
	expect := func(want *file) {
		t.Helper()
		for _, f := range c.files {
			r := pacedReader{ReaderAt: strings.NewReader("x"), ctx: t.Context(), step: step, file: f.stamp}
			if _, err := r.ReadAt(make([]byte, 1), 0); errors.Is(err, errOvertaken) == (f == want) {
				t.Errorf("while %s comes first, reading %s gives %v", want.name, f.name, err)
			}
		}
	}
	expect(newer)
	expect(add("dated ahead", 1000*time.Hour, -time.Hour))
	copied := add("copied in with an old date", -1000*time.Hour, time.Minute)
	expect(copied)
	add("being written", time.Hour, 2*time.Hour).found = time.Now().Add(time.Hour)
	expect(copied)
	old.asked, newer.asked = time.Now(), time.Now().Add(time.Second)
	expect(old)
	old.offer = new(offer)
	expect(newer)
}
