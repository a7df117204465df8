package swarm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/lab/fixture"
)

// A run is what one start of a whole room took.
type run struct {
	seconds float64 // until the last node had ended
	copies  float64 // of the image, that left the head
	link    float64 // the share of the time for which the head's link was full
	cores   float64 // the share of all cores' time that the nodes took
}

// measure times the nodes that start starts, and prints a line.
func (r *room) measure(name string, nodes []*node, size, rate float64, start func()) run {
	before, began := r.sent(), time.Now()
	start()
	var m run
	var cpu time.Duration
	for _, n := range nodes {
		<-n.ended
		m.seconds = max(m.seconds, n.endedAt.Sub(began).Seconds())
		cpu += n.cpu()
	}
	sent := r.sent() - before
	m.copies, m.link, m.cores = sent/size, sent/rate/m.seconds, cpu.Seconds()/m.seconds/float64(runtime.NumCPU())
	fmt.Printf("    %-22s %6.1f s %5.1f copies; head's link %3.0f%% busy, cores %3.0f%%\n", name, m.seconds, m.copies, 100*m.link, 100*m.cores)
	return m
}

// startHTTP starts a room of its own without the swarm. Its link is always full
// and its nodes are nearly idle, so other runs can go on meanwhile. The function
// returns how long it took, or the limit if it takes longer: the whole would be
// thirteen minutes.
func startHTTP(b *testing.B, count int, size int64, rate int) func(limit float64) (seconds float64) {
	r := newRoom(b)
	sum := r.publish("images/image", image(size, 1), date)
	r.limit(rate)
	nodes, began := r.nodes(count), time.Now()
	for _, n := range nodes {
		n.boot("image")
	}
	return func(limit float64) (seconds float64) {
		ctx, cancel := context.WithDeadline(b.Context(), began.Add(time.Duration(limit*float64(time.Second))))
		defer cancel()
		finished := 0
		for _, n := range nodes {
			select {
			case <-n.ended:
			case <-ctx.Done():
			}
			if n.hasEnded() {
				expect([]*node{n}, sum)
				finished, seconds = finished+1, max(seconds, n.endedAt.Sub(began).Seconds())
			} else {
				seconds = time.Since(began).Seconds()
			}
		}
		copies := r.sent() / float64(size)
		fmt.Printf("    %-22s %6.1f s %5.1f copies; %d had finished, and at that pace all would take %.0f s\n",
			fmt.Sprint("HTTP, ", count, " nodes"), seconds, copies, finished, seconds*max(float64(count)/copies, 1))
		return seconds
	}
}

func (n *node) hasEnded() bool {
	select {
	case <-n.ended:
		return true
	default:
		return false
	}
}

// cpu returns the processor time of a node that has ended, with its engine's.
func (n *node) cpu() time.Duration {
	return n.cmd.ProcessState.UserTime() + n.cmd.ProcessState.SystemTime()
}

func goal(b *testing.B, value float64, unit string, met bool, goal string) {
	b.ReportMetric(0, "ns/op")
	if b.ReportMetric(value, unit); !met {
		b.Errorf("%.2f %s; the goal is %s", value, unit, goal)
	}
}

// BenchmarkSwarmRoom starts all nodes at once, behind a slow head. The file and
// the rate are small, so that two cores can play 64 nodes.
func BenchmarkSwarmRoom(b *testing.B) {
	const size, rate = 12 * mib, mib
	finishHTTP := startHTTP(b, 64, size, rate)
	r := newRoom(b)
	sum := r.publish("images/image", image(size, 1), date)
	r.serve("image")
	r.limit(rate)
	nodes := r.nodes(64)
	shared := func(nodes []*node) run {
		var runs []run
		for range 3 {
			runs = append(runs, r.measure(fmt.Sprint("swarm, ", len(nodes), " nodes"), nodes, size, rate, func() { share(nodes, "image") }))
			expect(nodes, sum)
		}
		slices.SortFunc(runs, func(a, b run) int { return cmp.Compare(a.seconds, b.seconds) })
		return runs[1]
	}
	few, all := shared(nodes[:8]), shared(nodes)
	goal(b, all.copies, "copies", all.copies <= 6, "at most 6")
	goal(b, all.seconds/few.seconds, "x-8-nodes", all.seconds <= 2*few.seconds, "at most 2")
	goal(b, 100*all.link, "%-link", all.link >= 2./3, "at least two thirds, or the link was not the limit")
	goal(b, 100*all.cores, "%-cores", all.cores < min(all.link, 0.9), "less than 90 and than the link's share, or they were the limit")

	// aria2 is given the torrent, so it asks the boot server nothing. It seeds on for
	// 3 s, as a node may, and those are taken off its time.
	torrent := r.torrentFile("image")
	var dirs []string
	for _, n := range nodes {
		n.AddAddr(eth0, n.address+"/24")
		n.Run("ip", "route", "add", "default", "via", n.gateway)
		dirs = append(dirs, r.root+"/"+n.address)
	}
	theirs := r.measure("aria2, 64 nodes", nodes, size, rate, func() {
		for i, n := range nodes {
			n.start(aria2(torrent, dirs[i], "--seed-time=0.05", "--stop=90"))
		}
	})
	for i, n := range nodes {
		if got := fmt.Sprintf("%x", sha256.Sum256([]byte(fixture.ReadFile(b, dirs[i]+"/image")))); n.err != nil || got != sum {
			b.Fatalf("aria2 got %s: %v\n%s", got, n.err, &n.out)
		}
	}
	b.ReportMetric((theirs.seconds-3)/all.seconds, "x-aria2")

	plain := finishHTTP(9 * all.seconds)
	goal(b, plain/all.seconds, "x-http-at-least", plain >= 8*all.seconds, "at least 8")
}

