//go:build slow

package swarm

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ibboot/ibboot/lab/fixture"
)

// never checks that no node has said a text.
func never(nodes []*node, text string) {
	for _, n := range nodes {
		if n.room.Helper(); strings.Contains(n.log(), text) {
			n.room.Errorf("%s said %q:\n%s", n.address, text, n.log())
		}
	}
}

// The nodes that came first hold the server's connections, and they lose power.
func TestHalfOfTheNodesVanish(t *testing.T) {
	r, sum := slowRoom(t)
	nodes := r.nodes(16)
	r.midway(nodes[:8], func() {
		r.startEngines(nodes[8:])
		for i, n := range nodes[:8] {
			r.router.Run("ip", "link", "set", fmt.Sprint("port", i+1), "down")
			fixture.Check(t, n.cmd.Process.Kill())
		}
	})
	expect(nodes[8:], sum, bySwarm)
}

// seedWithAria2 has another machine seed a file as the image, without checking it.
func seedWithAria2(r *room, content io.Reader) (sent func() float64) {
	r.publish("leader/image", content, date)
	leader, _ := r.host()
	command := aria2(r.torrentFile("image"), r.root+"/leader", "--bt-seed-unverified=true")
	leader.Daemon("listening on TCP port", command[0], command[1:]...)
	r.until("aria2 seeds", func() bool { return strings.Contains(r.status(), "1 seeding") })
	return func() float64 { return sentBy(r, leader) }
}

func TestAnotherClientSeeds(t *testing.T) {
	r, sum := slowRoom(t)
	r.limit(testRate / 8)
	sent := seedWithAria2(r, image(testSize, 1))
	nodes := r.nodes(3)
	share(nodes, "image")
	expect(nodes, sum, bySwarm)
	if never(nodes, byHTTP); sent() < testSize/2 {
		t.Errorf("aria2 sent only %.0f bytes", sent())
	}
}

func TestAPeerSendsBadPieces(t *testing.T) {
	r, sum := slowRoom(t)
	r.limit(testRate / 2)
	sent := seedWithAria2(r, image(testSize, 2))
	nodes := r.nodes(3)
	share(nodes, "image")
	if expect(nodes, sum, bySwarm); sent() < 128<<10 {
		t.Errorf("the bad peer sent only %.0f bytes", sent())
	}
}

func TestServerDies(t *testing.T) {
	r, sum := slowRoom(t)
	nodes := r.nodes(3)
	r.midway(nodes, r.server.Kill)
	expect(nodes, sum, byHTTP, " kept")
}

func TestServerRestarts(t *testing.T) {
	r, sum := slowRoom(t, "limit_rate 4k;") // so that no node prefers HTTP
	nodes := r.nodes(3)
	r.midway(nodes, func() {
		r.server.Kill()
		r.server.Start()
	})
	expect(nodes, sum, bySwarm)
	never(nodes, byHTTP)
}

func TestServerStartsLate(t *testing.T) {
	r, sum := slowRoom(t)
	r.server.Stop()
	r.limit(testRate / 2)
	nodes := r.nodes(3)
	share(nodes, "image")
	r.await(nodes, byHTTP)
	r.server.Start()
	expect(nodes, sum, "connection refused"+byHTTP, bySwarm)
}

func TestImageIsReplacedMidway(t *testing.T) {
	for name, replace := range map[string]func(*room) string{
		"by renaming": func(r *room) string { return r.publish("images/image", image(testSize, 2), date.Add(time.Hour)) },
		"in place": func(r *room) string {
			content, err := io.ReadAll(image(testSize, 2))
			fixture.Check(r, err)
			f, err := os.OpenFile(r.root+"/images/image", os.O_WRONLY, 0)
			fixture.Check(r, err)
			_, err = f.Write(content)
			fixture.Check(r, errors.Join(err, f.Close(), os.Chtimes(f.Name(), date, date.Add(time.Hour))))
			return fixture.Hash(string(content))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := slowRoom(t)
			nodes, sum := r.nodes(3), ""
			r.midway(nodes, func() { sum = replace(r) })
			r.limit(testRate / 2) // so that HTTP is still at work when the new image is offered
			expect(nodes, sum, byHTTP, "the file changed on the server", bySwarm)
		})
	}
}

