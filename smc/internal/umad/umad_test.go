package umad

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/sysfs"
	"github.com/ibboot/ibboot/smc/internal/mad"
)

func TestFindGoesByDeviceAndPort(t *testing.T) {
	class := t.TempDir()
	err := os.WriteFile(filepath.Join(class, "abi_version"), []byte("5\n"), 0o644)
	for name, port := range map[string][2]string{
		"issm0": {"mlx4_0", "2"}, "umad0": {"mlx5_10", "1"}, "umad1": {"mlx4_0", "1"}, "umad12": {"mlx4_0", "2"},
		"issm3": {"mlx5_1", "1"},
	} {
		dir := filepath.Join(class, name)
		err = errors.Join(err, os.Mkdir(dir, 0o755),
			os.WriteFile(dir+"/ibdev", []byte(port[0]+"\n"), 0o644), os.WriteFile(dir+"/port", []byte(port[1]+"\n"), 0o644))
	}
	if err != nil {
		t.Fatal(err)
	}
	if name, err := find(sysfs.Dir(class), "mlx4_0", 2); name != "umad12" || err != nil {
		t.Errorf("got %q, %v", name, err)
	}
	for _, class := range []string{class, class + "/missing"} {
		if name, err := find(sysfs.Dir(class), "mlx5_1", 1); !errors.Is(err, ErrAbsent) {
			t.Errorf("%s: got %q, %v", class, name, err)
		}
	}
}

// header is struct ib_user_mad_hdr, with its big-endian fields as bytes.
type header struct {
	ID, Status, Timeout, Retries, Length uint32

	QueuePair, QKey                                       [4]byte
	LID                                                   [2]byte
	SL, PathBits, HasGRH, GIDIndex, HopLimit, TrafficKind uint8
	GID                                                   [16]byte
	FlowLabel                                             [4]byte
	PKeyIndex                                             uint16
	_                                                     [6]byte
}

// fakeDevice returns a Conn whose agents are registered, and the kernel's end.
// Like umad, a packet socket keeps the bounds of what is written.
func fakeDevice(t *testing.T) (*Conn, *os.File) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	ours, kernel := os.NewFile(uintptr(fds[0]), "umad0"), os.NewFile(uintptr(fds[1]), "kernel")
	t.Cleanup(func() {
		for _, f := range []*os.File{ours, kernel} {
			if err := f.Close(); err != nil && !errors.Is(err, os.ErrClosed) {
				t.Error(err)
			}
		}
	})
	return &Conn{file: ours, agents: map[mad.Class]uint32{mad.ClassDirected: 3, mad.ClassSA: 4}}, kernel
}

func TestSendPutsTheKernelsHeaderFirst(t *testing.T) {
	query := mad.GetPortRecord(9)
	query.To = mad.Address{LID: 0x1234, SL: 5, PKeyIndex: 33}
	routed := query
	routed.To.GID = netip.MustParseAddr("fe80::200:0:0:2")
	toSA := header{ID: 4, Timeout: 201, QueuePair: [4]byte{3: 1}, LID: [2]byte{0x12, 0x34}, SL: 5, PKeyIndex: 33}
	withGRH := toSA
	withGRH.HasGRH, withGRH.GID = 1, routed.To.GID.As16()

	c, kernel := fakeDevice(t)
	for request, want := range map[mad.Request]header{
		mad.Get(nil, mad.AttrNodeInfo, 0): {ID: 3, Timeout: 201, LID: [2]byte{0xff, 0xff}},
		query:                             toSA,
		routed:                            withGRH,
	} {
		if err := c.Send(&request, 200*time.Millisecond); err != nil {
			t.Fatal(err)
		}
		var got struct {
			Header header
			MAD    [mad.Size]byte
		}
		if err := binary.Read(kernel, binary.NativeEndian, &got); err != nil || got.Header != want || got.MAD != request.Bytes {
			t.Errorf("%v: got %+v, %v\nwant %+v", request.Attribute(), got.Header, err, want)
		}
	}
}

func TestReceivePassesOverTimeouts(t *testing.T) {
	c, kernel := fakeDevice(t)
	omniPath := bytes.Repeat([]byte{7}, largestMAD)
	timeout := make([]byte, headerSize+24)
	binary.NativeEndian.PutUint32(timeout[4:], uint32(unix.ETIMEDOUT))
	for _, packet := range [][]byte{timeout, {1, 2, 3}, append(make([]byte, headerSize), omniPath...)} {
		if _, err := kernel.Write(packet); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := c.Receive(); err != nil || !bytes.Equal(got, omniPath) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestCloseWakesReceive(t *testing.T) {
	c, _ := fakeDevice(t)
	closed := make(chan error)
	go func() { closed <- c.Close() }()
	if _, err := c.Receive(); !errors.Is(err, os.ErrClosed) {
		t.Errorf("got %v", err)
	}
	if err := <-closed; err != nil {
		t.Error(err)
	}
}

func TestAFailedRegistrationIsNoRefusal(t *testing.T) {
	c, _ := fakeDevice(t)
	clear(c.agents)
	request := mad.Get(nil, mad.AttrNodeInfo, 0)
	if err := c.Send(&request, time.Second); !errors.Is(err, unix.ENOTTY) || errors.Is(err, ErrRejected) {
		t.Errorf("got %v", err)
	}
}
