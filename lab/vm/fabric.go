package vm

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
	"github.com/ibboot/ibboot/lab/fixture"
)

// The switch of every fabric. OpenSM asks about each port on every sweep, so
// there are no more than a scenario needs at one time.
const (
	SwitchName  = "lab-switch"
	SwitchGUID  = 0x0002c90200000001
	switchPorts = 12
)

// Fabric is an InfiniBand switch, an Ethernet hub and the guests on them. The
// embedded fabric drops, delays and records packets, and adds more switches.
type Fabric struct {
	*ibswitch.Fabric
	// Switch is where guests are cabled, each to the first free port.
	Switch *ibswitch.Node

	t    T
	room *room
}

// room is what a fabric shares with its subtests.
type room struct {
	hub           hub
	taken         [switchPorts]atomic.Bool
	guests, heads atomic.Uint32
}

// New returns a fabric without guests, which lasts as long as the scenario.
func New(t T) *Fabric {
	f := &Fabric{Fabric: ibswitch.New(), t: t, room: &room{hub: hub{ports: map[net.Conn]chan []byte{}}}}
	f.Switch = f.AddSwitch(SwitchName, SwitchGUID, switchPorts)
	t.Cleanup(func() { fixture.Check(t, f.Close()) })
	return f
}

// For returns the same fabric for use by a subtest. The guests that it starts
// end with that subtest.
func (f *Fabric) For(t T) *Fabric {
	return &Fabric{f.Fabric, f.Switch, t, f.room}
}

// FreePort reserves a port of the Switch until the scenario ends.
func (f *Fabric) FreePort() *ibswitch.Port {
	f.t.Helper()
	for i := range f.room.taken {
		if taken := &f.room.taken[i]; taken.CompareAndSwap(false, true) {
			f.t.Cleanup(func() { taken.Store(false) })
			return f.Switch.Port(i + 1)
		}
	}
	f.t.Fatalf("lab: all %d ports of the switch are taken", switchPorts)
	return nil
}

// Rack adds a switch behind the Switch, and returns that many of its ports, for a
// Machine.At with more ports than the Switch has free. A fabric can have one.
func (f *Fabric) Rack(ports int) (free []*ibswitch.Port) {
	f.t.Helper()
	rack := f.AddSwitch("rack", SwitchGUID+1, ports+1)
	f.Connect(f.FreePort(), rack.Port(ports+1))
	for i := range ports {
		free = append(free, rack.Port(i+1))
	}
	return free
}

// complete fills in m's defaults.
func (f *Fabric) complete(m Machine, kind string) Machine {
	if m.Name != "" && m.GUID != 0 && m.MAC != "" && m.Ports != 0 {
		return m
	}
	n := f.room.guests.Add(1)
	m.Name = cmp.Or(m.Name, fmt.Sprint(kind, n))
	m.GUID = cmp.Or(m.GUID, 0x0002c90300a00000+uint64(n)<<4)
	m.MAC = cmp.Or(m.MAC, fmt.Sprintf("52:54:00:00:%02x:%02x", byte(n>>8), byte(n)))
	switch {
	case m.Ports != 0:
	case m.NIC != "" && m.ConnectX == nil:
		m.Ports = NoAdapter
	default:
		m.Ports = 1
	}
	return m
}

// start cables m and runs it.
func (f *Fabric) start(m Machine, cmd *exec.Cmd) *Guest {
	f.t.Helper()
	g := &Guest{Machine: m, Timeout: fixture.Must(f.t, timeout), t: f.t, name: m.Name}
	if m.NIC != "" {
		f.room.hub.attach(f.t, addCard(f.t, cmd, "ethernet", m.NIC+",mac="+m.MAC))
	}
	if m.Ports > 0 {
		g.Adapter = f.AddAdapter(m.Name)
		cards := []*ibswitch.Node{g.Adapter}
		for i := range m.Ports {
			if i/cardPorts == len(cards) {
				cards = append(cards, f.AddAdapter(fmt.Sprintf("%s-card%d", m.Name, len(cards)+1)))
			}
			g.cables = append(g.cables, f.Connect(cards[i/cardPorts].Port(i%cardPorts+1), f.farEnd(m, i)))
			f.t.Cleanup(g.cables[i].Remove)
		}
		switch {
		case m.ConnectX != nil:
			g.addConnectX(cmd, cards)
		case m.HotPlug:
			g.Adapter.Attach(addCable(f.t, cmd, adapterCable))
			g.monitor = addMonitor(f.t, cmd)
		default:
			g.Adapter.Attach(addCard(f.t, cmd, adapterCable, Virtio))
		}
	}
	watch := m.Watch
	if watch == nil && os.Getenv("LAB_CONSOLE") != "" {
		watch = func(line Line) { fmt.Printf("%-8s %s\n", m.Name, line.stamped()) }
	}
	g.console = newConsole(watch)
	g.launch(cmd)
	return g
}

func (f *Fabric) farEnd(m Machine, port int) *ibswitch.Port {
	f.t.Helper()
	if port < len(m.At) {
		return m.At[port]
	}
	return f.FreePort()
}

// timeout is long, since only a failing scenario waits for it.
func timeout() (time.Duration, error) {
	return time.ParseDuration(cmp.Or(os.Getenv("LAB_TIMEOUT"), "3m"))
}
