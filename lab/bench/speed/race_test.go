package speed

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/u-root/u-root/pkg/curl"
	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/netns"
)

const mib, gib = 1 << 20, 1 << 30

// A client prints this when it has the whole file, and then the file's SHA-256,
// which is not part of its time.
const finished = "finished\n"

// TestMain doubles as the two clients that are libraries, so that each
// contestant is a process, timed from its start.
func TestMain(m *testing.M) {
	clients := map[string]func(*url.URL) (io.Reader, error){"ibboot": withIbboot, "u-root": withUroot}
	if len(os.Args) == 3 && clients[os.Args[1]] != nil {
		if err := runClient(clients[os.Args[1]], os.Args[2]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	netns.Isolate()
	m.Run()
}

func runClient(get func(*url.URL) (io.Reader, error), address string) error {
	u, err := url.Parse(address)
	if err != nil {
		return err
	}
	file, err := get(u)
	if err != nil {
		return err
	}
	fmt.Print(finished)
	sum, err := sumOf(file)
	fmt.Print(sum)
	return err
}

func withIbboot(u *url.URL) (io.Reader, error) {
	f, err := new(fetch.Client).Get(context.Background(), u, fetch.Request{})
	if err != nil {
		return nil, err
	}
	return f.Reader(), nil
}

// withUroot streams to a memory file. That is u-root's fastest way: its boot
// commands go through a cache on the heap first.
func withUroot(u *url.URL) (io.Reader, error) {
	body, err := curl.DefaultSchemes.FetchWithoutCache(context.Background(), u)
	if err != nil {
		return nil, err
	}
	fd, err := unix.MemfdCreate("file", 0)
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), "file")
	size, err := io.Copy(f, body)
	return io.NewSectionReader(f, 0, size), err
}

func sumOf(r io.Reader) (string, error) {
	h := sha256.New()
	_, err := io.Copy(h, r)
	return fmt.Sprintf("%x", h.Sum(nil)), err
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// A track is a server's namespace and a client's, with a folder on tmpfs.
type track struct {
	*testing.B
	head, node *netns.Namespace
	dir        string
	size       int64
	sum        string
}

// newTrack puts random bytes in the folder, under the name "file".
func newTrack(b *testing.B, size int64) *track {
	dir, err := os.MkdirTemp("/dev/shm", "speed")
	must(b, err)
	b.Cleanup(func() { must(b, os.RemoveAll(dir)) })
	t := &track{B: b, dir: dir, size: size}
	t.head, t.node = netns.Pair(b)

	f, err := os.Create(filepath.Join(dir, "file"))
	must(b, err)
	t.sum, err = sumOf(io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), size), f))
	must(b, errors.Join(err, f.Close()))
	return t
}

// output is where the other programs write.
func (t *track) output() string { return filepath.Join(t.dir, "output") }

// A contestant is a command that downloads the file.
type contestant struct {
	name    string
	command []string
	isPlan  bool // it prints a plan, and is timed until it has exited
	seconds []float64
}

// script publishes a script that boots the file as its initrd, with this after
// the file's name, and returns the script's URL.
func (t *track) script(fragment string) string {
	name := fmt.Sprintf("%x.ipxe", sha256.Sum256([]byte(fragment)))
	must(t.B, os.WriteFile(filepath.Join(t.dir, "kernel"), sample.BzImage(), 0o600))
	must(t.B, os.WriteFile(filepath.Join(t.dir, name), []byte("#!ipxe\nkernel kernel\ninitrd file"+fragment+"\nboot\n"), 0o600))
	return "http://" + netns.HeadAddr + "/" + name
}

// plan is the program as it is shipped.
func (t *track) plan(name, fragment string) *contestant {
	program := fixture.ProgramFor(t.B, runtime.GOARCH, "./cmd/ibboot")
	return &contestant{name: name, isPlan: true, command: []string{program, "plan", "-json", "-arch", "amd64", t.script(fragment)}}
}

// initrdSum returns the digest that a plan or a dry run printed, or "".
func initrdSum(printed []byte) string {
	var result ibboot.Result
	if json.Unmarshal(printed, &result) != nil || len(result.Initrds) != 1 {
		return ""
	}
	return result.Initrds[0].SHA256
}

