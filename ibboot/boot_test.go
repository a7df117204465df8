package ibboot

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/handoff"
	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
)

const (
	ipxeBinary = "\xea\x08\x00\xc0\x07\x90 PXE->EB:"
	testGUID   = 0x0002c90300aa0011
)

var testMAC = net.HardwareAddr{0x00, 0x02, 0xc9, 0xaa, 0x00, 0x11}

// A fakeLease is an InfiniBand port whose servers are on loopback.
type fakeLease struct {
	planNetwork                   // for the VLANs, which it has none of
	bootFiles   map[string]string // by user class
	class       string
	applyErr    error
}

func (l *fakeLease) Describe() env.Link          { return env.Link{Up: true, GUID: testGUID, MAC: testMAC} }
func (l *fakeLease) BootFile() (string, error)   { return l.bootFiles[l.class], nil }
func (*fakeLease) SetAddress(env.Address) error  { return nil }
func (l *fakeLease) Apply(context.Context) error { return l.applyErr }
func (*fakeLease) Close(bool) error              { return nil }

func (l *fakeLease) DHCP(_ context.Context, r env.DHCPRequest) error {
	if l.bootFiles[r.UserClass] == "" {
		return errors.New("no offer")
	}
	l.class = r.UserClass
	return nil
}

func (*fakeLease) Route() fetch.Route { return fetch.Route{HostName: "n001"} }

func (*fakeLease) WhileAlive(ctx context.Context, work func(context.Context) error) error {
	return work(ctx)
}

func (*fakeLease) WhyNoLease(context.Context) (string, error) { return "", nil }

func (*fakeLease) Handoff() (handoff.Link, error) {
	return handoff.Link{GUID: testGUID, MAC: testMAC, Parent: "ib0", Driver: "mlx5_core", Address: netip.MustParsePrefix("192.0.2.7/24")}, nil
}

// A trial is a dry run of one port against a server.
type trial struct {
	cfg    Config
	lease  fakeLease
	base   string
	events []Event
}

// newTrial serves the files, beside a kernel and an initrd. The boot file is "boot".
func newTrial(t *testing.T, files map[string]string) *trial {
	served := fstest.MapFS{"vmlinuz": {Data: sample.Native()}, "initrd": {Data: []byte("070701")}}
	for name, content := range files {
		served[name] = &fstest.MapFile{Data: []byte(content)}
	}
	server := httptest.NewServer(http.FileServerFS(served))
	t.Cleanup(server.Close)
	return &trial{base: server.URL + "/", lease: fakeLease{bootFiles: map[string]string{"": server.URL + "/boot"}}}
}

func scriptTrial(t *testing.T, script string) *trial {
	return newTrial(t, map[string]string{"boot": "#!ipxe\n" + script})
}

func (r *trial) run(t *testing.T) (outcome, error) {
	t.Helper()
	r.cfg.DryRun, r.cfg.Events = true, func(e Event) { r.events = append(r.events, e) }
	s, err := newSettings(r.cfg, image.Config{})
	if err != nil {
		t.Fatal(err)
	}
	return leasedMachinePort{heldLease: &r.lease, cfg: s, status: s.log.Status("mlx5_0/1")}.attempt(t.Context(), onlyTurn)
}

func (r *trial) logged(stage Stage, text string) bool {
	return slices.ContainsFunc(r.events, func(e Event) bool {
		return e.Port == "mlx5_0/1" && e.Stage == stage && strings.Contains(e.String(), text)
	})
}

