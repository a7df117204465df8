package fetch

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/fetch/swarm"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/retry"
)

const sharedSize, sharedPiece = 2 << 20, 128 << 10

// TestMain doubles as the engine.
func TestMain(m *testing.M) {
	if os.Args[0] != swarm.Program {
		m.Run()
	} else if err := fakeEngine(); err != nil {
		fmt.Fprintln(os.Stderr, swarm.Program+":", err)
		os.Exit(1)
	} else {
		unix.Exit(0) // without the complaint of a binary that measures coverage
	}
}

// fakeEngine follows the steps in the file "script", in the folder that the job's
// seed names.
func fakeEngine() error {
	var raw json.RawMessage
	var job swarm.Job
	if err := json.NewDecoder(os.Stdin).Decode(&raw); err != nil {
		return err
	}
	err := json.Unmarshal(raw, &job)
	dir := engineDir(retry.Seed(job.Seed))
	script, scriptErr := os.ReadFile(dir + "/script")
	content, contentErr := os.ReadFile(dir + "/content")
	if err = errors.Join(err, scriptErr, contentErr, os.WriteFile(dir+"/job", raw, 0o600)); err != nil {
		return err
	}
	writer, report := os.NewFile(3, "writer"), json.NewEncoder(os.Stdout).Encode
	write := func(b []byte, at int) error { _, err := writer.WriteAt(b, int64(at)); return err }
	pieces := func(step int) (err error) {
		for i := 0; i < sharedSize/sharedPiece; i += step {
			err = errors.Join(err, write(content[i*sharedPiece:][:sharedPiece], i*sharedPiece), report(swarm.Report{Pieces: []int{i}}))
		}
		return err
	}
	steps := map[string]func() error{
		"start":    func() error { return report(firstReport(content, sharedPiece)) },
		"bare":     func() error { return report(swarm.Report{PieceSize: sharedPiece}) },
		"noproof":  func() error { return report(swarm.Report{NoProof: true}) },
		"all":      func() error { return pieces(1) },
		"half":     func() error { return pieces(2) },
		"scribble": func() error { return write(make([]byte, sharedSize), 0) },
		"close":    writer.Close,
		"done":     func() error { return report(swarm.Report{Done: true}) },
		"other":    func() error { return report(swarm.Report{OtherFile: true}) },
		"beyond":   func() error { return report(swarm.Report{Pieces: []int{sharedSize / sharedPiece}}) },
		"babble":   func() error { _, err := fmt.Println("usage"); return err },
		"fail":     func() error { return errors.New("no peers") },
		"wait":     func() error { _, err := io.Copy(io.Discard, os.Stdin); return err },
		"mark":     func() error { return os.WriteFile(dir+"/mark", nil, 0o600) },
	}
	for step := range strings.FieldsSeq(string(script)) {
		if err := steps[step](); err != nil {
			return err
		}
	}
	return nil
}

// firstReport takes the last 16 bytes of content for its checksum.
func firstReport(content []byte, pieceSize int64) swarm.Report {
	size := int64(len(content))
	sum := sha256.Sum256(content[size-16:])
	return swarm.Report{PieceSize: pieceSize, Proof: []swarm.Range{{Start: size - 16, End: size}}, ProofSum: sum[:]}
}

// engineDir does not depend on the environment, since the engine has none.
func engineDir(seed retry.Seed) string { return fmt.Sprint("/tmp/ibboot-engine-", seed) }

// A sharer is a node whose swarm is the fake engine.
type sharer struct {
	*node
	dir string
}

func newSharer(t *testing.T, script string, content []byte) sharer {
	t.Parallel()
	n := newNode(t)
	self, err := os.Executable()
	n.Seed, n.Swarm = retry.Seed(rand.Uint64()), &Swarm{"127.0.0.1:6880", self, swarm.Executable(self), sharedSize}
	n.Timing.Unsplit, n.Timing.Stall, n.Timing.SwarmSilence = 2*sharedSize, 4*time.Second, 4*time.Second
	dir := engineDir(n.Seed)
	must(t, errors.Join(err, os.Mkdir(dir, 0o700), os.WriteFile(dir+"/script", []byte(script), 0o600), os.WriteFile(dir+"/content", content, 0o600)))
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return sharer{n, dir}
}