// signalEngine waits for an engine, since a node that has left the swarm has none
// until it returns. A signal to process 0 would go to the tests themselves.
func (n *node) signalEngine(signal syscall.Signal) error {
	pid := 0
	n.room.until(n.address+" has an engine", func() bool {
		pid = n.engine()
		return pid != 0
	})
	return syscall.Kill(pid, signal)
}

func TestEngineIsKilled(t *testing.T) {
	r, sum := slowRoom(t)
	nodes := r.nodes(1)
	r.midway(nodes, func() { fixture.Check(t, nodes[0].signalEngine(syscall.SIGKILL)) })
	expect(nodes, sum, "ibboot-swarm ended (signal: killed)"+byHTTP, " kept")
}

func TestEngineHangs(t *testing.T) {
	r, sum := slowRoom(t)
	nodes := r.nodes(1)
	r.midway(nodes, func() { fixture.Check(t, nodes[0].signalEngine(syscall.SIGSTOP)) })
	expect(nodes, sum, byHTTP, " kept")
}

// The node measures HTTP before the head's link fills, as the first in a room does.
func TestANodeReturnsToTheSwarmIfHTTPIsSlowerStill(t *testing.T) {
	t.Parallel()
	r := newRoom(t, "if (-f $document_root/busy) { set $limit_rate 4k; }")
	sum := r.publish("images/image", image(testSize, 1), date)
	r.serve("image")
	r.limit(testRate)
	nodes := r.nodes(1)
	r.startEngines(nodes)
	r.limit(testRate / 16)
	r.publish("busy", strings.NewReader(""), date)
	r.await(nodes, byHTTP)
	r.until("the node returns", func() bool { return strings.Count(nodes[0].log(), "asking the swarm") > 1 })
	r.limit(testRate)
	expect(nodes, sum, "swarm: it sends only", bySwarm)
	// During a rest of half a minute, it would have logged its progress more often.
	_, after, _ := strings.Cut(nodes[0].log(), byHTTP)
	if between, _, _ := strings.Cut(after, "asking the swarm"); strings.Count(between, "% of") > 3 {
		t.Errorf("it stayed with HTTP:\n%s", nodes[0].log())
	}
}

// This twin has no proof, and samples cannot show it, so only the pin does.
func TestAPinCatchesATwinThatTheServerLacks(t *testing.T) {
	t.Parallel()
	r := newRoom(t, "limit_rate 1m;")
	r.publish("images/image", archive(testSize, 1, "n001"), date)
	other := r.publish("outside/twin", archive(testSize, 1, "n002"), date)
	r.serve("image")
	nodes := r.nodes(1)
	share(nodes, "twin?pin=sha256="+other)
	expect(nodes, other, "SHA-256 matches")
	if !regexp.MustCompile("it came from the swarm|other content").MatchString(nodes[0].log()) {
		t.Errorf("the swarm was not blamed:\n%s", nodes[0].log())
	}
}

func TestANodeIgnoresAHostThatIsNotListed(t *testing.T) {
	r, sum := slowRoom(t)
	nodes := r.nodes(1)
	stranger, _ := r.host()
	r.midway(nodes, func() {
		port := regexp.MustCompile(`:(\d+) `).FindStringSubmatch(nodes[0].Run("ss", "-Hltn"))[1]
		var conn net.Conn
		fixture.Check(t, stranger.Do(func() (err error) {
			conn, err = net.Dial("tcp", net.JoinHostPort(nodes[0].address, port))
			return err
		}))
		// The library would wait four seconds for a handshake.
		fixture.Check(t, conn.SetDeadline(time.Now().Add(3*time.Second)))
		answer, err := io.ReadAll(conn)
		if fixture.Check(t, errors.Join(err, conn.Close())); len(answer) > 0 {
			t.Errorf("the node answered %q", answer)
		}
	})
	expect(nodes, sum, bySwarm)
}
