package nodedesc

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibboot/ibboot/internal/linux/sysfs"
	"github.com/ibboot/ibboot/internal/report"
)

const (
	original = "MT4119 ConnectX5   Mellanox Technologies"
	due      = holdOff + jitter + 2*time.Second  // by when a fault is published
	settled  = settle + jitter/2 + 2*time.Second // by when a recovery is
)

// A node has the adapters a and b, and runs in fake time.
type node struct {
	*Publisher
	t     *testing.T
	log   *report.Log
	ports []Port

	mu    sync.Mutex
	lines []string // of the Publisher
}

func onNode(t *testing.T, test func(*testing.T, *node)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(morning))
		n := &node{t: t}
		n.log = report.NewLog(func(e report.Event) {
			n.mu.Lock()
			defer n.mu.Unlock()
			if e.Port == "" {
				n.lines = append(n.lines, e.Text)
			}
		})
		n.restart(sysfs.Dir(t.TempDir()), t.TempDir())
		n.put("a", original)
		n.put("b", original)
		defer func() { n.Stop() }()
		test(t, n)
	})
}

// restart is the death of the process, and the start of another.
func (n *node) restart(class sysfs.Dir, saveDir string) {
	if n.Publisher != nil && n.cancel != nil {
		n.cancel()
		n.worker.Wait()
	}
	n.Publisher, n.ports = NewPublisher(n.log.Status("")), nil
	n.class, n.saveDir = class, saveDir
}

func (n *node) put(device, text string) {
	n.t.Helper()
	dir := string(n.class.In(device))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		n.t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "node_desc"), []byte(text+"\n"), 0o644); err != nil {
		n.t.Fatal(err)
	}
}

// port adds a port, and begins an attempt on it.
func (n *node) port(device string, number int) *report.Status {
	s := n.log.Status("port")
	s.Begin(time.Now())
	n.ports = append(slices.Clip(n.ports), Port{Device: device, Number: number, Status: s})
	n.Watch(n.ports)
	return s
}

func (n *node) says(device, prefix string) {
	n.t.Helper()
	synctest.Wait()
	if got := n.class.In(device).Text("node_desc"); !strings.HasPrefix(got, prefix) {
		n.t.Errorf("after %v, %s says %q, want %q", time.Since(morning), device, got, prefix)
	}
}

func (n *node) wrote(least, most int) {
	n.t.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.lines) < least || len(n.lines) > most {
		n.t.Errorf("want %d to %d writes, got %d: %q", least, most, len(n.lines), n.lines)
	}
}

func wait(s *report.Status, code string) { s.Wait(report.Port, report.NewFault(code, "http://secret")) }

// fail ends an attempt after so long in its script, and pauses before the next.
func fail(s *report.Status, code string, took, pause time.Duration) {
	s.Enter(report.Script)
	time.Sleep(took)
	s.End(context.Background(), report.NewFault(code, "http://secret"))
	time.Sleep(pause)
	s.Begin(time.Now())
}

func TestALastingFaultIsWrittenOnceAndTakenBack(t *testing.T) {
	onNode(t, func(_ *testing.T, n *node) {
		s := n.port("a", 1)
		wait(s, report.NoSM)
		time.Sleep(holdOff)
		n.says("a", original)
		time.Sleep(due - holdOff)
		n.says("a", "ibboot no-sm port=1 since=2026-03-01T09:30:01Z")
		time.Sleep(time.Hour)
		n.wrote(1, 1)
		s.ClearWait(report.Port)
		time.Sleep(settled)
		n.says("a", original)
		n.Stop()
		n.wrote(2, 2)
	})
}

func TestHealthyBootsWriteNothing(t *testing.T) {
	for name, boot := range map[string]func(*node){
		"slow in every layer": func(n *node) {
			s := n.port("a", 1)
			wait(s, report.NoLink)
			time.Sleep(time.Minute)
			for _, code := range []string{report.NoSM, report.NoCarrier, report.NoDHCP} {
				wait(s, code)
				time.Sleep(25 * time.Second)
			}
			s.ClearWait(report.Port)
		},
		"with spare ports that have faults": func(n *node) {
			n.port("a", 1)
			wait(n.port("a", 2), report.NoSM)
			wait(n.port("b", 1), report.NoDHCP)
		},
		"by Ethernet": func(n *node) {
			n.port("", 1)
			wait(n.port("a", 1), report.NoSM)
		},
		"with a long download after one failure": func(n *node) {
			s := n.port("a", 1)
			fail(s, report.FetchFailed, time.Minute, 2*time.Second)
			s.Enter(report.Files)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onNode(t, func(_ *testing.T, n *node) {
				boot(n)
				time.Sleep(time.Hour)
				n.Stop()
				n.wrote(0, 0)
			})
		})
	}
}

func TestRetriesAreOneFault(t *testing.T) {
	for _, took := range []time.Duration{time.Second, 5 * time.Minute} {
		onNode(t, func(_ *testing.T, n *node) {
			s := n.port("a", 1)
			for range 20 {
				fail(s, report.BadSignature, took, 15*time.Second)
			}
			n.says("a", "ibboot bad-signature ")
			n.wrote(1, 1)

			s.Enter(report.Files) // mended, but slow
			time.Sleep(2*took + 10*time.Second + settled)
			n.says("a", original)
		})
	}
}