// BenchmarkSwarmAlone shows what the option costs a lone node, which has no peer
// to gain from.
func BenchmarkSwarmAlone(b *testing.B) {
	r := newRoom(b)
	sum := r.publish("images/image", image(gib, 1), date)
	r.serve("image")
	nodes := r.nodes(1)
	timed := func(server string) float64 {
		began := time.Now()
		nodes[0].boot("image", "-swarm", server)
		expect(nodes, sum)
		return nodes[0].endedAt.Sub(began).Seconds()
	}
	timed("") // the first run takes memory from a virtual machine's host
	for _, link := range []struct {
		name         string
		rate, rounds int
	}{{"open", 0, 7}, {"170MiBps", 170 * mib, 3}, {"50MiBps", 50 * mib, 3}} {
		b.Run(link.name, func(b *testing.B) {
			if link.rate > 0 {
				r.limit(link.rate)
			}
			var plain, shared []float64
			for range link.rounds {
				plain, shared = append(plain, timed("")), append(shared, timed(headAddr))
			}
			ratio := summarize("with swarm=", shared) / summarize("HTTP", plain)
			goal(b, ratio, "x-http-time", ratio <= 1.25, "at most 1.25")
		})
	}
}

// summarize prints a line about some seconds, and returns their median.
func summarize(name string, seconds []float64) float64 {
	slices.Sort(seconds)
	n := len(seconds)
	fmt.Printf("    %-28s %6.3f s (%.3f to %.3f, %d runs)\n", name, seconds[n/2], seconds[0], seconds[n-1], n)
	return seconds[n/2]
}

// BenchmarkSwarmEngine measures the engine's memory and processor time. Only
// nginx is held back, so the swarm goes as fast as the cores allow.
func BenchmarkSwarmEngine(b *testing.B) {
	for _, c := range []struct {
		size  int64
		nodes int
	}{{200 * mib, 1}, {200 * mib, 12}, {520 * mib, 12}, {2 * gib, 1}, {2 * gib, 2}} {
		b.Run(fmt.Sprintf("%dMiB-%dnodes", c.size/mib, c.nodes), func(b *testing.B) {
			r := newRoom(b, "limit_rate 100k;")
			sum := r.publish("images/image", image(c.size, 1), date)
			r.serve("image")
			nodes := r.nodes(c.nodes)
			began := time.Now()
			share(nodes, "image")
			peak, cpu := watchEngines(nodes)
			expect(nodes, sum, "with the swarm")
			perGiB := cpu / float64(c.nodes) / (float64(c.size) / gib)
			fmt.Printf("    %4d MiB, %2d nodes      %5.1f s; each engine at most %.1f MiB, and %.2f s of processor time a GiB\n",
				c.size/mib, c.nodes, time.Since(began).Seconds(), peak, perGiB)
			b.ReportMetric(perGiB, "cpu-s/GiB")
			goal(b, peak, "MiB", peak > 0 && peak <= 64, "at most 64")
		})
	}
}

// watchEngines returns, when the nodes have ended, the most resident memory that
// an engine had, in MiB, and the processor seconds of all engines.
func watchEngines(nodes []*node) (peak, cpu float64) {
	ticks := map[int]float64{}
	for running := slices.Clone(nodes); len(running) > 0; time.Sleep(20 * time.Millisecond) {
		running = slices.DeleteFunc(running, func(n *node) bool {
			if pid := n.engine(); pid != 0 && procNumber(pid, "oom_score_adj", "") == 1000 { // so it is no longer a copy of ibboot
				peak, ticks[pid] = max(peak, procNumber(pid, "status", "VmHWM:")/1024), max(ticks[pid], cpuTicks(pid))
			}
			return n.hasEnded()
		})
	}
	for _, n := range ticks {
		cpu += n / 100
	}
	return peak, cpu
}

// cpuTicks returns a process's user and system time, or zero if it has gone.
func cpuTicks(pid int) float64 {
	var user, system float64
	if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err == nil {
		if _, err := fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " "), &user, &system); err == nil {
			return user + system
		}
	}
	return 0
}
