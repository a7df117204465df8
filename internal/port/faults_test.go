package port

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/report/reporttest"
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

func TestTheLowestFaultIsNamed(t *testing.T) {
	leaf := &smc.Neighbour{Type: smc.Switch, GUID: 0xbb01, Description: "leaf-3", Port: 7}
	slow := port(smc.Active, 0xffff)
	slow.Rate, slow.SupportedRate = smc.Rate{Width: 1, Speed: "SDR", Gbps: 2.5}, smc.Rate{Width: 4, Speed: "QDR", Gbps: 40}

	reporttest.Expect(t, Diagnose(Facts{Port: port(smc.Down), Want: 0x10, GroupErr: smc.ErrNoGroup}), report.NoLink, "Polling")
	reporttest.Expect(t, Diagnose(Facts{Port: port(smc.Init), Want: 0x10, Neighbour: leaf}), report.NoSM, "port 7 of switch", "leaf-3")
	reporttest.Expect(t, Diagnose(Facts{Port: port(smc.Armed)}), report.NoSM, "Armed")
	reporttest.Expect(t, Diagnose(Facts{Port: port(smc.Active, 0xffff), GroupErr: smc.ErrNoAnswer}), report.NoSM, "LID 1")
	reporttest.Expect(t, Diagnose(Facts{Port: port(smc.Active, 0xffff, 0x0020), Want: 0x10, GroupErr: smc.ErrNoGroup}), report.PKeyMissing, "0x0010", "0xffff 0x0020")
	reporttest.Expect(t, Diagnose(Facts{Port: port(smc.Active)}), report.PKeyMissing, "index 0")
	reporttest.Expect(t, Diagnose(Facts{Port: port(smc.Active, 0xffff, 0x8010), Want: 0x10, GroupErr: smc.ErrNoGroup}), report.NoGroup, "0x0010,ipoib")
	reporttest.Expect(t, Diagnose(Facts{Port: slow, Group: &smc.Group{Gbps: 10, MTU: 2048, PortGbps: 2.5, PortMTU: 4096}}),
		report.GroupMismatch, "10 Gb/s", "2.5 Gb/s", "cable")

	healthy := Facts{Port: port(smc.Active, 0xffff, 0x0010), Want: 0x8010, Group: &smc.Group{Gbps: 10, MTU: 2048, PortGbps: 40, PortMTU: 4096}}
	if f := Diagnose(healthy); f != nil {
		t.Errorf("a healthy port has the fault %v", f)
	}
}

func TestAdapter(t *testing.T) {
	present := []smc.Port{{Device: "mlx5_0", Number: 1, LinkLayer: smc.InfiniBand, GUID: guid}}
	reporttest.Expect(t, NoAdapter(nil, nil, nil), report.NoAdapter, "no RDMA port")
	reporttest.Expect(t, NoAdapter([]string{"mlx5_1"}, present, nil), report.NoAdapter, "mlx5_1", "mlx5_0/1", "port option")
	reporttest.Expect(t, NoAdapter(nil, nil, []*report.Fault{report.NewFault("", "0000:3b:00.0 needs hfi1", "use -drivers")}), report.NoAdapter, "needs hfi1", "-drivers")
}

func TestHealthyHardwareIsNotToldToCheckItsCable(t *testing.T) {
	down, disabled := port(smc.Down), port(smc.Down)
	disabled.Physical = smc.Disabled
	for _, p := range []smc.Info{down, disabled} {
		reporttest.Expect(t, Diagnose(Facts{Port: p}), report.NoLink, "check the cable")
		for want, f := range map[string]Facts{"to train": {Port: p, Training: true}, "mlx5_1/1 has a link": {Port: p, Beside: "mlx5_1/1"}} {
			for _, fault := range []*report.Fault{Diagnose(f), noCarrier("eth0", f)} {
				if reporttest.Expect(t, fault, report.NoLink, want); strings.Contains(fmt.Sprint(fault.Next), "cable") {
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
		var got string
		noteSlowLink(report.Lines(func(line string) { got = line }), smc.Info{Rate: rate, SupportedRate: ndr})
		if !strings.HasSuffix(got, want) || (got == "") != (want == "") {
			t.Errorf("%v: %q, want %q", rate, got, want)
		}
	}
}