func TestAChangeOfFaultIsFollowed(t *testing.T) {
	onNode(t, func(_ *testing.T, n *node) {
		s := n.port("a", 1)
		for _, code := range []string{report.NoSM, report.PKeyMissing, report.NoDHCP} {
			wait(s, code)
			time.Sleep(time.Minute)
			n.says("a", "ibboot "+code)
		}
		n.Stop()
		n.says("a", original)
	})
}

func TestFlappingCostsFewWrites(t *testing.T) {
	for _, period := range []time.Duration{3 * time.Second, 20 * time.Second, time.Minute} {
		for _, other := range []string{report.NoDHCP, report.NoLink, ""} {
			onNode(t, func(_ *testing.T, n *node) {
				s := n.port("a", 1)
				for time.Since(morning) < time.Hour {
					wait(s, report.NoSM)
					time.Sleep(period)
					if s.ClearWait(report.Port); other != "" {
						wait(s, other)
					}
					time.Sleep(period)
				}
				if other == "" {
					n.wrote(0, 2*28) // each may be taken back
				} else {
					n.wrote(1, 28) // 15, 30, 60 and 120 s apart at the least, and then 150 s
				}
			})
		}
	}
}

func TestEachAdapterNamesItsFurthestPort(t *testing.T) {
	onNode(t, func(_ *testing.T, n *node) {
		wait(n.port("a", 1), report.NoSM)
		second := n.port("a", 2)
		wait(second, report.NoDHCP)
		wait(n.port("b", 1), report.PKeyMissing)
		time.Sleep(due)
		n.says("a", "ibboot no-dhcp port=2 ")
		n.says("b", "ibboot pkey-missing port=1 ")

		wait(second, report.FetchFailed)
		time.Sleep(due)
		n.says("a", "ibboot fetch-failed port=2 ")
		n.says("b", original)
	})
}

func TestAPortWithNoLinkHidesNoFault(t *testing.T) {
	onNode(t, func(_ *testing.T, n *node) {
		wait(n.port("a", 1), report.NoLink)
		wait(n.port("a", 2), report.SystemError)
		time.Sleep(due)
		n.says("a", "ibboot system-error port=2 ")
	})
}

func TestFaultsThatAreNoWaitAndNoFailure(t *testing.T) {
	for code, end := range map[string]func(*node, *report.Status){
		report.FetchFailed: func(_ *node, s *report.Status) { s.Caught(report.NewFault(report.FetchFailed, "404")) },
		report.LocalBoot: func(n *node, s *report.Status) {
			n.port("b", 1) // it had a lease, and never had its turn
			s.Conclude(report.LocalBoot)
			n.Idle()
		},
		report.Stopped: func(n *node, s *report.Status) {
			ctx, cancel := context.WithTimeout(context.Background(), 0)
			defer cancel()
			s.End(ctx, ctx.Err())
			n.Idle()
		},
	} {
		onNode(t, func(_ *testing.T, n *node) {
			end(n, n.port("a", 1))
			time.Sleep(due)
			n.says("a", "ibboot "+code)
			n.says("b", original)
		})
	}
}

func TestANewProcessTakesOver(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		wait(n.port("a", 1), report.NoSM)
		time.Sleep(due)
		n.restart(n.class, n.saveDir)
		wait(n.port("a", 1), report.NoSM)
		time.Sleep(time.Hour)
		n.wrote(1, 1)
		n.Stop()
		n.says("a", original)

		// Firmware has kept a fault across a reset, and the node now boots at once.
		n.put("a", "ibboot no-sm port=1")
		n.restart(n.class, t.TempDir())
		n.port("a", 1)
		n.Stop()
		if got := n.class.In("a").Text("node_desc"); got != "a" {
			t.Errorf("a says %q", got)
		}
	})
}

func TestAnotherProgramsTextIsKept(t *testing.T) {
	onNode(t, func(_ *testing.T, n *node) {
		wait(n.port("a", 1), report.NoSM)
		time.Sleep(due)
		synctest.Wait()
		n.put("a", "n001 mlx5_0")
		time.Sleep(due)
		n.says("a", "ibboot no-sm")
		n.Stop()
		n.says("a", "n001 mlx5_0")
	})
}

func TestARefusedWriteIsWarnedOfOnce(t *testing.T) {
	onNode(t, func(t *testing.T, n *node) {
		// Even root can only read this file.
		path := string(n.class.In("a", "node_desc"))
		if err := os.Remove(path); err != nil {
			t.Fatal(err)
		}
		if err := os.Symlink("/proc/version", path); err != nil {
			t.Fatal(err)
		}
		wait(n.port("a", 1), report.NoSM)
		time.Sleep(time.Hour)
		n.Stop()
		if n.wrote(1, 1); !strings.HasPrefix(n.lines[0], "warning: ") {
			t.Errorf("logged %q", n.lines)
		}
	})
}
