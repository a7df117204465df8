package script_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf16"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/env/envtest"
)

var kernel = string(sample.BzImage())

// files are a volume's, by their paths.
type files map[string]string

// A volume is one whose files a test may still change.
type volume struct {
	*env.Volume
	files
	closed error
}

// fat finds a file whatever its letter case.
type fat struct{ all fstest.MapFS }

func (f fat) Open(name string) (fs.File, error) {
	for known := range f.all {
		if strings.EqualFold(known, name) || strings.HasPrefix(strings.ToLower(known), strings.ToLower(name)+"/") {
			name = known[:len(name)]
		}
	}
	return f.all.Open(name)
}

func (v *volume) open(context.Context) (fs.FS, error) {
	all := fstest.MapFS{}
	for name, content := range v.files {
		all[name] = &fstest.MapFile{Data: []byte(content)}
	}
	if v.Format == "vfat" {
		return fat{all}, v.closed
	}
	return all, v.closed
}

// A machine has disks in memory. Its first, sda, has an ESP and a /boot.
type machine struct {
	script.DiskConfig
	disks     []*env.Disk
	start     env.Start
	esp, boot *volume
	variables map[string]string
	refuse    error

	choice script.Choice
	log    strings.Builder
	warned bool
}

func newMachine() *machine {
	m := &machine{variables: map[string]string{}}
	m.Unattended, m.Node.Arch = true, "amd64"
	m.Disks = func(context.Context) ([]*env.Disk, error) { return m.disks, nil }
	m.Status = report.NewLog(func(e report.Event) { fmt.Fprintln(&m.log, e.Text); m.warned = m.warned || e.Warning != nil }).Status("")
	m.Variable = func(name, _ string) ([]byte, error) {
		if value, ok := m.variables[name]; ok {
			return []byte(value), nil
		}
		return nil, fs.ErrNotExist
	}
	sda := m.addDisk()
	m.esp, m.boot = addVolume(sda, "vfat", "ABCD-1234"), addVolume(sda, "xfs", "b007")
	m.start = env.Start{Disk: sda, Volume: m.esp.Volume}
	return m
}

func (m *machine) addDisk() *env.Disk {
	m.disks = append(m.disks, &env.Disk{Name: fmt.Sprintf("sd%c", 'a'+len(m.disks)), Table: "gpt", Content: bytes.NewReader(make([]byte, 512))})
	return m.disks[len(m.disks)-1]
}

func addVolume(d *env.Disk, format, uuid string) *volume {
	n := len(d.Volumes) + 1
	v := &volume{Volume: &env.Volume{Name: fmt.Sprint(d.Name, n), Partition: n, Format: format, UUID: uuid}, files: files{}}
	v.Open, d.Volumes = v.open, append(d.Volumes, v.Volume)
	return v
}

func (m *machine) useBIOS(code, prefix, early string) {
	m.start.Volume, m.start.Disk.Content = nil, bytes.NewReader(sample.BootDisk(code, prefix, early))
}

func (m *machine) press(keys string) {
	m.Unattended, m.Terminal = false, terminal{&envtest.Keyboard{Keys: keys}}
}

type terminal struct{ env.Console }

func (terminal) Shell(context.Context) error { return nil }

func wide(s string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		out = append(out, byte(unit), byte(unit>>8))
	}
	return string(out)
}

// run returns the files and the command line that are loaded, or "firmware: " and why.
func (m *machine) run(t testing.TB) (result string) {
	var loaded []*payload.File
	m.Load = func(_ context.Context, entry payload.Entry) error {
		loaded = entry.Files()
		for _, f := range loaded {
			result += f.URL.Host + f.URL.Path + " "
		}
		result += "| " + entry.Cmdline
		return m.refuse
	}
	var err error
	m.choice, err = script.RunDisk(t.Context(), m.DiskConfig, m.start)
	for _, f := range loaded {
		if _, err := f.ReadAt(make([]byte, 1), 0); err == nil {
			t.Errorf("%v is left open", f.URL)
		}
	}
	switch {
	case err == nil:
		return result
	case errors.Is(err, env.ErrNoLoader):
		return "no loader"
	case !errs.Has[*env.FirmwareError](err) || strings.Contains(err.Error(), "\n"):
		t.Errorf("%q is not one line that leaves it to the firmware", err)
	}
	return "firmware: " + err.Error()
}

// A diskCase changes a machine. It wants a whole result, or "firmware: " and a part of why.
type diskCase struct {
	change func(*machine)
	want   string
}

func runCases(t *testing.T, install func() *machine, cases map[string]diskCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			m := install()
			c.change(m)
			got := m.run(t)
			why, byFirmware := strings.CutPrefix(c.want, "firmware: ")
			if got != c.want && (!byFirmware || !strings.HasPrefix(got, "firmware: ") || !strings.Contains(got, why)) {
				t.Errorf("\ngot  %s\nwant %s\n%s", got, c.want, &m.log)
			}
		})
	}
}
