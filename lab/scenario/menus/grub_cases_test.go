//go:build slow

package menus

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/internal/script/grub/grubtest"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/netns"
)

// The ibboot command asks real servers, which hand out the files that GRUB gets.
func TestGRUBCases(t *testing.T) {
	g, binary := startGRUB(t, "paused.0", "/grub", ""), buildGRUB(t, "/grub", "")
	write(t, g.root, "grub.0", binary)
	head, node := netns.Own(t), netns.New(t)
	head.Cable(netns.Interface, node, netns.Interface)
	head.AddAddr(netns.Interface, server+"/24")
	head.Nginx(g.root, "listen "+grubtest.HTTPPort[1:]+";")
	head.Dnsmasq("dhcp-range="+address+","+address+",255.255.255.0", "dhcp-boot=grub.0", "enable-tftp", "tftp-root="+g.root)
	names := map[string]string{}
	for _, name := range slices.Concat(grubtest.Kernels, grubtest.Initrds) {
		names[fixture.Hash(fixture.ReadFile(t, filepath.Join(g.root, name)))] = name
	}
	program := fixture.Program(t, "./cmd/ibboot")
	for _, c := range grubtest.Cases {
		t.Run(c.Name, func(t *testing.T) {
			c.Want = c.WantOf(dialectOf(t, binary))
			g.publish(t, c.Files())
			if got, _ := g.boot(t, 0); got != c.Want {
				t.Errorf("\nGRUB %q\nwant %q", got, c.Want)
			}
			stdout, log, err := node.Exec(program, "boot", "-dry-run", "-json", "-port", netns.Interface, "-mac", mac,
				"-platform", "pcbios", "-handoff", "off", "-timeout", "60")
			if got := dryRunResult(t, stdout, log, names); got != c.Want {
				t.Errorf("\nibboot %q\nwant   %q\n%v\n%s", got, c.Want, err, log)
			}
		})
	}
}

// Each case has a binary of its own, from grub-mkimage.
func TestGRUBLoaders(t *testing.T) {
	for _, c := range grubtest.LoaderCases {
		t.Run(c.Name, func(t *testing.T) {
			var options []string
			if c.Memdisk != nil {
				options = []string{"-m", fixture.TempFile(t, string(grubtest.Tar(c.Memdisk)))}
			}
			g, binary := startGRUB(t, grubtest.LoaderPath, c.Prefix, c.Early, options...), buildGRUB(t, c.Prefix, c.Early, options...)
			g.publish(t, c.Files())
			judged, _ := g.boot(t, 0)
			got, _, log := runLoader(t, c.Files(), grubtest.LoaderPath, binary, 0)
			if want := c.WantOf(dialectOf(t, binary)); judged != want || got != want {
				t.Errorf("\nGRUB   %q\nibboot %q\nwant   %q\n%s", judged, got, want, log)
			}
		})
	}
}

// dryRunResult spells a dry run's result as a grubtest.Case's Want. Names are those
// of the files, by their digests.
func dryRunResult(t *testing.T, stdout, log string, names map[string]string) string {
	var r ibboot.Result
	if stdout != "" {
		fixture.Check(t, json.Unmarshal([]byte(stdout), &r))
	}
	switch {
	case r.Action == ibboot.Boot:
		result := names[r.Kernel.SHA256]
		for _, initrd := range r.Initrds {
			result += " " + names[initrd.SHA256]
		}
		return result + " | " + r.Cmdline
	case r.Action != "":
		return string(r.Action)
	case strings.Contains(log, grubtest.Waits), strings.Contains(log, grubtest.BackAtMenu):
		return grubtest.Waits
	case strings.Contains(log, "GRUB config"):
		return grubtest.Nothing
	}
	return "no config"
}