func (s sharer) has(name string) bool {
	_, err := os.Stat(filepath.Join(s.dir, name))
	return err == nil
}

// slowly has the first answer pause, until the node drops it or does without the swarm.
func (s sharer) slowly(h handler) handler {
	return func(n int, w http.ResponseWriter, r *http.Request) {
		if n == 0 {
			w = &pausingWriter{ResponseWriter: w, left: 5 * sharedPiece / 2, pause: func() {
				for !strings.Contains(s.log(), "cannot come from the swarm") && retry.Sleep(r.Context(), time.Millisecond) == nil {
					continue
				}
			}}
		}
		h(n, w, r)
	}
}

type pausingWriter struct {
	http.ResponseWriter
	left  int
	pause func()
}

func (w *pausingWriter) Flush() { w.ResponseWriter.(http.Flusher).Flush() }

func (w *pausingWriter) Write(b []byte) (int, error) {
	if w.left -= len(b); w.left < 0 {
		w.pause()
	}
	return w.ResponseWriter.Write(b)
}

func TestTheEngineSeedsUntilTheMemoryIsReleased(t *testing.T) {
	for name, release := range map[string]func(*payload.File) error{
		"closed": (*payload.File).Close,
		"moved": func(f *payload.File) error {
			joined, err := payload.Join([]payload.Initrd{{File: f, Path: "wrapped"}})
			return errors.Join(err, joined.Close())
		},
	} {
		t.Run(name, func(t *testing.T) {
			content := noise(t, sharedSize, 1)
			s := newSharer(t, "start all close done wait mark", content)
			server := serve(t, s.slowly(static(content)))
			u := parse(t, strings.Replace(server.URL, "//", "//n1:hush@", 1)+"/hush?key=hush"+digest(content))
			f, err := s.Get(t.Context(), u, Request{Header: []Param{{Name: "Key", Value: "hush"}}})
			must(t, err)
			s.said("with the swarm, SHA-256 matches")
			if job, err := os.ReadFile(s.dir + "/job"); err != nil || bytes.Contains(job, []byte("hush")) {
				t.Errorf("the job is %s: %v", job, err)
			}
			joined, err := payload.Join([]payload.Initrd{{File: f}})
			if must(t, errors.Join(err, joined.Close())); s.has("mark") {
				t.Error("the engine was ended while its memory stayed in place")
			}
			if must(t, release(f)); !s.has("mark") {
				t.Error("the engine was not given its time to leave")
			}
		})
	}
}

func TestAnEngineThatCouldStillWriteIsKilled(t *testing.T) {
	content := noise(t, sharedSize, 1)
	s := newSharer(t, "start all done wait scribble mark", content)
	f, err := s.Get(t.Context(), parse(t, serve(t, s.slowly(static(content))).URL+digest(content)), Request{})
	must(t, errors.Join(err, f.Close()))
	if s.said("with the swarm"); s.has("mark") {
		t.Error("it wrote to a file that had been verified")
	}
}

