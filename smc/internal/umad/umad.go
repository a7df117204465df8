// Package umad sends and receives MADs through the kernel's umad device.
package umad

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/rawfd"
	"github.com/ibboot/ibboot/internal/linux/sysfs"
	"github.com/ibboot/ibboot/smc/internal/mad"
)

var (
	// ErrAbsent means that the port has no umad device, or none yet.
	ErrAbsent = errors.New("the port has no umad device (is ib_umad loaded?)")
	// ErrUnsupported means that the port lacks the queue pair for a class.
	ErrUnsupported = errors.New("the port has no queue pair for this kind of MAD")
	// ErrRejected means that the kernel or the adapter would not take a MAD.
	ErrRejected = errors.New("the adapter rejected the request")
)

const (
	registerAgent2 = 0xc0281b04 // IB_USER_MAD_REGISTER_AGENT2

	// headerSize is that of struct ib_user_mad_hdr once an agent has been
	// registered with registerAgent2.
	headerSize = 64
	// largestMAD is Omni-Path's. A packet that does not fit the buffer would
	// stay at the head of the queue for ever.
	largestMAD = 2048
)

// A Conn is an open umad device. Send and Close are safe for concurrent use,
// beside one Receive at a time.
type Conn struct {
	file   *os.File
	buffer [headerSize + largestMAD]byte

	mu     sync.Mutex
	agents map[mad.Class]uint32
}

// Open opens the umad device of a port.
func Open(device string, port int) (*Conn, error) {
	name, err := find(sysfs.Root.In("class/infiniband_mad"), device, port)
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile("/dev/infiniband/"+name, os.O_RDWR|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	return &Conn{file: file, agents: map[mad.Class]uint32{}}, nil
}

// find returns the name of a port's umad device. The number in it counts all
// ports of all devices, in the order in which they appeared.
func find(class sysfs.Dir, device string, port int) (string, error) {
	names, err := class.List()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	for _, name := range names {
		// Opening the issm device beside it would announce a subnet manager.
		if dir := class.In(name); strings.HasPrefix(name, "umad") && dir.Text("ibdev") == device && dir.Number("port") == port {
			return name, nil
		}
	}
	return "", ErrAbsent
}

// Send sends a request once. The kernel drops a reply that comes after timeout.
func (c *Conn) Send(r *mad.Request, timeout time.Duration) error {
	agent, err := c.agent(r.Class())
	if err != nil {
		return err
	}
	packet := encode(agent, r, timeout)
	_, err = c.file.Write(packet[:])
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EPERM) {
		return fmt.Errorf("%w (%w)", ErrRejected, errors.Unwrap(err))
	}
	return err
}

// encode puts struct ib_user_mad_hdr, which mixes byte orders, before a MAD.
func encode(agent uint32, r *mad.Request, timeout time.Duration) (packet [headerSize + mad.Size]byte) {
	milliseconds := min(timeout.Milliseconds()+1, math.MaxInt32) // 0 would mean "expect no reply"
	binary.NativeEndian.PutUint32(packet[0:], agent)
	binary.NativeEndian.PutUint32(packet[8:], uint32(milliseconds))
	binary.BigEndian.PutUint32(packet[20:], queuePair(r.Class()))
	binary.BigEndian.PutUint16(packet[28:], r.To.LID)
	packet[30] = r.To.SL
	if r.To.GID.IsValid() {
		packet[32] = 1
		copy(packet[36:], r.To.GID.AsSlice())
	}
	binary.NativeEndian.PutUint16(packet[56:], r.To.PKeyIndex)
	copy(packet[headerSize:], r.Bytes[:])
	return packet
}

func queuePair(class mad.Class) uint32 {
	if class == mad.ClassDirected {
		return 0
	}
	return 1
}

// agent returns the id under which to send a class. It registers on first use,
// so that a port without QP0 can still ask the SA.
func (c *Conn) agent(class mad.Class) (uint32, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if id, ok := c.agents[class]; ok {
		return id, nil
	}
	// This is struct ib_user_mad_reg_req2. With no methods in its mask, the
	// agent gets only replies, and cannot disturb a subnet manager on this port.
	request := struct {
		id, queuePair  uint32
		class, version uint8
		_              [30]byte
	}{queuePair: queuePair(class), class: uint8(class), version: class.Version()}
	err := rawfd.Use(c.file, func(fd int) error {
		switch _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), registerAgent2, uintptr(unsafe.Pointer(&request))); errno {
		case 0:
			return nil
		case unix.EPROTONOSUPPORT:
			return ErrUnsupported
		default:
			return fmt.Errorf("registering with %s: %w", c.file.Name(), errno)
		}
	})
	if err != nil {
		return 0, err
	}
	c.agents[class] = request.id
	return request.id, nil
}

// Receive waits for the next reply. It fails once the Conn is closed or the
// device is removed.
func (c *Conn) Receive() ([]byte, error) {
	for {
		n, err := c.file.Read(c.buffer[:])
		if err != nil {
			return nil, err
		}
		// The kernel reports a timeout by handing the request back with a
		// status. It reports no other loss, so callers keep their own time.
		if n >= headerSize && binary.NativeEndian.Uint32(c.buffer[4:]) == 0 {
			return slices.Clone(c.buffer[headerSize:n]), nil
		}
	}
}

// Close unregisters the agents and wakes Receive.
func (c *Conn) Close() error { return c.file.Close() }