func library(name, client, address string) *contestant {
	return &contestant{name: name, command: []string{"/proc/self/exe", client, address}}
}

func (t *track) curl(name string, args ...string) *contestant {
	return &contestant{name: name, command: append([]string{"curl", "-qsSf", "--noproxy", "*", "-o", t.output()}, args...)}
}

// aria2 has the most connections that it allows.
func (t *track) aria2(name string, args ...string) *contestant {
	return &contestant{name: name, command: append([]string{
		"aria2c", "--no-conf", "--quiet", "--no-proxy=" + netns.HeadAddr, "--max-connection-per-server=16", "--split=16",
		"--min-split-size=1M", "--file-allocation=none", "--disk-cache=0", "--dir=" + t.dir, "--out=output",
	}, args...)}
}

// race runs the contestants in turn, so that a slow spell falls on all alike.
func (t *track) race(rounds int, all ...*contestant) {
	t.node.AddAddr(netns.Interface, "192.0.2.2/24")
	for round := range rounds {
		for i := range all {
			t.run(all[(i+round)%len(all)], round == 0)
		}
	}
	for _, c := range all {
		slices.Sort(c.seconds)
		fmt.Printf("    %-24s %7.3f s (%.3f to %.3f, %d runs) %6.0f MiB/s\n",
			c.name, c.median(), c.seconds[0], c.seconds[rounds-1], rounds, float64(t.size)/mib/c.median())
	}
}

func (c *contestant) median() float64 { return c.seconds[len(c.seconds)/2] }

// run times one download, and checks its hash if asked to.
func (t *track) run(c *contestant, check bool) {
	t.warmMemory()
	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), c.command[0], c.command[1:]...)
	cmd.Stderr = &log
	if c.isPlan {
		var out bytes.Buffer
		cmd.Stdout = &out
		start := time.Now()
		must(t.B, t.node.Start(cmd))
		err := cmd.Wait()
		c.seconds = append(c.seconds, time.Since(start).Seconds())
		if err != nil || initrdSum(out.Bytes()) != t.sum {
			t.Fatalf("%s went wrong: %v\n%s%s", c.name, err, &out, &log)
		}
		return
	}
	out, err := cmd.StdoutPipe()
	must(t.B, err)
	start := time.Now()
	must(t.B, t.node.Start(cmd))
	_, err = io.ReadFull(out, make([]byte, len(finished)))
	c.seconds = append(c.seconds, time.Since(start).Seconds())
	wroteOutput := err != nil // the other programs just exit
	if !wroteOutput && !check {
		must(t.B, cmd.Process.Kill())
		_, err := cmd.Process.Wait()
		must(t.B, errors.Join(err, out.Close()))
		return
	}
	printed, err := io.ReadAll(out)
	if err = errors.Join(err, cmd.Wait()); err != nil {
		t.Fatalf("%s: %v\n%s", c.name, err, &log)
	}
	sum := string(printed)
	if wroteOutput {
		f, err := os.Open(t.output())
		must(t.B, err)
		if check {
			sum, err = sumOf(f)
		}
		must(t.B, errors.Join(err, f.Close(), os.Remove(t.output())))
	}
	if check && sum != t.sum {
		t.Fatalf("%s got a file with the SHA-256 %s, not %s", c.name, sum, t.sum)
	}
}

// warmMemory touches as much free memory as a download takes. A virtual machine
// hands idle pages back to its host, and whoever uses them next would pay.
func (t *track) warmMemory() {
	memory, err := unix.Mmap(-1, 0, int(t.size+t.size/4), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	must(t.B, err)
	if err := unix.Madvise(memory, unix.MADV_HUGEPAGE); !errors.Is(err, unix.EINVAL) {
		must(t.B, err)
	}
	for i := 0; i < len(memory); i += os.Getpagesize() {
		memory[i] = 1
	}
	must(t.B, unix.Munmap(memory))
}

// compare reports how many times as fast ours is, and fails below least.
func (t *track) compare(ours, theirs *contestant, unit string, least float64) {
	ratio := theirs.median() / ours.median()
	t.ReportMetric(0, "ns/op")
	t.ReportMetric(ratio, unit)
	if ratio < least {
		t.Errorf("%s is %.2f times as fast as %s; the goal is %v", ours.name, ratio, theirs.name, least)
	}
}
