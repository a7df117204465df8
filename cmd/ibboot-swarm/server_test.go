package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/anacrolix/torrent/metainfo"

	"github.com/ibboot/ibboot/internal/fetch/swarm"
	"github.com/ibboot/ibboot/internal/payload"
)

var date = time.Date(2024, 5, 6, 7, 8, 9, 0, time.UTC)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func noise(t testing.TB, size int, seed byte) []byte {
	b := make([]byte, size)
	_, err := rand.NewChaCha8([32]byte{seed}).Read(b)
	must(t, err)
	return b
}

// packed returns content as one gzip member, which has a proof.
func packed(t testing.TB, content []byte) []byte {
	var out bytes.Buffer
	z, err := gzip.NewWriterLevel(&out, gzip.NoCompression)
	must(t, err)
	_, err = z.Write(content)
	must(t, errors.Join(err, z.Close()))
	return out.Bytes()
}

func TestMain(m *testing.M) {
	syscall.Umask(0o022) // only what everyone may read is offered
	m.Run()
}

func publicDir(t testing.TB) string {
	dir := t.TempDir()
	must(t, os.Chmod(filepath.Dir(dir), 0o755))
	return dir
}

func write(t testing.TB, path string, content []byte) {
	must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644), os.Chtimes(path, date, date)))
}

// A logBook is a log that a test can read while it is written.
type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBook) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(b)
}

func (l *logBook) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// until waits for something that should take seconds, and returns a text that has all of parts.
func until(t testing.TB, text func() string, parts ...string) string {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		now := text()
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(now, part) }) {
			return now
		}
		if time.Now().After(deadline) {
			t.Fatalf("one of %q is missing from:\n%s", parts, now)
		}
	}
}

// A head is a server on the loopback interface.
type head struct {
	testing.TB
	serverClient
	log *logBook
}

func newHead(t testing.TB, folders ...string) head {
	l, err := listen(t.Context(), "127.0.0.1:0", tuneSocket)
	must(t, err)
	ended, book := make(chan error), new(logBook)
	go func() { ended <- serve(t.Context(), l, folders, log.New(book, "", 0)) }()
	t.Cleanup(func() { must(t, <-ended) })
	return head{t, serverClient{l.Addr().String(), &http.Transport{DisableKeepAlives: true}}, book}
}

// await waits until the status says each of the texts, and returns it.
func (h head) await(texts ...string) string {
	h.Helper()
	return until(h, func() string { return h.status() }, texts...)
}

func (h head) status(options ...string) string {
	var status strings.Builder
	must(h, run(h.Context(), slices.Concat([]string{"status"}, options, []string{h.address}), &status, nil))
	return status.String()
}

// awaitLog waits until the log says each of the texts, and returns it.
func (h head) awaitLog(texts ...string) string {
	h.Helper()
	return until(h, h.log.String, texts...)
}

const offered = "MiB\n    0 downloading"

func (h head) match(size int, offsets ...string) (m match, err error) {
	err = h.ask(h.Context(), matchPath, url.Values{"size": {strconv.Itoa(size)}, "date": {fmt.Sprint(date.Unix())}, "at": offsets}, &m)
	return m, err
}

func (h head) refuses(size int, why string, offsets ...string) {
	h.Helper()
	if _, err := h.match(size, offsets...); err == nil || !strings.Contains(err.Error(), why) {
		h.Errorf("got the error %v, want one that says %q", err, why)
	}
}

// download runs a node with a pin, which holds the first bytes of the boot server's file.
func (h head) download(content []byte, held int) ([]byte, error) {
	got, _, err := h.runNode(content, held, true)
	return got, err
}

// runNode returns the node's first report too.
func (h head) runNode(content []byte, held int, verified bool) (_ []byte, first swarm.Report, _ error) {
	draft, err := payload.NewDraft("the file")
	must(h, err)
	h.Cleanup(func() { must(h, draft.Close()) })
	memory, err := draft.Map(int64(len(content)))
	must(h, err)
	copy(memory, content[:held])
	writer, reader, err := draft.Lend()
	must(h, err)
	sum := sha256.Sum256(content[:swarm.SampleSize])
	job, err := json.Marshal(swarm.Job{
		Server: netip.MustParseAddrPort(h.address), Interface: "lo", Size: int64(len(content)), Date: date.Unix(),
		Offsets: []int64{0}, Sum: sum[:], Held: []swarm.Range{{End: int64(held)}}, Verified: verified,
	})
	must(h, err)
	input, release := io.Pipe()
	var reports logBook
	err = runNode(h.Context(), io.MultiReader(bytes.NewReader(job), input), io.MultiWriter(&reports, closeWhenDone{release}), writer, reader)
	if reports.String() != "" {
		must(h, json.NewDecoder(strings.NewReader(reports.String())).Decode(&first))
	}
	return memory, first, errors.Join(err, reader.Close(), release.Close())
}

