package connectx

import (
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"syscall"
)

// The messages of QEMU's x-pci-proxy-dev. Each has a header, with its kind at 0
// and its body's size at 8. All numbers are little-endian.
const (
	messageMemoryMap   = iota // addresses, sizes and file offsets of 8 regions, with their files
	messageReply              // a value
	messageWriteConfig        // offset, value and size, of 4 bytes each
	messageReadConfig
	messageWriteBAR // address and value, of 8 bytes each, and size
	messageReadBAR
	messageIRQFD // two files, of no use without KVM
	messageReset

	messageHeader = 16
	maxRegions    = 8
	maxBody       = 3 * 8 * maxRegions
)

// Proxy is the Transport for QEMU's x-pci-proxy-dev. The guest's RAM must be a
// shared memory-backend-memfd.
type Proxy struct {
	conn       *net.UnixConn
	interrupts *QTest
	files      map[uint64][]byte // the mapped files, by inode
	regions    atomic.Pointer[[]region]
}

type region struct {
	address uint64
	ram     []byte
}

// NewProxy returns the transport for the device at the other end of conn.
func NewProxy(conn *net.UnixConn, interrupts *QTest) *Proxy {
	p := &Proxy{conn: conn, interrupts: interrupts, files: map[uint64][]byte{}}
	p.regions.Store(new([]region))
	return p
}

// Close frees the guest's memory. Call it once the card has stopped.
func (p *Proxy) Close() error {
	p.regions.Store(new([]region))
	err := p.conn.Close()
	for _, file := range p.files {
		err = errors.Join(err, syscall.Munmap(file))
	}
	return err
}

// Memory implements Transport.
func (p *Proxy) Memory(address uint64, size int) ([]byte, error) {
	for _, r := range *p.regions.Load() {
		if ram, ok := cut(r.ram, address-r.address, uint64(size)); ok {
			return ram, nil
		}
	}
	return nil, fmt.Errorf("%d bytes at %#x are not RAM", size, address)
}

// cut returns size bytes of b from an offset, if b has them.
func cut(b []byte, offset, size uint64) ([]byte, bool) {
	if offset > uint64(len(b)) || size > uint64(len(b))-offset {
		return nil, false
	}
	return b[offset : offset+size : offset+size], true
}

// Interrupt implements Transport.
func (p *Proxy) Interrupt(_ int, address uint64, data uint32) { p.interrupts.write(address, data) }

// Serve implements Transport.
func (p *Proxy) Serve(d Device) error {
	for {
		err := p.serveMessage(d)
		if hungUp(err) {
			return nil
		}
		if err != nil {
			// QEMU would otherwise wait for its reply for ever.
			return errors.Join(fmt.Errorf("QEMU's PCI proxy: %w", err), p.conn.CloseWrite())
		}
	}
}

// hungUp reports whether err only says that the other end has gone.
func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

func (p *Proxy) serveMessage(d Device) (err error) {
	var header [messageHeader]byte
	var body [maxBody]byte
	control := make([]byte, syscall.CmsgSpace(4*maxRegions))
	n, controlSize, _, _, err := p.conn.ReadMsgUnix(header[:], control)
	if err != nil {
		return err
	}
	files, err := receivedFiles(control[:controlSize])
	if err != nil {
		return err
	}
	defer func() {
		for _, fd := range files {
			err = errors.Join(err, syscall.Close(fd))
		}
	}()
	if _, err := io.ReadFull(p.conn, header[n:]); err != nil {
		return err
	}
	kind, size := le.Uint32(header[:]), le.Uint64(header[8:])
	if size > maxBody {
		return fmt.Errorf("message %d has a body of %d bytes", kind, size)
	}
	if _, err := io.ReadFull(p.conn, body[:size]); err != nil {
		return err
	}

	var reply [messageHeader + 8]byte
	value := reply[messageHeader:]
	configOffset, configSize := le.Uint32(body[:]), min(le.Uint32(body[8:]), 4)
	barOffset, barSize := uint32(le.Uint64(body[:])%BARSize), min(le.Uint32(body[16:]), 8)
	switch kind {
	case messageMemoryMap:
		return p.mapMemory(body[:], files)
	case messageIRQFD:
		return nil
	case messageWriteConfig:
		d.WriteConfig(configOffset, body[4:][:configSize])
	case messageReadConfig:
		d.ReadConfig(configOffset, value[:configSize])
	case messageWriteBAR:
		d.WriteBAR(barOffset, body[8:][:barSize])
	case messageReadBAR:
		d.ReadBAR(barOffset, value[:barSize])
	case messageReset:
		d.Reset()
	default:
		return fmt.Errorf("message %d is unknown", kind)
	}
	le.PutUint32(reply[:], messageReply)
	le.PutUint64(reply[8:], uint64(len(value)))
	_, err = p.conn.Write(reply[:])
	return err
}

func receivedFiles(control []byte) ([]int, error) {
	messages, err := syscall.ParseSocketControlMessage(control)
	if err != nil || len(messages) == 0 {
		return nil, err
	}
	return syscall.ParseUnixRights(&messages[0])
}

// mapMemory replaces the regions. QEMU sends them again at every change of its
// memory map, so each file is mapped only once.
func (p *Proxy) mapMemory(body []byte, files []int) error {
	var regions []region
	for i, fd := range files[:min(len(files), maxRegions)] {
		var stat syscall.Stat_t
		if err := syscall.Fstat(fd, &stat); err != nil {
			return err
		}
		if p.files[stat.Ino] == nil {
			file, err := syscall.Mmap(fd, 0, int(stat.Size), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
			if err != nil {
				return fmt.Errorf("mapping the guest's memory: %w", err)
			}
			p.files[stat.Ino] = file
		}
		column := func(n int) uint64 { return le.Uint64(body[8*(n*maxRegions+i):]) }
		address, size, offset := column(0), column(1), column(2)
		ram, ok := cut(p.files[stat.Ino], offset, size)
		if !ok {
			return fmt.Errorf("the memory at %#x lies outside its file", address)
		}
		regions = append(regions, region{address, ram})
	}
	p.regions.Store(&regions)
	return nil
}
