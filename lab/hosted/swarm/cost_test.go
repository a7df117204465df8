package swarm

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
)

// BenchmarkSwarmProcessor measures the processor time of one sender and one
// receiver for 1 GiB: the server and a node's engine, or aria2 at both ends.
// Only nginx is held back.
func BenchmarkSwarmProcessor(b *testing.B) {
	const rounds = 5
	r := newRoom(b, "limit_rate 100k;")
	sum := r.publish("images/image", image(gib, 1), date)
	r.serve("image")
	cases := []struct {
		name string
		run  func() (send, receive float64)
	}{{"aria2", aria2Pair(r)}, {"GOMAXPROCS=2", ownPair(r, sum, 2)}, {"GOMAXPROCS=512", ownPair(r, sum, 512)}}

	var sending, both [3][]float64
	for round := range 1 + rounds {
		for i, c := range cases {
			if send, receive := c.run(); round > 0 { // the first run takes memory from a virtual machine's host
				sending[i], both[i] = append(sending[i], send), append(both[i], send+receive)
			}
		}
	}
	var median [3]float64
	for i, c := range cases {
		summarize(c.name+", sender", sending[i])
		median[i] = summarize(c.name+", both", both[i])
	}
	goal(b, median[1]/median[0], "x-aria2-cpu", median[1] <= 0.85*median[0], "at most 0.85")
	goal(b, median[2]/median[1], "x-2-threads", median[2] <= 1.2*median[1], "at most 1.2")
}

// ownPair returns a function that has the server send the image to a node whose
// Go programs see a number of threads.
func ownPair(r *room, sum string, threads int) func() (send, receive float64) {
	// ibboot gives its engine no environment, so a script stands in the engine's place.
	dir, setting := r.TempDir(), fmt.Sprint("GOMAXPROCS=", threads)
	fixture.Check(r, errors.Join(
		os.WriteFile(dir+"/ibboot", []byte(fixture.ReadFile(r, r.ibboot)), 0o755),
		os.WriteFile(dir+"/ibboot-swarm", fmt.Appendf(nil, "#!/bin/sh\n%s exec '%s' \"$@\"\n", setting, swarmProgram(r)), 0o755)))
	nodes := r.nodes(1)
	nodes[0].program = []string{"env", setting, dir + "/ibboot"}
	return func() (send, receive float64) {
		before := cpuTicks(r.server.Pid())
		share(nodes, "image")
		_, receive = watchEngines(nodes)
		expect(nodes, sum, bySwarm)
		return (cpuTicks(r.server.Pid()) - before) / 100, receive
	}
}

// aria2Pair returns a function that has one aria2 send the image to another. Their
// tracker is a file on nginx, which lists only the first.
func aria2Pair(r *room) func() (send, receive float64) {
	torrent, options := r.torrentFile("image"), []string{"--bt-exclude-tracker=*", "--bt-tracker=http://" + headAddr + "/announce"}
	listed := append(netip.MustParseAddr(headAddr).AsSlice(), 6881>>8, 6881&0xff)
	r.publish("announce", strings.NewReader("d8:intervali600e5:peers6:"+string(listed)+"e"), date)
	command := aria2(torrent, r.root+"/images", append(options, "--listen-port=6881", "--bt-seed-unverified=true")...)
	seeder := r.head.Daemon("listening on TCP port", command[0], command[1:]...)

	n, dir := r.nodes(1)[0], r.TempDir()
	n.AddAddr(eth0, n.address+"/24")
	n.Run("ip", "route", "add", "default", "via", n.gateway)
	// It writes to huge pages, as the engine does.
	inTmpfs := []string{"unshare", "--mount", "sh", "-c", `mount -t tmpfs -o huge=within_size tmpfs "$0" && exec "$@"`, dir}
	return func() (send, receive float64) {
		before := cpuTicks(seeder.Pid())
		n.start(append(inTmpfs, aria2(torrent, dir, append(options, "--seed-time=0", "--file-allocation=trunc", "--stop=300")...)...))
		if <-n.ended; n.err != nil {
			r.Fatalf("aria2: %v\n%s", n.err, &n.out)
		}
		return (cpuTicks(seeder.Pid()) - before) / 100, n.cpu().Seconds()
	}
}