// closeWhenDone plays ibboot, with a kernel that loads at once.
type closeWhenDone struct{ io.Closer }

func (c closeWhenDone) Write(report []byte) (int, error) {
	if bytes.Contains(report, []byte("Done")) {
		return len(report), c.Close()
	}
	return len(report), nil
}

func TestANodeGetsTheFileAndKeepsWhatItHad(t *testing.T) {
	t.Parallel()
	dir, content := publicDir(t), noise(t, swarm.MinSize+12345, 1)
	write(t, dir+"/sub/image", content)
	h := newHead(t, dir)
	h.await(offered)
	got, err := h.download(content, len(content)/2)
	if must(t, err); !bytes.Equal(got, content) {
		t.Error("the file is wrong")
	}
	h.await("copies sent: 0.5 by this server")

	for _, changed := range []int{0, 2 * minPiece} { // in a sample, and in what the node holds
		twin := slices.Clone(content)
		twin[changed]++
		if got, err := h.download(twin, 3*minPiece); !errors.Is(err, swarm.ErrOtherFile) || !bytes.Equal(got[:3*minPiece], twin[:3*minPiece]) {
			t.Errorf("a change at %d gave %v", changed, err)
		}
	}
}

func TestAFileIsNotOfferedWhileItIsWritten(t *testing.T) {
	t.Parallel()
	dir := publicDir(t)
	write(t, dir+"/image", noise(t, swarm.MinSize, 1))
	writer, err := os.OpenFile(dir+"/image", os.O_WRONLY, 0)
	must(t, err)
	write(t, dir+"/later", noise(t, swarm.MinSize+1, 1))
	h := newHead(t, dir)
	h.await("later, 4.0 " + offered)
	h.refuses(swarm.MinSize, "is being written")
	must(t, writer.Close())
	h.await("image, 4.0 " + offered)
}

func TestARewrittenFileIsNeverOfferedAsItWas(t *testing.T) {
	t.Parallel()
	dir, rebuilt := publicDir(t), noise(t, swarm.MinSize, 2)
	write(t, dir+"/image", noise(t, swarm.MinSize, 1))
	h := newHead(t, dir)
	h.await(offered)
	old, err := h.match(swarm.MinSize)
	must(t, err)
	write(t, dir+"/image", rebuilt) // with the same inode, size and date
	if now, err := h.match(swarm.MinSize); err == nil && bytes.Equal(now.Info, old.Info) {
		t.Error("the old hashes were given out")
	}
	h.await(offered)
	got, err := h.download(rebuilt, 0)
	if must(t, err); !bytes.Equal(got, rebuilt) {
		t.Error("the file is wrong")
	}
	must(t, os.Remove(dir+"/image"))
	h.refuses(swarm.MinSize, "no file in its folders has 4194304 bytes and the date 2024-05-06T07:08:09Z")
	must(t, os.Remove(dir))
	h.await("warning: " + dir + " is left out: it cannot be read: no such file")
}

func TestTwinsAreRefusedAndCopiesAreNot(t *testing.T) {
	t.Parallel()
	one, two, content := publicDir(t), publicDir(t), noise(t, swarm.MinSize, 1)
	write(t, one+"/image", content)
	write(t, two+"/image", content)
	h := newHead(t, one, two, one)
	h.await(one+"/image, 4.0 "+offered, two+"/image, 4.0 "+offered)
	_, err := h.match(swarm.MinSize)
	must(t, err)

	content[len(content)/2]++
	write(t, two+"/twin", content)
	h.await("the same size and date, but differ")
	h.refuses(swarm.MinSize, "but differ")
}

