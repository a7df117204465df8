package port

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/linux/kmod/kmodtest"
	"github.com/ibboot/ibboot/smc"
)

// A fakeStarter has functions that stay as a test has set them.
type fakeStarter struct {
	functions []kmod.Function
	asked     []string
}

func (s *fakeStarter) Functions() []kmod.Function { return s.functions }

func (s *fakeStarter) Start(_ context.Context, addresses []string) { s.asked = addresses }

func (s *fakeStarter) Usable(address, _ string) bool {
	return !slices.ContainsFunc(s.functions, func(f kmod.Function) bool { return f.Address == address && !f.Done })
}

// gpuFinder has an onboard eth0, and five functions: mlx5_0 and mlx5_3 run Ethernet. Each has
// a letter for its state: - for idle, d for done, f for failed, s for long stuck, and p for
// probing. One that is probing has a port already, under the names of mlx5_1.
func gpuFinder(t *testing.T, option, states string) (*Finder, *fakeStarter) {
	n, s := newNode(t), &fakeStarter{}
	n.addEthernet("eth0")
	for i, name := range []string{"eth1", "ib0", "ib1", "eth2", "ib2"} {
		state := states[i]
		f := kmod.Function{
			Address: fmt.Sprintf("0000:%02x:00.0", i), InfiniBand: name[0] == 'i', Device: fmt.Sprint("mlx5_", i), Interface: name,
			Bound: state == 'p', Done: state == 'd' || state == 'f',
		}
		p := smc.Port{Device: f.Device, Number: 1, LinkLayer: smc.InfiniBand, GUID: smc.GUID(0xa0 + i), PCI: f.Address}
		if !f.InfiniBand {
			p.LinkLayer, p.Interface = smc.Ethernet, name
		}
		switch state {
		case 's':
			f.Since = time.Now().Add(-trainingTime)
		case 'p':
			p.Device, name = "mlx5_1", "ib0"
			fallthrough
		case 'd':
			n.addPort(p, name)
			kmodtest.Links{"class/net/" + name + "/device": "../" + f.Address}.Write(t, n.sys)
		}
		s.functions = append(s.functions, f)
	}
	for _, link := range n.links {
		n.write("class/net/"+link.Name+"/ifindex", fmt.Sprint(link.Index))
	}
	f := n.finder(Config{Names: strings.FieldsFunc(option, func(r rune) bool { return r == ',' })})
	f.starter, f.machine = s, f.machine.onlyUsable(s)
	return f, s
}

func TestWhichFunctionsStart(t *testing.T) {
	const none = -1
	for _, c := range []struct {
		option, states string
		starts, found  string
		pendingAfter   int
	}{
		{"", "-----", "124", "", 0},
		{"", "-d--d", "2", "mlx5_1 mlx5_4", 1},
		{"", "-dd-d", "", "mlx5_1 mlx5_2 mlx5_4", none},
		{"", "dff--", "4", "", 0},
		{"", "dff-s", "4", "", none},
		{"", "dff-f", "3", "mlx5_0", 1},

		{"mlx5_2", "-----", "2", "", 0},
		{"MLX5_2/1", "-----", "2", "", 0},
		{"ib1", "-----", "2", "", 0},
		{"ib1.8010", "-----", "2", "", 0},
		{"02:00.0", "-----", "2", "", 0},
		{"eth2", "-----", "3", "", 0},
		{"eth2.100", "-----", "3", "", 0},
		{"mlx5_*.100", "-----", "03", "", 0},
		{"eth[2-9].100", "-----", "3", "", 0},
		{"03:00.0.100", "-----", "3", "", 0},
		{"*.0", "-----", "01234", "", 0}, // PCI addresses, and not a tag on eth0
		{"02:00:00:00:00:01.100", "-----", "03", "", 0},
		{"02:00:00:00:00:00.100", "-----", "", "eth0", none},
		{"ib*", "--d--", "14", "mlx5_2", 0},
		{"ib2,mlx5_1", "-----", "41", "", 0},
		{"ib2,mlx5_1", "----d", "1", "mlx5_4", 1},
		{"mlx5_2", "--f--", "", "", none},
		{"eth0", "-----", "", "eth0", none},
		{"mlx5_9,mlx5_2", "-----", "2", "", 0},
		{"mlx5_9", "-----", "01234", "", 0},

		// mlx5_4 has the names of mlx5_1 for a moment.
		{"mlx5_1", "----p", "1", "", 0},
		{"ib0", "----p", "1", "", 0},

		{"0xa2", "-----", "124", "", 0},
		{"0xa2", "--d--", "", "mlx5_2", none},
		{"0xa3", "-dd-s", "034", "", 0},
		{"02:00:00:00:00:00", "-----", "", "eth0", none},
		{"02:00:00:00:00:01", "-----", "03", "", 0},
		{"02:00:00:00:00:*", "-----", "03", "eth0", 0},
	} {
		f, s := gpuFinder(t, c.option, c.states)
		ports, fault := f.Find(t.Context())
		f.Start(t.Context())
		var starts string
		for _, address := range s.asked {
			starts += address[6:7]
		}
		var found []string
		for _, p := range ports {
			found = append(found, cmp.Or(p.Device, p.Interface))
		}
		want := Rank{Any: c.pendingAfter != none, After: max(c.pendingAfter, 0)}
		if starts != c.starts || strings.Join(found, " ") != c.found || f.Pending().All != want || (fault == nil) != (c.found != "") {
			t.Errorf("%+v: it starts %q and finds %q, with %+v", c, starts, found, f.Pending())
		}
	}
}