func TestAnAttemptAppendsAndThenHandsOver(t *testing.T) {
	r := scriptTrial(t, `kernel vmlinuz BOOTIF=01-${mac:hexhyp} note="a -- b" -- single`+"\ninitrd initrd\nboot")
	r.cfg.Append = "quiet"
	o, err := r.run(t)
	if err != nil || o.tentative || o.Action != Boot {
		t.Fatalf("got %+v, %v", o, err)
	}
	if !strings.Contains(o.Cmdline, `BOOTIF=20-00-02-c9-03-00-aa-00-11 note="a -- b" quiet `) || !strings.HasSuffix(o.Cmdline, " -- single") {
		t.Errorf("the command line is %s", o.Cmdline)
	}
	if len(o.Initrds) < 2 || o.Initrds[0].URL != r.base+"initrd" || o.Initrds[1].URL != "" || o.Initrds[1].SHA256 == "" {
		t.Errorf("the initrds are %+v", o.Initrds)
	}
	if !r.logged(StageFiles, "/vmlinuz: ") || !r.logged(StageKexec, "hand-over: ") || !r.logged(StageScript, "times: ") {
		t.Errorf("the events are %+v", r.events)
	}
}

func TestAKernelWithNoInitrdIsGivenNone(t *testing.T) {
	o, err := scriptTrial(t, "chain vmlinuz ip=dhcp").run(t)
	if err != nil || len(o.Initrds) != 0 {
		t.Errorf("got %+v, %v", o.Result, err)
	}
}

func TestOnlyAnExitOrARebootIsTentative(t *testing.T) {
	for config, want := range map[string]string{
		"#!ipxe\nexit": "local-boot true", "#!ipxe\necho": "local-boot true", "#!ipxe\nreboot": "reboot true",
		"#!ipxe\nsanboot --drive 0x80": "local-boot false", "DEFAULT d\nLABEL d\nLOCALBOOT 0": "local-boot false",
		"#!ipxe\npoweroff": "poweroff false", "#!ipxe\nshell": "shell false",
	} {
		o, err := newTrial(t, map[string]string{"boot": config}).run(t)
		if err != nil || fmt.Sprint(o.Action, " ", o.tentative) != want {
			t.Errorf("%q gives %+v, %v; want %s", config, o, err, want)
		}
	}
}

func TestAnAbsentServerDoesNotSendANodeAway(t *testing.T) {
	const away = "chain --timeout 1 http://127.0.0.1:1/k"
	for _, test := range []struct {
		script string
		retry  bool
		obeyed bool
	}{
		{away + " || poweroff", true, false},
		{away + " || exit", true, false},
		{away + " || poweroff", false, true},
		{"chain missing || poweroff", true, true},
		{away + " || chain missing || poweroff", true, true},
	} {
		r := scriptTrial(t, test.script)
		r.cfg.Retry = test.retry
		o, err := r.run(t)
		if obeyed := err == nil && o.Action != Boot; obeyed != test.obeyed || o.inconclusive == obeyed || err != nil && report.Explain(err).Code != report.FetchFailed {
			t.Errorf("%+v gives %+v, %v", test, o.Result, err)
		}
	}
}

func TestAnIPXEBinaryBringsAnotherUserClass(t *testing.T) {
	files := map[string]string{"boot": ipxeBinary, "xnba": ipxeBinary, "script": "#!ipxe\nchain vmlinuz by=script"}
	for name, test := range map[string]struct {
		xnba, grendel, tinkerbell, pixiecore, userClass string
		boots                                           bool
	}{
		"xCAT":                     {xnba: "script", boots: true},
		"Grendel":                  {xnba: "boot", grendel: "script", boots: true},
		"a second binary":          {xnba: "xnba", grendel: "script", boots: true},
		"Tinkerbell":               {xnba: "boot", grendel: "boot", tinkerbell: "script", boots: true},
		"Pixiecore":                {xnba: "xnba", tinkerbell: "xnba", pixiecore: "script", boots: true},
		"no other answer":          {},
		"the operator's own class": {xnba: "script", userClass: "mine"},
	} {
		r := newTrial(t, files)
		r.cfg.UserClass = test.userClass
		for class, file := range map[string]string{"xNBA": test.xnba, "grendel": test.grendel, "Tinkerbell": test.tinkerbell, "pixiecore": test.pixiecore} {
			if file != "" {
				r.lease.bootFiles[class] = r.base + file
			}
		}
		o, err := r.run(t)
		if booted := err == nil && o.Cmdline == "by=script"; booted != test.boots || err != nil && report.Explain(err).Code != report.NotAKernel {
			t.Errorf("%s: got %+v, %v", name, o.Result, err)
		}
	}
}