func TestNothingOutsideTheFoldersIsOffered(t *testing.T) {
	t.Parallel()
	dir, outside := publicDir(t), publicDir(t)
	write(t, dir+"/image", noise(t, swarm.MinSize, 1))
	write(t, dir+"/small", noise(t, swarm.MinSize-1, 1))
	write(t, outside+"/secret", noise(t, swarm.MinSize+1, 1))
	write(t, outside+"/hidden", noise(t, swarm.MinSize+2, 1))
	must(t, errors.Join(os.Symlink(outside+"/secret", dir+"/link"), os.Symlink(outside, dir+"/folder"),
		os.Symlink(dir+"/image", dir+"/latest"), os.Link(dir+"/image", dir+"/same"), os.Symlink(".", dir+"/here"),
		os.Symlink("loop", dir+"/loop"), syscall.Mkfifo(dir+"/pipe", 0o600)))
	h := newHead(t, dir)
	if status := h.await("image, 4.0 "+offered, "link is left out: it is a link out", "folder is left out: it is a link out"); strings.Count(status, "warning") != 2 || strings.Count(status, " MiB\n") != 1 {
		t.Errorf("the status is\n%s", status)
	}
	h.refuses(swarm.MinSize-1, "no file")
	h.refuses(swarm.MinSize+1, "no file")
	h.refuses(swarm.MinSize+2, "no file")
	for _, path := range []string{dir + "/link", dir + "/folder/hidden", outside + "/secret", dir + "/../" + filepath.Base(outside) + "/secret"} {
		if _, err := h.get(t.Context(), torrentPath+path+".torrent", nil); err == nil {
			t.Errorf("%s has a torrent", path)
		}
	}

	body, err := h.get(t.Context(), torrentPath+dir+"/image.torrent", nil)
	must(t, err)
	torrent, err := metainfo.Load(bytes.NewReader(body))
	must(t, err)
	if info, err := torrent.UnmarshalInfo(); err != nil || torrent.Announce != "http://"+h.address+"/announce" || !*info.Private {
		t.Errorf("the torrent is %+v: %v", torrent, err)
	}
}

func TestARequestsCostIsBounded(t *testing.T) {
	t.Parallel()
	dir := publicDir(t)
	write(t, dir+"/image", noise(t, swarm.MinSize, 1))
	h := newHead(t, dir)
	h.await(offered)
	h.refuses(swarm.MinSize, "at most 8 offsets", slices.Repeat([]string{"0"}, swarm.Samples+1)...)
	for _, offset := range []string{"-1", "4194303", "9223372036854775807", "x"} {
		h.refuses(swarm.MinSize, "reading a sample", offset)
	}
	h.refuses(swarm.MinSize, "", strings.Repeat("0", 4*maxHeader))

	m, err := h.match(swarm.MinSize)
	must(t, err)
	query := url.Values{"info_hash": {metainfo.HashBytes(m.Info).AsString()}, "numwant": {"1000000"}, "ip": {"192.0.2.1"}}
	var answer announcement
	for port := 1; port <= maxPerAddress+1; port++ {
		query.Set("port", strconv.Itoa(port))
		err := h.ask(t.Context(), announcePath, query, &answer)
		if (err != nil) != (port > maxPerAddress) || err == nil && len(answer.peers()) != 1+min(port-1, maxListed) {
			t.Fatalf("peer %d was given %d others: %v", port, len(answer.peers()), err)
		}
	}
	for address, want := range map[string]bool{"127.0.0.1": true, "192.0.2.1": false} {
		if query.Set("ip", address); (h.ask(t.Context(), listedPath, query, new(struct{})) == nil) != want {
			t.Errorf("that %s is listed should be %v", address, want)
		}
	}
	if m, err = h.match(swarm.MinSize); err != nil || m.Chunk != standardChunk {
		t.Errorf("among other clients, nodes ask for %d bytes: %v", m.Chunk, err)
	}

	silent, err := net.Dial("tcp", h.address)
	must(t, err)
	must(t, silent.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.ReadAll(silent) // until the server hangs up
	must(t, errors.Join(err, silent.Close()))
}

func TestBadCommandLines(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for line, why := range map[string]string{
		"": "a command is missing", "serve": "needs a folder", "serve -port 1 .": "-port", "seed .": "not a command",
		"serve -listen 127.0.0.1:0 /absent": "no such file", "serve -listen 127.0.0.1:0 main.go": "not a folder", "serve -listen 127.0.0.1:99999 .": "invalid port",
		"serve -listen 99999 .": "invalid port", "serve . -listen 127.0.0.1:0": "before the folders", "status head -json": "options go before",
	} {
		if err := run(ctx, strings.Fields(line), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("%q gives %v", line, err)
		}
	}
}

// BenchmarkTransfer is for profiling. It runs the server and one node in this
// process: go test -run '^$' -bench Transfer -cpuprofile cpu.out ./cmd/ibboot-swarm
func BenchmarkTransfer(b *testing.B) {
	dir, content := publicDir(b), noise(b, 1<<30, 1)
	write(b, dir+"/image", content)
	h := newHead(b, dir)
	h.await("GiB\n    0 downloading")
	b.SetBytes(int64(len(content)))
	for b.Loop() {
		_, err := h.download(content, 0)
		must(b, err)
	}
}
