package swarm

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/rawfd"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/netns"
)

// cableIPoIB joins two machines by tunnels that have IPoIB's hardware type.
func cableIPoIB(t *testing.T, name string, a, b *netns.Namespace) (unplug func()) {
	var ends [2]*os.File
	for i, n := range []*netns.Namespace{a, b} {
		fixture.Check(t, n.Do(func() error {
			request, err := unix.NewIfreq(name)
			if err != nil {
				return err
			}
			request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
			fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
			if err == nil {
				err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
			}
			if err != nil {
				return err
			}
			ends[i] = os.NewFile(uintptr(fd), name)
			return rawfd.Use(ends[i], func(fd int) error { return unix.IoctlSetInt(fd, unix.TUNSETLINK, unix.ARPHRD_INFINIBAND) })
		}))
		n.Up(name)
	}
	ended := make(chan error)
	for i := range ends {
		go func() {
			_, err := io.Copy(struct{ io.Writer }{ends[i]}, struct{ io.Reader }{ends[1-i]}) // one packet at a time
			ended <- err
		}()
	}
	return func() {
		fixture.Check(t, errors.Join(ends[0].Close(), ends[1].Close()))
		for range ends {
			if err := <-ended; !errors.Is(err, os.ErrClosed) {
				t.Error(err)
			}
		}
	}
}

func TestByDefaultTheServerAnswersOnlyOnLoopbackAndIPoIB(t *testing.T) {
	t.Parallel()
	r, program := newRoom(t), swarmProgram(t)
	if _, said, err := r.head.Exec(program, "serve", r.root+"/images"); err == nil || !strings.Contains(said, "give -listen") {
		t.Fatalf("with no IPoIB interface it said %q: %v", said, err)
	}
	answers := func(from *netns.Namespace, address string) bool {
		_, said, err := from.Exec(program, "status", address)
		if err != nil && !strings.Contains(said, "connection refused") {
			t.Fatalf("asking %s: %s", address, said)
		}
		return err == nil
	}

	// The interface has no address yet when the server starts.
	node := netns.New(t)
	defer cableIPoIB(t, "ib0", r.head, node)()
	server := r.head.Daemon("serving", program, "serve", r.root+"/images")
	r.head.AddAddr("ib0", "192.0.2.1/24", "2001:db8::1/64")
	node.AddAddr("ib0", "192.0.2.2/24", "2001:db8::2/64")
	r.router.Run("ip", "route", "add", "192.0.2.1", "via", headAddr) // Linux answers for that address on Ethernet too
	for _, c := range []struct {
		from    *netns.Namespace
		address string
		want    bool
	}{
		{r.head, "127.0.0.1", true}, {r.head, "::1", true}, {r.head, "192.0.2.1", true}, {node, "192.0.2.1", true}, {node, "2001:db8::1", true},
		{r.router, headAddr, false}, {r.router, "192.0.2.1", false},
	} {
		if answers(c.from, c.address) != c.want {
			t.Errorf("that %s answers should be %v", c.address, c.want)
		}
	}

	for range 2 { // a partition's interface comes later, and is made again
		unplug := cableIPoIB(t, "ib0.8010", r.head, node)
		r.head.AddAddr("ib0.8010", "198.51.100.1/24")
		node.AddAddr("ib0.8010", "198.51.100.2/24")
		r.until("the new interface is served", func() bool { return answers(node, "198.51.100.1") })
		unplug()
	}
	if strings.Contains(server.Log(), "warning") {
		t.Errorf("the server said:\n%s", server.Log())
	}
}
