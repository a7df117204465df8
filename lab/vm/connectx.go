package vm

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"strings"

	"github.com/ibboot/ibboot/lab/fabric/connectx"
	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
	"github.com/ibboot/ibboot/lab/fixture"
)

// ConnectX describes an emulated Mellanox adapter, for Machine.ConnectX.
type ConnectX = connectx.Options

// cardPorts is how many ports one adapter can have.
const cardPorts = 2

// memory returns the size of m's RAM in MiB. The mlx5 driver needs more room.
func (m Machine) memory() int {
	if m.ConnectX != nil {
		return cmp.Or(m.Memory, 512)
	}
	return cmp.Or(m.Memory, 256)
}

// connectXMachine returns QEMU's arguments for a machine that can hold a
// ConnectX. Package connectx gives the reasons for them.
func (m Machine) connectXMachine() []string {
	return []string{
		"-machine", "q35,memory-backend=ram", "-accel", "tcg,thread=single",
		"-object", fmt.Sprintf("memory-backend-memfd,id=ram,size=%dM,share=on", m.memory()),
	}
}

// addConnectX gives cmd a ConnectX for each of the adapters, and serves them until
// QEMU exits.
func (g *Guest) addConnectX(cmd *exec.Cmd, adapters []*ibswitch.Node) {
	t, m := g.t, g.Machine
	t.Helper()
	if m.HotPlug || m.Adapter != "" || m.Arch == "arm64" {
		t.Fatalf("lab: %s: a ConnectX cannot go with HotPlug, Adapter or arm64", m.Name)
	}
	conn, fd := socket(t, cmd)
	cmd.Args = append(cmd.Args, "-chardev", fmt.Sprintf("socket,id=qtest,fd=%d", fd), "-object", "qtest,id=interrupts,chardev=qtest,log=none")
	interrupts := connectx.NewQTest(conn)
	// Cleanups run last first, so every card has stopped by the time of this one.
	t.Cleanup(func() { fixture.Check(t, interrupts.Close()) })
	for i, adapter := range adapters {
		if card := g.addConnectXCard(cmd, i, adapter, interrupts); i == 0 {
			g.card = card
		}
	}
}

// addConnectXCard adds the card of this index, in PCI slot 0x10 and up.
func (g *Guest) addConnectXCard(cmd *exec.Cmd, index int, adapter *ibswitch.Node, interrupts *connectx.QTest) *connectx.Card {
	t, before := g.t, index*cardPorts
	t.Helper()
	config := connectx.Config{Options: *g.Machine.ConnectX, Layouts: fixture.Must(t, mlx5Layouts), GUID: g.Machine.GUID + uint64(before)}
	config.Stuck, config.Hangs = config.Stuck-before, config.Hangs-before // a card counts its own ports
	var proxies []*connectx.Proxy
	for i, cable := range g.cables[before:min(before+cardPorts, len(g.cables))] {
		cable.Train(config.Rate())
		conn, fd := socket(t, cmd)
		cmd.Args = append(cmd.Args, "-device", fmt.Sprintf("x-pci-proxy-dev,id=connectx%d,addr=%x.%d,multifunction=on,fd=%d", before+i, 0x10+index, i, fd))
		proxies = append(proxies, connectx.NewProxy(conn.(*net.UnixConn), interrupts))
		config.Slots = append(config.Slots, proxies[i])
	}
	cardEnd, switchEnd := socketPair(t)
	config.Cable = connection(t, cardEnd)
	adapter.Attach(connection(t, switchEnd))

	card := connectx.New(config)
	stopped := make(chan error, 1)
	go func() {
		err := card.Run()
		for _, proxy := range proxies {
			err = errors.Join(err, proxy.Close())
		}
		stopped <- err
	}()
	// The guest is off by the time of this cleanup.
	t.Cleanup(func() {
		if err := <-stopped; err != nil {
			t.Errorf("%s: ConnectX %d: %v", g.name, index+1, err)
		}
		if t.Failed() {
			t.Logf("ConnectX %d of %s:\n%s", index+1, g.name, strings.Join(card.Log(), "\n"))
		}
	})
	return card
}

// CrashFirmware stops the firmware of the guest's first ConnectX. The driver notices
// within seconds, resets it, and registers its devices anew.
func (g *Guest) CrashFirmware() { g.card.Crash() }
