package nodedesc

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/linux/sysfs"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/retry"
)

// A write may send the subnet manager a trap, and thousands of nodes tend to have
// one fault together. So writes are late, few and spread out.
const (
	// A fault is published once it has lasted so long, and up to jitter more.
	holdOff = 30 * time.Second
	jitter  = 10 * time.Second
	// settle is how long a recovery or a change of fault must last to count. It
	// outlasts the start of a new attempt, in which no fault shows yet.
	settle = 10 * time.Second
	// The pause after each write doubles up to longestPause. It starts again from
	// holdOff when twice that has passed without a write.
	longestPause = 5 * time.Minute
)

// A device is an adapter, whose ports share one description.
type device struct {
	name     string
	dir      sysfs.Dir
	savePath string // holds the earlier text, for a process that takes over from this one
	status   *report.Status
	jitter   time.Duration
	pauses   *retry.Backoff

	firstSeen map[string]time.Time // of each code, since the node was last healthy
	lastStuck time.Time
	latest    string // the code that was seen last
	changed   time.Time

	earlier              *string // nil unless this process has replaced it
	lastWrite, nextWrite time.Time
	warned               bool
}

func newDevice(name string, dir sysfs.Dir, saveDir string, seed retry.Seed, status *report.Status) *device {
	return &device{
		name: name, dir: dir, savePath: filepath.Join(saveDir, name+".description"), status: status,
		jitter: time.Duration(seed.Rand().Int64N(int64(jitter))), pauses: retry.New(seed, holdOff, longestPause),
		firstSeen: map[string]time.Time{}, lastStuck: time.Now(),
	}
}

// healthy notes that the adapter has nothing to report at the moment.
func (d *device) healthy() {
	if time.Since(d.lastStuck) < settle+d.jitter/2 {
		return
	}
	clear(d.firstSeen)
	d.latest = ""
	if !d.warned { // otherwise only Stop tries again
		d.restore()
	}
}

// stuck notes the adapter's fault, and publishes it when that is due.
func (d *device) stuck(h holdup) {
	now := time.Now()
	d.lastStuck = now
	// A retry may yet succeed. And with no link, nobody could read the text.
	if h.retrying || h.code == report.NoLink {
		return
	}
	if d.latest != h.code {
		d.latest, d.changed = h.code, now
	}
	if d.firstSeen[h.code].IsZero() {
		d.firstSeen[h.code] = now
	}
	lasted := now.Sub(d.firstSeen[h.code])
	if lasted >= holdOff+d.jitter && !now.Before(d.nextWrite) {
		// The clock may have been set since the fault began.
		d.publish(Stuck{Code: h.code, Port: h.port, Since: now.Add(-lasted)})
	}
}

func (d *device) publish(fault Stuck) {
	current, err := d.read()
	if err != nil {
		return // the adapter is being reset, which the port reports
	}
	said, ours := Parse(current)
	if ours && (said.Code == fault.Code && said.Port == fault.Port || time.Since(d.changed) < settle) {
		return
	}
	if !ours {
		d.earlier = &current
		d.status.Warn(d.save(current))
	}
	if time.Since(d.lastWrite) > 2*longestPause {
		d.pauses.Reset()
	}
	d.lastWrite, d.nextWrite = time.Now(), time.Now().Add(d.pauses.Next())
	d.write(fault.String(), "for ibboot nodes")
}

// restore replaces a fault's text, even one that an earlier process has left.
// It leaves alone whatever another program has written since.
func (d *device) restore() {
	current, err := d.read()
	if _, ours := Parse(current); err != nil || !ours {
		return
	}
	if !d.write(d.earlierText(), "again") {
		return
	}
	if err := os.Remove(d.savePath); !errors.Is(err, fs.ErrNotExist) {
		d.status.Warn(err)
	}
}

// earlierText makes a text up if firmware has kept a fault's across a reset.
func (d *device) earlierText() string {
	if d.earlier != nil {
		return *d.earlier
	}
	if saved, err := os.ReadFile(d.savePath); err == nil {
		return string(saved)
	}
	return strings.TrimSpace(d.dir.Text("hca_type") + " " + d.name)
}

func (d *device) save(text string) error {
	if err := os.MkdirAll(filepath.Dir(d.savePath), 0o755); err != nil {
		return err
	}
	return os.WriteFile(d.savePath, []byte(text), 0o644)
}

func (d *device) read() (string, error) {
	text, err := os.ReadFile(string(d.dir.In("node_desc")))
	return strings.TrimSuffix(string(text), "\n"), err
}

// write warns of the first of a run of failures.
func (d *device) write(text, why string) (ok bool) {
	// An empty write would not reach the driver.
	err := os.WriteFile(string(d.dir.In("node_desc")), []byte(cmp.Or(text, "\x00")), 0o644)
	if err == nil {
		d.status.Printf("the node description of %s is %q %s", d.name, text, why)
	} else if !d.warned {
		d.status.Warn(fmt.Errorf("ibboot nodes may be wrong about this node: %w", err))
	}
	d.warned = err != nil
	return err == nil
}
