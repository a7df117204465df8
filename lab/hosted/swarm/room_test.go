package swarm

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/netns"
)

const (
	mib, gib = 1 << 20, 1 << 30

	eth0     = netns.Interface
	headAddr = "198.18.0.2"
	// secret is in every node's image URL, as Warewulf's asset key is.
	secret = "assetkey=opensesame"
)

// date is that of every image, unless a test says otherwise.
var date = time.Date(2024, 5, 6, 7, 8, 9, 0, time.UTC)

func TestMain(m *testing.M) {
	netns.Isolate()
	m.Run()
}

// A room is a head node and other machines around a router. A switch would need
// more entries than the kernel's one table of neighbours has.
type room struct {
	testing.TB
	router, head *netns.Namespace
	machines     int
	root         string // nginx serves this, and the swarm server its folder "images"
	ibboot       string
	web, server  *netns.Server
}

// newRoom serves /ipxe/NAME/NODE, a script that boots images/NAME from a URL of
// the node's own. The script's query "pin" becomes the URL's fragment.
func newRoom(t testing.TB, nginxConfig ...string) *room {
	root, err := os.MkdirTemp("/dev/shm", "swarm")
	fixture.Check(t, err)
	t.Cleanup(func() { fixture.Check(t, os.RemoveAll(root)) })
	fixture.Check(t, os.Chmod(root, 0o755)) // or the swarm server would offer nothing in it
	r := &room{TB: t, router: netns.New(t), root: root, ibboot: fixture.ProgramFor(t, runtime.GOARCH, "./cmd/ibboot")}
	r.router.Sysctl("ipv4/ip_forward", "1")
	r.head, _ = r.host()
	fixture.Check(t, errors.Join(os.Mkdir(root+"/images", 0o755), os.WriteFile(root+"/kernel", sample.BzImage(), 0o644)))
	r.web = r.head.Nginx(root, strings.Join(nginxConfig, "\n"), `
		location ~ ^/ipxe/([^/]+)/(\w+)$ { return 200 "#!ipxe\nkernel /kernel\ninitrd /image/$1/$2?`+secret+`#$arg_pin\nboot\n"; }
		location ~ ^/image/([^/]+)/ { try_files /images/$1 /outside/$1 =404; }`)
	return r
}

// machine cables a new machine to the router, and returns its address and gateway.
func (r *room) machine() (n *netns.Namespace, address, gateway string) {
	n, subnet := netns.New(r.TB), fmt.Sprintf("198.18.%d.", r.machines)
	port := fmt.Sprint("port", r.machines)
	r.machines++
	r.router.Cable(port, n, eth0)
	r.router.AddAddr(port, subnet+"1/24")
	return n, subnet + "2", subnet + "1"
}

// host is a machine that is already configured.
func (r *room) host() (*netns.Namespace, string) {
	n, address, gateway := r.machine()
	n.AddAddr(eth0, address+"/24")
	n.Run("ip", "route", "add", "default", "via", gateway)
	return n, address
}

// limit holds the head's link to a rate in bytes a second.
func (r *room) limit(rate int) {
	r.head.Run("tc", "qdisc", "replace", "dev", eth0, "root", "tbf", "rate", fmt.Sprint(rate*8, "bit"),
		"burst", fmt.Sprint(max(64<<10, rate/100)), "latency", "100ms")
}

// sent returns how many bytes have left the head, with all headers.
func (r *room) sent() float64 { return sentBy(r, r.head) }

func sentBy(t testing.TB, n *netns.Namespace) (bytes float64) {
	fixture.Check(t, n.Do(func() error {
		link, err := netlink.LinkByName(eth0)
		if err == nil {
			bytes = float64(link.Attrs().Statistics.TxBytes)
		}
		return err
	}))
	return bytes
}

// publish puts a file in place in one step, and returns its SHA-256.
func (r *room) publish(name string, content io.Reader, date time.Time) string {
	path, h := filepath.Join(r.root, name), sha256.New()
	f, err := os.Create(r.root + "/new")
	fixture.Check(r, err)
	_, err = io.Copy(io.MultiWriter(f, h), content)
	fixture.Check(r, errors.Join(err, f.Close(), os.Chtimes(f.Name(), date, date), os.MkdirAll(filepath.Dir(path), 0o755), os.Rename(f.Name(), path)))
	return fmt.Sprintf("%x", h.Sum(nil))
}

func swarmProgram(t testing.TB) string {
	return fixture.ProgramFor(t, runtime.GOARCH, "./cmd/ibboot-swarm")
}

// serve starts the swarm server, and waits until it offers the named images.
func (r *room) serve(names ...string) {
	r.server = r.head.Daemon("listening", swarmProgram(r), "serve", "-listen", headAddr, r.root+"/images")
	for _, name := range names {
		r.server.Await(name + ": offering")
	}
}

// A node is a machine that boots, as far as a dry run goes.
type node struct {
	*netns.Namespace
	room             *room
	address, gateway string
	program          []string // the command that is ibboot

	cmd     *exec.Cmd
	out     bytes.Buffer
	logPath string
	ended   chan struct{}
	err     error
	endedAt time.Time
}

func (r *room) nodes(count int) (nodes []*node) {
	for range count {
		n := &node{room: r, program: []string{r.ibboot}, logPath: r.TempDir() + "/log"}
		n.Namespace, n.address, n.gateway = r.machine()
		nodes = append(nodes, n)
	}
	return nodes
}