func TestAPlanAndABootBothRefuseIbbootsOwnImage(t *testing.T) {
	own := strings.Repeat("0", 110) + image.Marker + "\x00" + strings.Repeat(" ", 512)
	for args, want := range map[string]string{"": "no-bootfile", `"ibboot.url=http://other/"`: ""} {
		r := newTrial(t, map[string]string{"boot": "#!ipxe\nkernel vmlinuz " + args + "\ninitrd own\nboot", "own": own})
		var booted, planned string
		if _, err := r.run(t); err != nil {
			booted = report.Explain(err).Code
		}
		_, err := Plan(t.Context(), Config{}, Question{BootFile: r.base + "boot"})
		if fault, ok := errors.AsType[*Fault](err); ok {
			planned = fault.Code
		}
		if booted != want || planned != want {
			t.Errorf("%q: a boot gives %q and a plan %q (%v), want %q", args, booted, planned, err, want)
		}
	}
}

func TestALeaseThatCannotBeAppliedEndsTheAttempt(t *testing.T) {
	r := scriptTrial(t, "chain vmlinuz")
	r.lease.applyErr = errors.New("no such device")
	if _, err := r.run(t); !errors.Is(err, r.lease.applyErr) || len(r.events) != 2 || r.events[0].Fault == nil || r.events[1].Result != report.SystemError {
		t.Errorf("got %v, after %v", err, r.events)
	}
}

func TestTheLogReachesSyslog(t *testing.T) {
	server, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { t.Log(server.Close()) }()
	r := scriptTrial(t, "echo hello\nexit")
	r.cfg.Syslog = server.LocalAddr().String()
	if _, err := r.run(t); err != nil {
		t.Fatal(err)
	}
	if err := server.SetReadDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	const summary = `<30>1 - n001 ibboot - - [ibboot@32473 stage="files" code="local-boot" result="local-boot"] mlx5_0/1: attempt 1: local-boot after `
	for line, buffer := "", make([]byte, 2048); !strings.HasPrefix(line, summary); {
		n, _, err := server.ReadFrom(buffer)
		if err != nil {
			t.Fatal(err)
		}
		line = string(buffer[:n])
	}

	r.cfg.Syslog = "dhcp"
	if _, err := r.run(t); err != nil || !r.logged(StageAdapter, "the lease names no log server") {
		t.Errorf("got %v, after %v", err, r.events)
	}
}

func TestAnEntryThatIsTooLargeWithItsRootImageIsLoadedWithout(t *testing.T) {
	r := newTrial(t, map[string]string{"boot": "#!ipxe\nkernel vmlinuz\ninitrd initrd\nboot", "root.img": "hsqs\x00\x01"})
	s, err := newSettings(Config{RootImage: "on", Handoff: "off", Append: "root=live:" + r.base + "root.img"}, image.Config{})
	if err != nil {
		t.Fatal(err)
	}
	var offered []int
	p := leasedMachinePort{heldLease: &r.lease, cfg: s, status: s.log.Status("")}
	b := boot{cfg: s, status: p.status, turn: onlyTurn, network: p, handOver: p.handOver, load: func(_ context.Context, entry payload.Entry) error {
		if offered = append(offered, len(entry.Initrds)); len(entry.Initrds) > 1 {
			return &payload.TooLargeError{What: "the initrd"}
		}
		return nil
	}}
	if o, err := b.run(t.Context()); err != nil || o.Action != Boot || fmt.Sprint(offered) != "[4 1]" {
		t.Errorf("got %v, after entries with %v initrds", err, offered)
	}
}
