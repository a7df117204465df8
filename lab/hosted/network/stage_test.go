package network

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/netns"
)

var longAgo = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// replace writes files with a date that is old enough to show a change.
func replace(t *testing.T, root string, days int, files fixture.Files) {
	for name, content := range files {
		check(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o644))
		check(t, os.Chtimes(filepath.Join(root, name), time.Time{}, longAgo.AddDate(0, 0, days)))
	}
}

// A stager is a node in service, and its head.
type stager struct {
	*netns.System
	t         *testing.T
	root      string
	web, dhcp *netns.Server
}

func newStager(t *testing.T, files fixture.Files) stager {
	head, node := netns.Pair(t)
	node.AddAddr(eth0, "192.0.2.7/24")
	s := stager{System: node.System(), t: t, root: t.TempDir()}
	replace(t, s.root, 0, stock)
	replace(t, s.root, 0, files)
	s.web = head.Nginx(s.root)
	s.dhcp = head.Dnsmasq(pool, bootFile)
	return s
}

// stage returns all that ibboot stage prints.
func (s stager) stage(options ...string) (string, error) {
	stdout, stderr, err := s.Exec(fixture.Program(s.t, "./cmd/ibboot"), append([]string{"stage"}, options...)...)
	return stdout + stderr, err
}

func (s stager) staged(options ...string) (r ibboot.Staged) {
	s.t.Helper()
	output, err := s.stage(append(options, "-json")...)
	if err != nil || json.Unmarshal([]byte(output), &r) != nil {
		s.t.Fatalf("%v\n%s", err, output)
	}
	return r
}

func (s stager) refused(options []string, why ...string) string {
	s.t.Helper()
	output, err := s.stage(options...)
	if contains(s.t, output, why...); err == nil {
		s.t.Errorf("it succeeded:\n%s", output)
	}
	return output
}

var onEth0 = []string{"-port", eth0}

func TestStageKeepsTheRootImageAndLeavesTheNetworkAlone(t *testing.T) {
	t.Parallel()
	image := fixture.Noise(3 << 20)
	s := newStager(t, fixture.Files{"boot.ipxe": "#!ipxe\nkernel kernel root=live:" + headURL + "/root\ninitrd initrd\nboot\n", "root": image})
	before := state(s.Namespace)
	r := s.staged(onEth0...)
	if want := int64(len(image) + len(stock["kernel"]) + len(stock["initrd"])); r.Image.SHA256 != fixture.Hash(image) || r.Size != want || r.Warnings == nil {
		t.Errorf("got %+v", r)
	}
	s.dhcp.Await("DHCPOFFER")
	if after := state(s.Namespace); after != before {
		t.Errorf("the network has changed from\n%s\nto\n%s", before, after)
	}
	if log := s.dhcp.Log(); !strings.Contains(log, "DHCPOFFER") || strings.Contains(log, "DHCPREQUEST") || strings.Contains(log, "DHCPRELEASE") {
		t.Errorf("the server's leases may have changed:\n%s", log)
	}
	contains(t, s.Run("sh", "-c", "stat -c %a /run/ibboot /run/ibboot/stage /run/ibboot/stage/* | sort -u | xargs"), "600 700")

	output, err := s.stage("-verbose", "-port", eth0)
	if check(t, err); strings.Count(output, ": staged, and unchanged") != 3 {
		t.Errorf("a second run said\n%s", output)
	}
	output, err = s.stage("-clear")
	if check(t, err); output != "nothing is staged\n" || s.Run("ls", "/run/ibboot") != "" {
		t.Errorf("-clear said %q, and left %q", output, s.Run("ls", "/run/ibboot"))
	}
}