func TestAFaultyEngineCostsOnlySpeed(t *testing.T) {
	for script, why := range map[string]string{
		"fail":                       "no peers; going on by HTTP, with 3",
		"":                           "ibboot-swarm ended (exit status 0)",
		"babble wait":                "is not of this ibboot's version",
		"other wait":                 "but other content",
		"noproof":                    "cannot come from the swarm: nothing in the file would show",
		"bare all close done wait":   "cannot come from the swarm: nothing in the file would show",
		"done wait":                  "pieces of 0 bytes",
		"start beyond wait":          "piece 16 of 16",
		"start scribble fail":        "no peers; going on by HTTP\n",
		"start scribble half fail":   "no peers; going on by HTTP, with 1.0 MiB kept",
		"start half close done wait": "left gaps",
		"start scribble wait":        "going on by HTTP\n",
		"start all scribble fail":    "but other content; going on by HTTP\n",
	} {
		t.Run(script, func(t *testing.T) {
			content := noise(t, sharedSize, 1)
			s := newSharer(t, script, content)
			f := s.gets(serve(t, s.slowly(static(content))).URL, content, Request{SHA256: true})
			if sum, err := f.SHA256(); err != nil || fmt.Sprintf("#sha256=%x", sum) != digest(content) {
				t.Errorf("the digest is %x: %v", sum, err)
			}
			s.said(why)
		})
	}
}

func TestAMissingEngineIsNamed(t *testing.T) {
	content := noise(t, sharedSize, 1)
	s := newSharer(t, "", nil)
	s.Swarm.start = swarm.Executable(s.dir + "/ibboot-swarm")
	s.gets(serve(t, s.slowly(static(content))).URL, content)
	s.said("mkibboot -swarm", "going on by HTTP")
}

func TestAHungEngineLeavesAScriptsTimeoutToTheServer(t *testing.T) {
	content := noise(t, sharedSize, 1)
	s := newSharer(t, "start wait", content)
	s.gets(serve(t, s.slowly(static(content))).URL, content, Request{Timeout: 3 * time.Second})
	s.said("nothing has arrived for 1s")
}

func TestAFailedCheckAfterTheSwarmFallsBackOnHTTP(t *testing.T) {
	content := noise(t, sharedSize, 1)
	twin := slices.Clone(content)
	twin[swarm.SampleSize]++
	sign, keyed := newSigner(t)
	for name, pin := range map[string]string{"digest": digest(content), "signature": ""} {
		t.Run(name, func(t *testing.T) {
			s := newSharer(t, "start all close done wait", twin)
			if pin == "" {
				s.Trust = policy(t, keyed)
			}
			s.gets(serve(t, s.slowly(files(map[string][]byte{"/f": content, "/f.minisig": sign(content)}))).URL+"/f"+pin, content)
			// A sample finds the changed byte now and then.
			if !strings.Contains(s.log(), "other content") {
				s.said("but it came from the swarm")
			}
		})
	}
}

func TestOnlyAnAnswerThatNamesOneFileIsMatched(t *testing.T) {
	content := noise(t, sharedSize, 1)
	dated := func(date func() time.Time, header ...string) handler {
		return with(func(_ int, w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, "", date(), bytes.NewReader(content))
		}, header...)
	}
	for why, h := range map[string]handler{
		"does not offer ranges":   with(chunked(content), "Content-Length", fmt.Sprint(sharedSize)),
		"no real date":            dated(func() time.Time { return time.Unix(1, 0) }, "ETag", `"strong"`),
		"only just been written":  dated(time.Now),
		"would not show a change": dated(func() time.Time { return longAgo }, "ETag", `W/"weak"`),
		"does not send the range": without("Range", static(content)),
		"403 Forbidden": func(n int, w http.ResponseWriter, r *http.Request) { // as for a URL that is good once
			if n > 0 {
				w.WriteHeader(http.StatusForbidden)
			} else {
				static(content)(n, w, r)
			}
		},
		"it comes by HTTPS": static(content),
	} {
		t.Run(why, func(t *testing.T) {
			s := newSharer(t, "start scribble", nil)
			server, ca := serveTLS(t, s.slowly(h))
			if s.Trust = policy(t, ca); !strings.Contains(why, "HTTPS") {
				server = serve(t, s.slowly(h))
			}
			s.gets(server.URL, content)
			if s.said("cannot come from the swarm", why); s.has("job") {
				t.Error("the engine was started")
			}
		})
	}
}
