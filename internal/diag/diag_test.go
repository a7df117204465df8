package diag

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/dhcp"
	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/ipxe"
	"github.com/ibboot/ibboot/internal/kexec"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/pxelinux"
	"github.com/ibboot/ibboot/internal/sniff"
	"github.com/ibboot/ibboot/internal/trust"
	"github.com/ibboot/ibboot/smc"
)

const guid = 0x0002c90300aa0011

func port(state smc.State, keys ...smc.PKey) smc.Info {
	info := smc.Info{Port: smc.Port{LinkLayer: smc.InfiniBand, GUID: guid}, State: state, Physical: smc.Polling, SMLID: 1, PKeys: keys}
	if len(keys) > 0 {
		info.DefaultPKey = keys[0]
	}
	return info
}

// expect checks a fault's code, that it has a next step, and that its words hold
// each of facts.
func expect(t *testing.T, f *Fault, code string, facts ...string) {
	t.Helper()
	if f == nil || f.Code != code || len(f.Next) == 0 {
		t.Fatalf("got %#v, want %s with a next step", f, code)
	}
	words := f.Cause + "\n" + strings.Join(f.Next, "\n")
	for _, fact := range facts {
		if !strings.Contains(words, fact) {
			t.Errorf("%s lacks %q:\n%s", code, fact, words)
		}
	}
}

func TestTheLowestFaultIsNamed(t *testing.T) {
	leaf := &smc.Neighbour{Type: smc.Switch, GUID: 0xbb01, Description: "leaf-3", Port: 7}
	slow := port(smc.Active, 0xffff)
	slow.Rate, slow.SupportedRate = smc.Rate{Width: 1, Speed: "SDR", Gbps: 2.5}, smc.Rate{Width: 4, Speed: "QDR", Gbps: 40}

	expect(t, Fabric(Facts{Port: port(smc.Down), Want: 0x10, GroupErr: smc.ErrNoGroup}), NoLink, "Polling")
	expect(t, Fabric(Facts{Port: port(smc.Init), Want: 0x10, Neighbour: leaf}), NoSM, "port 7 of switch", "leaf-3")
	expect(t, Fabric(Facts{Port: port(smc.Armed)}), NoSM, "Armed")
	expect(t, Fabric(Facts{Port: port(smc.Active, 0xffff), GroupErr: smc.ErrNoAnswer}), NoSM, "LID 1")
	expect(t, Fabric(Facts{Port: port(smc.Active, 0xffff, 0x0020), Want: 0x10, GroupErr: smc.ErrNoGroup}), PKeyMissing, "0x0010", "0xffff 0x0020")
	expect(t, Fabric(Facts{Port: port(smc.Active)}), PKeyMissing, "index 0")
	expect(t, Fabric(Facts{Port: port(smc.Active, 0xffff, 0x8010), Want: 0x10, GroupErr: smc.ErrNoGroup}), NoGroup, "0x0010,ipoib")
	expect(t, Fabric(Facts{Port: slow, Group: &smc.Group{Gbps: 10, MTU: 2048, PortGbps: 2.5, PortMTU: 4096}}),
		GroupMismatch, "10 Gb/s", "2.5 Gb/s", "cable")

	healthy := Facts{Port: port(smc.Active, 0xffff, 0x0010), Want: 0x8010, Group: &smc.Group{Gbps: 10, MTU: 2048, PortGbps: 40, PortMTU: 4096}}
	if f := Fabric(healthy); f != nil {
		t.Errorf("a healthy port has the fault %v", f)
	}
}

func TestAdapter(t *testing.T) {
	present := []smc.Port{{Device: "mlx5_0", Number: 1, LinkLayer: smc.InfiniBand, GUID: guid}}
	expect(t, Adapter(nil, nil, nil), NoAdapter, "no RDMA port")
	expect(t, Adapter([]string{"mlx5_1"}, present, nil), NoAdapter, "mlx5_1", "mlx5_0/1", "port option")
	expect(t, Adapter(nil, nil, []*Fault{fault("", "0000:3b:00.0 needs hfi1", "use -drivers")}), NoAdapter, "needs hfi1", "-drivers")
}