func TestStageGoesByTheRecordOfTheBoot(t *testing.T) {
	t.Parallel()
	site := fixture.NewSite(t)
	signed := site.Sign(fixture.Files{"own.ipxe": "#!ipxe\nkernel kernel mac=${mac} build=${ibboot-build}\ninitrd initrd\nboot\n", "kernel": stock["kernel"], "initrd": stock["initrd"]})
	s := newStager(t, signed)
	s.refused(nil, "no-adapter: ", "with -port; these have an address: eth0")

	record, err := json.Marshal(map[string]any{
		"version": 1, "build": "0123456789ab", "keys": strings.Fields(fixture.ReadFile(t, site.Key))[6:],
		"defaults": []string{"port=" + strings.TrimSpace(s.Run("cat", "/sys/class/net/eth0/address")), "mac=02:00:00:00:00:07", "url=" + headURL + "/own.ipxe"},
	})
	check(t, err)
	s.Run("cp", fixture.TempFile(t, string(record)), "/run/ibboot/boot.json")
	if r := s.staged(); r.Cmdline != "mac=02:00:00:00:00:07 build=0123456789ab" {
		t.Errorf("the command line is %q", r.Cmdline)
	}
	s.refused([]string{"-url", headURL + "/boot.ipxe"}, "bad-signature: ")
	// The file is the same, and its signature no longer is.
	replace(t, s.root, 1, fixture.Files{"initrd.minisig": signed["kernel.minisig"]})
	s.refused(nil, "bad-signature: ", "initrd: it does not match")
}

// The fallback is there for a server that fails, and a boot would not have taken it.
func TestNoScriptCatchesALackOfRoom(t *testing.T) {
	t.Parallel()
	s := newStager(t, fixture.Files{"boot.ipxe": "#!ipxe\nkernel kernel\ninitrd large || initrd initrd\nboot\n", "large": fixture.Noise(3 << 20)})
	check(t, os.Truncate(filepath.Join(s.root, "large"), 1<<42))
	s.refused(onEth0, "too-large: staging needs at least 4096.00 GiB, which is over half of the available memory", "-dir")
	dir := t.TempDir()
	s.refused([]string{"-port", eth0, "-dir", dir}, "too-large: ")
	s.Run("sh", "-ec", "mkdir /run/small; mount -t tmpfs -o size=1m tmpfs /run/small")
	s.refused([]string{"-port", eth0, "-dir", "/run/small"}, "too-large: ", "/run/small/ibboot-stage does not have free")

	check(t, os.Truncate(filepath.Join(s.root, "large"), 3<<20))
	check(t, os.Chtimes(filepath.Join(s.root, "large"), time.Time{}, longAgo))
	if r := s.staged("-port", eth0, "-dir", dir); r.Folder != dir+"/ibboot-stage" || r.Image.Size != 3<<20 {
		t.Errorf("got %+v", r)
	}
}

// A boot would wait a quarter of an hour for this server.
func TestNoScriptCatchesAServerThatIsAway(t *testing.T) {
	t.Parallel()
	s := newStager(t, fixture.Files{"boot.ipxe": "#!ipxe\nkernel kernel\ninitrd " + headURL + ":81/initrd || initrd initrd\nboot\n"})
	s.refused(onEth0, "fetch-failed: ", "connection refused")
}

func TestStageConfiguresNoInterface(t *testing.T) {
	t.Parallel()
	s := newStager(t, nil)
	s.Cable("eth1", netns.New(t), eth0)
	s.Run("ip", "link", "set", "eth1", "down")
	s.refused([]string{"-port", "eth1"}, "no-carrier: the running system has no address", "these have an address: eth0")
	contains(t, s.Run("cat", "/sys/class/net/eth1/operstate"), "down")
}

func TestEqualResultsAreEqualText(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]string{
		"kernel kernel id=${mac}\ninitrd initrd\nboot": "staged Linux ",
		"chain ${mac:hexhyp}/${mac}":                   "fetch-failed: ",
		"exit":                                         "local-boot: ",
	} {
		s := newStager(t, fixture.Files{"boot.ipxe": "#!ipxe\n" + script + "\n"})
		var outputs [2]string
		for i := range outputs {
			output, err := s.stage("-port", eth0, "-mac", fmt.Sprint("02:00:00:00:00:0", i))
			outputs[i] = fmt.Sprint(output, err)
		}
		if outputs[0] != outputs[1] || !strings.HasPrefix(outputs[0], want) || strings.Count(outputs[0], "\n") > 6 {
			t.Errorf("two nodes say\n%s\nand\n%s", outputs[0], outputs[1])
		}
	}
}
