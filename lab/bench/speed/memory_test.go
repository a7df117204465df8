package speed

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/netns"
)

// BenchmarkMemory runs the real program from DHCP to just short of kexec.
func BenchmarkMemory(b *testing.B) {
	const (
		limit = 32.0
		same  = 2.0 // MiB, for the Go runtime's threads and its collector's timing
	)
	program := fixture.ProgramFor(b, runtime.GOARCH, "./cmd/ibboot")
	var medians []float64
	for _, size := range []int64{200 * mib, 2 * gib} {
		t := newTrack(b, size)
		script := t.script("#sha256=" + t.sum)
		t.head.Nginx(t.dir)
		t.head.Dnsmasq("dhcp-range=192.0.2.10,192.0.2.99", "dhcp-boot="+script)
		peaks := []float64{t.peakMemory(program), t.peakMemory(program), t.peakMemory(program)}
		slices.Sort(peaks)
		fmt.Printf("    RssAnon with %4d MiB    %7.1f MiB (%.1f to %.1f, 3 runs)\n", size/mib, peaks[1], peaks[0], peaks[2])
		if medians = append(medians, peaks[1]); peaks[2] > limit {
			b.Errorf("ibboot took %.1f MiB; the goal is at most %v", peaks[2], limit)
		}
	}
	growth := medians[1] - medians[0]
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(medians[1], "MiB-RssAnon")
	b.ReportMetric(growth, "MiB-growth")
	if growth > same {
		b.Errorf("the larger file took %.1f MiB more", growth)
	}
}

// peakMemory returns the most RssAnon that a dry run had, in MiB.
func (t *track) peakMemory(program string) float64 {
	var out, log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, "boot", "-dry-run", "-json", "-port", netns.Interface)
	cmd.Stdout, cmd.Stderr = &out, &log
	must(t.B, t.node.Start(cmd))
	var peak float64
	for {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
		must(t.B, err)
		_, line, running := strings.Cut(string(status), "RssAnon:")
		if !running {
			break
		}
		var kib float64
		_, err = fmt.Sscan(line, &kib)
		must(t.B, err)
		peak = max(peak, kib/1024)
		time.Sleep(2 * time.Millisecond)
	}
	if err := cmd.Wait(); err != nil || initrdSum(out.Bytes()) != t.sum {
		t.Fatalf("the dry run went wrong: %v\n%s%s", err, &out, &log)
	}
	return peak
}