func TestDHCPFaultsSayWhatWasSent(t *testing.T) {
	asked := dhcp.Config{Interface: "ib0", Identity: dhcp.InfiniBand(guid, "", nil)}
	const id = "ff:00:00:00:00:00:02:00:00:02:c9:00:00:02:c9:03:00:aa:00:11"
	expect(t, Lease(asked, dhcp.Status{Sent: 3}, 0x7fff), NoDHCP, id, "limited member", "dhcp-host=", "dhcpd")
	expect(t, Lease(asked, dhcp.Status{Sent: 3, Others: 9}, 0xffff), NoDHCP, "answers other nodes")
	if f := Lease(asked, dhcp.Status{}, 0xffff); strings.Contains(f.Cause, "limited") {
		t.Errorf("a full member is told: %v", f)
	}
	lease := &dhcp.Lease{Reply: dhcp.Reply{Server: netip.MustParseAddr("192.0.2.1")}}
	expect(t, BootFile(asked, lease), NoBootFile, "192.0.2.1", id)
	expect(t, BootFile(asked, &dhcp.Lease{}), NoBootFile, "static", "ibboot.url")
}

func TestTheDeepestCauseGivesTheCode(t *testing.T) {
	fetching := func(err error) error { return &fetch.Error{URL: "http://head/k", Err: err} }
	for code, causes := range map[string][]error{
		FetchFailed:  {fetching(fetch.ErrNotFound), fetching(unix.EACCES), fetching(&trust.DateError{}), pxelinux.ErrNoConfig},
		BadScript:    {errors.New("unknown command"), ipxe.ErrLoop, &pxelinux.Error{Err: errors.New("no label")}},
		NotAKernel:   {&kexec.NotKernelError{Kind: sniff.HTML, Found: "an HTML page"}, Loader("iPXE")},
		TooLarge:     {fetching(&payload.TooLargeError{What: "the initrd", Size: 2, Limit: 1})},
		BadSignature: {fetching(&trust.Error{Reason: "altered"}), fetching(&fetch.DigestError{}), ipxe.ErrUntrusted, payload.ErrScriptOnly},
		KexecRefused: {&kexec.RefusedError{Reason: "lockdown", Err: unix.EPERM}},
		LocalBoot:    {payload.ErrLocalBoot},
		NoBootFile:   {Itself()},
	} {
		for _, cause := range causes {
			expect(t, Failure(&ipxe.Error{File: "http://head/boot.ipxe", Line: 4, Err: cause}), code, "boot.ipxe line 4")
		}
	}
	expect(t, Failure(fmt.Errorf("reading: %w", smc.ErrGone)), NoAdapter)
	if f := Failure(Itself()); f.Error() != Itself().Error() {
		t.Errorf("a fault is explained again as %q", f)
	}
	if f := Failure(errors.Join(errors.New("a\x1b"), errors.New("b"))); f.Error() != `a\x1b; b` {
		t.Errorf("an error with no code is %q", f)
	}
}

func TestHealthyHardwareIsNotToldToCheckItsCable(t *testing.T) {
	down, disabled := port(smc.Down), port(smc.Down)
	disabled.Physical = smc.Disabled
	for _, p := range []smc.Info{down, disabled} {
		expect(t, Fabric(Facts{Port: p}), NoLink, "check the cable")
		for want, f := range map[string]Facts{"to train": {Port: p, Training: true}, "mlx5_1/1 has a link": {Port: p, Beside: "mlx5_1/1"}} {
			for _, fault := range []*Fault{Fabric(f), Ethernet("eth0", f)} {
				if expect(t, fault, NoLink, want); strings.Contains(fmt.Sprint(fault.Next), "cable") {
					t.Errorf("a healthy port is told %q", fault.Next)
				}
			}
		}
	}
	ndr := smc.Rate{Width: 4, Speed: "NDR", Gbps: 400}
	for rate, want := range map[smc.Rate]string{
		ndr:                                 "",
		{Width: 2, Speed: "NDR", Gbps: 200}: "",
		{Width: 2, Speed: "HDR", Gbps: 100}: "older switch",
		{Width: 4, Speed: "HDR", Gbps: 200}: "older switch",
		{Width: 1, Speed: "NDR", Gbps: 100}: "check the cable and the switch port",
	} {
		if got := SlowLink(smc.Info{Rate: rate, SupportedRate: ndr}); !strings.HasSuffix(got, want) || (got == "") != (want == "") {
			t.Errorf("%v: %q, want %q", rate, got, want)
		}
	}
}
