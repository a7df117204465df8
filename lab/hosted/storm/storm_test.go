package storm

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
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

var nodeCount = flag.Int("nodes", 0, "how many nodes start at once, in place of the usual number; a bridge has 1023 ports")

const (
	headAddr = "198.18.0.1"
	// outage is near a dry run's patience: some nodes resume, and some start again.
	outage = 4 * time.Second

	// loss drops 30% of DHCP packets each way, and counts before and after.
	loss = `table ip loss {
		chain in  { type filter hook input  priority 0; udp dport 67 counter numgen random mod 100 < 30 counter drop; }
		chain out { type filter hook output priority 0; udp sport 67 counter numgen random mod 100 < 30 counter drop; }
	}`
)

var files = map[string]string{
	"boot.ipxe": "#!ipxe\nkernel kernel address=${ip}\ninitrd initrd\nboot\n",
	"kernel":    string(sample.BzImage()),
	"initrd":    fixture.Noise(519317),
}

func TestStorm(t *testing.T)      { t.Log(storm(t, cmp.Or(*nodeCount, 250))) }
func BenchmarkStorm(b *testing.B) { fmt.Println(storm(b, cmp.Or(*nodeCount, 1000))) }

// storm runs the nodes, checks what each would boot, and says how it went.
func storm(t testing.TB, nodes int) string {
	root := t.TempDir()
	for name, content := range files {
		check(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o644))
	}
	head := netns.New(t)
	head.Sysctl("ipv6/conf/default/disable_ipv6", "1")
	head.Bridge("br0")
	head.AddAddr("br0", headAddr+"/16")
	head.Run("nft", loss)
	head.Dnsmasq("dhcp-range=198.18.1.0,198.18.8.255,255.255.0.0,1h", "dhcp-lease-max=2048", "quiet-dhcp",
		"dhcp-boot=http://"+headAddr+"/boot.ipxe")
	// The cap makes each download last, so that the outage cuts many off.
	web := head.Nginx(root, "limit_rate 256k;")

	power, button, err := os.Pipe()
	check(t, err)
	done := make(chan *node, nodes)
	for range nodes {
		startNode(t, head, power, done)
	}
	check(t, power.Close())
	check(t, button.Close())
	began := time.Now()

	addresses, heldUp := map[string]bool{}, 0
	for i := range nodes {
		if i == nodes/10 {
			web.Stop()
			time.Sleep(outage)
			web.Start()
		}
		n := <-done
		addresses[n.booted(t).Cmdline] = true
		if strings.Contains(n.log.String(), "fetch-failed") {
			heldUp++
		}
	}
	took := time.Since(began)
	if len(addresses) != nodes || heldUp == 0 {
		t.Errorf("%d nodes had %d addresses, and %d met the outage", nodes, len(addresses), heldUp)
	}

	web.Stop()
	packets, lost := countLoss(t, head)
	requests, resumed, peak := countRequests(t, web)
	return fmt.Sprintf("%d nodes booted in %.1f s; %d of %d DHCP packets were lost; %d nodes met the web server's %v outage; "+
		"it served %d requests, %d of them resumptions, and at its peak %d a second",
		nodes, took.Seconds(), lost, packets, heldUp, outage, requests, resumed, peak)
}

type node struct {
	result, log bytes.Buffer
	err         error
}

// startNode starts a node that waits for power to end, and is then sent to done.
func startNode(t testing.TB, head *netns.Namespace, power *os.File, done chan<- *node) {
	machine := netns.New(t)
	machine.Sysctl("ipv6/conf/default/disable_ipv6", "1")
	port := head.Plug("br0", machine, netns.Interface)
	// Every node hears every reply, as on IPoIB. Copying each request to a
	// thousand nodes as well would only burn the host's time.
	check(t, head.Do(func() error {
		return netlink.LinkSetIsolated(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: port}}, true)
	}))

	n := new(node)
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe")
	cmd.Env = append(cmd.Environ(), asNode+"=1", "GOMAXPROCS=1")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = power, &n.result, &n.log
	check(t, machine.Start(cmd))
	go func() {
		n.err = cmd.Wait()
		done <- n
	}()
}

var kernelHash, initrdHash = fixture.Hash(files["kernel"]), fixture.Hash(files["initrd"])

func (n *node) booted(t testing.TB) (r ibboot.Result) {
	if n.err != nil || json.Unmarshal(n.result.Bytes(), &r) != nil ||
		r.Kernel.SHA256 != kernelHash || len(r.Initrds) != 1 || r.Initrds[0].SHA256 != initrdHash {
		t.Fatalf("a node ended with %v and %s\n%s", n.err, &n.result, &n.log)
	}
	return r
}

func countLoss(t testing.TB, head *netns.Namespace) (packets, lost int) {
	rules := head.Run("nft", "list", "ruleset")
	for _, match := range regexp.MustCompile(`packets (\d+) .* packets (\d+)`).FindAllStringSubmatch(rules, -1) {
		packets, lost = packets+number(t, match[1]), lost+number(t, match[2])
	}
	if lost*5 <= packets {
		t.Errorf("too few packets were lost:\n%s", rules)
	}
	return packets, lost
}

// countRequests reads nginx's log, which has a line as each request ends.
func countRequests(t testing.TB, web *netns.Server) (requests, resumed, peak int) {
	bySecond := map[string]int{}
	for line := range strings.Lines(fixture.ReadFile(t, web.Path("access.log"))) {
		second, _, _ := strings.Cut(line, ".")
		bySecond[second]++
		requests++
		if f := strings.Fields(line); f[2] == "206" && f[5] == "/initrd" && number(t, f[3]) < len(files["initrd"]) {
			resumed++
		}
	}
	return requests, resumed, slices.Max(slices.Collect(maps.Values(bySecond)))
}

func number(t testing.TB, s string) int {
	n, err := strconv.Atoi(s)
	check(t, err)
	return n
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