// boot starts a dry run of an image, whose name may be followed by a query.
func (n *node) boot(image string, options ...string) {
	name, query, _ := strings.Cut(image, "?")
	url := fmt.Sprintf("http://%s/ipxe/%s/%s?%s", headAddr, name, strings.ReplaceAll(n.address, ".", "_"), query)
	n.start(slices.Concat(n.program, []string{"boot", "-dry-run", "-json", "-timeout", "600", "-port", eth0, "-ip", n.address + "/24," + n.gateway, "-url", url}, options))
}

func (n *node) start(command []string) {
	log, err := os.Create(n.logPath)
	fixture.Check(n.room, err)
	n.out.Reset()
	n.cmd, n.ended = exec.CommandContext(n.room.Context(), command[0], command[1:]...), make(chan struct{})
	n.cmd.Stdout, n.cmd.Stderr = &n.out, log
	fixture.Check(n.room, errors.Join(n.Start(n.cmd), log.Close()))
	go func() {
		n.err = n.cmd.Wait()
		n.endedAt = time.Now()
		close(n.ended)
	}()
}

// share starts a dry run with the swarm on each node.
func share(nodes []*node, image string) {
	for _, n := range nodes {
		n.boot(image, "-swarm", headAddr)
	}
}

func (n *node) log() string { return fixture.ReadFile(n.room, n.logPath) }

// got waits for the dry run, and returns the SHA-256 of its initrd.
func (n *node) got() string {
	n.room.Helper()
	<-n.ended
	var result ibboot.Result
	if n.err != nil || json.Unmarshal(n.out.Bytes(), &result) != nil || len(result.Initrds) != 1 {
		n.room.Fatalf("%s: %v\n%s%s", n.address, n.err, n.log(), &n.out)
	}
	return result.Initrds[0].SHA256
}

// expect checks each node's initrd, and that its log holds each of says.
func expect(nodes []*node, sum string, says ...string) {
	for _, n := range nodes {
		n.room.Helper()
		if got := n.got(); got != sum {
			n.room.Errorf("%s got %s, not %s:\n%s", n.address, got, sum, n.log())
		}
		for _, text := range says {
			if !strings.Contains(n.log(), text) {
				n.room.Errorf("%s did not say %q:\n%s", n.address, text, n.log())
			}
		}
	}
}

// engine returns the ID of the node's ibboot-swarm, or zero if none is running.
func (n *node) engine() int {
	lists, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", n.cmd.Process.Pid))
	fixture.Check(n.room, err)
	for _, list := range lists {
		if children, err := os.ReadFile(list); err == nil { // threads come and go
			if pid, err := strconv.Atoi(strings.TrimSpace(string(children))); err == nil {
				return pid
			}
		}
	}
	return 0
}

// procNumber returns the number after a key in one of a process's files, or zero.
func procNumber(pid int, file, key string) (n float64) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	if _, rest, found := strings.Cut(string(text), key); err == nil && found {
		if _, err := fmt.Sscan(rest, &n); err == nil {
			return n
		}
	}
	return 0
}

// torrentFile fetches an image's torrent as an administrator would, and returns its path.
func (r *room) torrentFile(image string) string {
	path := r.TempDir() + "/file.torrent"
	r.router.Run("curl", "-qsSf", "--noproxy", "*", "-o", path, "http://"+headAddr+":6880/torrent"+r.root+"/images/"+image+".torrent")
	return path
}

// aria2 returns the command that has aria2 join a swarm, and nothing else.
func aria2(torrent, dir string, options ...string) []string {
	return append([]string{
		"aria2c", "--no-conf", "--enable-dht=false", "--enable-dht6=false", "--bt-enable-lpd=false", "--enable-peer-exchange=false",
		"--no-proxy=" + headAddr, "--show-console-readout=false", "--summary-interval=0", "--file-allocation=none", "--seed-ratio=0", "--dir=" + dir, torrent,
	}, options...)
}

// The tests' image takes a few seconds on the head's link.
const testSize, testRate = 10 * mib, 5 * mib / 2

// slowRoom returns a room that offers "image" behind a slow link, and its SHA-256.
func slowRoom(t *testing.T, nginxConfig ...string) (r *room, sum string) {
	t.Parallel()
	r = newRoom(t, nginxConfig...)
	sum = r.publish("images/image", image(testSize, 1), date)
	r.serve("image")
	r.limit(testRate)
	return r, sum
}

// until waits for something that should take seconds.
func (r *room) until(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting until %s", what)
		}
	}
}

// midway starts the nodes, and calls fault when they have part of the image from
// the swarm. Until then the link is slower, so that they are far from the end.
func (r *room) midway(nodes []*node, fault func()) {
	r.Helper()
	r.limit(testRate / 4)
	r.startEngines(nodes)
	before := r.sent()
	r.until("the swarm is under way", func() bool { return r.sent()-before > testSize/8 })
	fault()
	r.limit(testRate)
}

func (r *room) startEngines(nodes []*node) {
	r.Helper()
	share(nodes, "image")
	for _, n := range nodes {
		r.until(n.address+" starts its engine", func() bool { return n.engine() != 0 })
	}
}

// await waits until each node has said a text.
func (r *room) await(nodes []*node, text string) {
	r.Helper()
	for _, n := range nodes {
		r.until(fmt.Sprintf("%s says %q", n.address, text), func() bool { return strings.Contains(n.log(), text) })
	}
}

func (r *room) status() string {
	return r.router.Run(swarmProgram(r), "status", headAddr)
}