func TestTheFunctionUnderSoftRoCEStarts(t *testing.T) {
	f, s := gpuFinder(t, "rxe0", "-----")
	f.cfg.SoftRoCE = "eth2.100"
	if _, fault := f.Find(t.Context()); fault == nil {
		t.Error("rxe0 was found before its interface")
	}
	if f.Start(t.Context()); !slices.Equal(s.asked, []string{"0000:03:00.0"}) || !f.Pending().All.Before(0) {
		t.Errorf("it starts %v, with %+v", s.asked, f.Pending())
	}
}

func TestSoftRoCEWaitsForAnInterfaceToHaveItsOwnName(t *testing.T) {
	f, _ := gpuFinder(t, "rxe0", "----p") // mlx5_4 has the name ib0 for a moment
	f.cfg.SoftRoCE = "ib0"
	if _, fault := f.Find(t.Context()); f.dropRXE != nil || fault == nil {
		t.Errorf("the device was made: %v; got %v", f.dropRXE != nil, fault)
	}
}

func TestAPatternOfPCIAddressesIsNoTagWhileItsFunctionStarts(t *testing.T) {
	f, s := gpuFinder(t, "*.1", "-----")
	s.functions[3].Address = "0000:03:00.1"
	ports, fault := f.Find(t.Context())
	if f.Start(t.Context()); fault == nil || !slices.Equal(s.asked, []string{"0000:03:00.1"}) {
		t.Errorf("it finds %q and starts %v", spellPorts(ports), s.asked)
	}
}

// Here every function has Ethernet's class, though some run InfiniBand.
func TestFunctionsStartWhenThePCIClassMisleads(t *testing.T) {
	for _, option := range []string{"", "ib0,eth0"} {
		f, s := gpuFinder(t, option, "f-dff")
		for i := range s.functions {
			function := &s.functions[i]
			function.InfiniBand, function.Interface = false, fmt.Sprint("eth", i+1)
		}
		s.functions[1].OtherInterface = "ib0"
		_, fault := f.Find(t.Context())
		if f.Start(t.Context()); fault != nil || !slices.Equal(s.asked, []string{"0000:01:00.0"}) || !f.Pending().All.Before(0) {
			t.Errorf("%q starts %v, with %+v, %v", option, s.asked, f.Pending(), fault)
		}
	}
}

func TestAProbeThatIsUnderWayHasARankOfItsOwn(t *testing.T) {
	f, _ := gpuFinder(t, "", "--d-p")
	if _, fault := f.Find(t.Context()); fault != nil || f.Pending() != (Pending{All: Rank{true, 0}, Probing: Rank{true, 1}}) {
		t.Errorf("got %+v, %v", f.Pending(), fault)
	}
}
