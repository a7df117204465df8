package vm

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"strings"

	"github.com/ibboot/ibboot/lab/fabric/connectx"
	"github.com/ibboot/ibboot/lab/fixture"
)

// ConnectX describes an emulated Mellanox adapter, for Machine.ConnectX.
type ConnectX = connectx.Options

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

// addConnectX gives cmd the guest's ConnectX, and serves it until QEMU exits.
func (g *Guest) addConnectX(cmd *exec.Cmd) {
	t, m := g.t, g.Machine
	t.Helper()
	if m.HotPlug || m.Adapter != "" || m.Arch == "arm64" {
		t.Fatalf("lab: %s: a ConnectX cannot go with HotPlug, Adapter or arm64", m.Name)
	}
	config := connectx.Config{Options: *m.ConnectX, Layouts: fixture.Must(t, mlx5Layouts), GUID: m.GUID}

	conn, fd := socket(t, cmd)
	cmd.Args = append(cmd.Args, "-chardev", fmt.Sprintf("socket,id=qtest,fd=%d", fd), "-object", "qtest,id=interrupts,chardev=qtest,log=none")
	interrupts := connectx.NewQTest(conn)
	var proxies []*connectx.Proxy
	for i, cable := range g.cables {
		cable.Train(config.Rate())
		conn, fd := socket(t, cmd)
		cmd.Args = append(cmd.Args, "-device", fmt.Sprintf("x-pci-proxy-dev,id=connectx%d,addr=10.%[1]d,multifunction=on,fd=%d", i, fd))
		proxies = append(proxies, connectx.NewProxy(conn.(*net.UnixConn), interrupts))
		config.Slots = append(config.Slots, proxies[i])
	}
	cardEnd, switchEnd := socketPair(t)
	config.Cable = connection(t, cardEnd)
	g.Adapter.Attach(connection(t, switchEnd))

	g.card = connectx.New(config)
	stopped := make(chan error, 1)
	go func() {
		err := g.card.Run()
		for _, proxy := range proxies {
			err = errors.Join(err, proxy.Close())
		}
		stopped <- errors.Join(err, interrupts.Close())
	}()
	// Cleanups run last first, so the guest is off by the time of this one.
	t.Cleanup(func() {
		if err := <-stopped; err != nil {
			t.Errorf("%s: the ConnectX: %v", g.name, err)
		}
		if t.Failed() {
			t.Logf("ConnectX of %s:\n%s", g.name, strings.Join(g.card.Log(), "\n"))
		}
	})
}

// CrashFirmware stops the firmware of the guest's ConnectX. The driver notices
// within seconds, resets it, and registers its devices anew.
func (g *Guest) CrashFirmware() { g.card.Crash() }
