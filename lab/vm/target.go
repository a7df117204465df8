package vm

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/internal/wire"
)

// What a head serves unless the scenario says otherwise.
const (
	// Cmdline is the command line that Script gives the second kernel.
	Cmdline = "console=ttyS0 lab=booted"
	// Script is published as boot.ipxe, beside kernel and initrd.
	Script = "#!ipxe\nkernel kernel " + Cmdline + "\ninitrd initrd\nboot\n"
)

// stockPayload is /payload/data in every Initrd.
var stockPayload = fixture.Noise(65537)

// Target returns the content of the lab's second kernel: a bzImage with little
// more than a serial console and every initrd decompressor, so that it starts
// in a moment. It cannot load modules or use a network.
func Target(t T) string {
	t.Helper()
	return fixture.ReadFile(t, fixture.Must(t, target))
}

var target = sync.OnceValues(func() (string, error) {
	k, err := debian()
	if err != nil {
		return "", err
	}
	dir, err := fixture.Checkout()
	if err != nil {
		return "", err
	}
	series := strings.Join(strings.SplitN(k.Release, ".", 3)[:2], ".")
	recipe := []string{
		filepath.Join(dir, "lab/vm/target/build.sh"),
		"/usr/src/linux-source-" + series + ".tar.xz",
		filepath.Join(dir, "lab/vm/target/kernel.config"),
	}
	return cachedFrom("target", recipe, func(output string) error {
		fmt.Fprintln(os.Stderr, "lab: building a small second kernel; this takes a few minutes, once")
		_, err := fixture.Exec(filepath.Dir(output), "sh", append(recipe, output)...)
		return err
	})
})

// Initrd returns an initrd for a second kernel: an init that prints a Report,
// the file /payload/data, and the extra files.
func Initrd(t T, extra Files) string {
	t.Helper()
	return InitrdFor(t, "amd64", extra)
}

// InitrdFor is Initrd for another GOARCH.
func InitrdFor(t T, arch string, extra Files) string {
	t.Helper()
	files := Files{"init": fixture.ReadFile(t, fixture.ProgramFor(t, arch, "./lab/cmd/report")), "payload/data": stockPayload}
	maps.Copy(files, extra)
	return fixture.Archive(t, files)
}

// Report is what a second kernel found when it started. File names are relative
// to /payload and /marks.
type Report struct {
	wire.Report
	// At is the line on which it said so.
	At Line
}

// Report waits for the second kernel's report, and checks that /payload/data
// arrived whole.
func (g *Guest) Report() Report {
	g.t.Helper()
	r := Report{At: g.Wait(wire.ReportPrefix + `(.*)`)}
	fixture.Check(g.t, json.Unmarshal([]byte(r.At.Match[1]), &r.Report))
	if got, want := r.Payload["data"], fixture.Hash(stockPayload); got != want {
		g.t.Fatalf("%s: the second kernel's payload has the hash %q, want %s", g.name, got, want)
	}
	return r
}

// Boots is Report, and also checks that the second kernel's command line holds
// args, as whole words in that order. The hand-over may have added others.
func (g *Guest) Boots(args string) Report {
	g.t.Helper()
	r := g.Report()
	if !strings.Contains(" "+r.Cmdline+" ", " "+args+" ") {
		g.t.Fatalf("%s: the second kernel's command line is %q, which lacks %q", g.name, r.Cmdline, args)
	}
	return r
}
