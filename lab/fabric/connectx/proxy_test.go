package connectx

import (
	"bufio"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func socketPair(t *testing.T) (ends [2]*net.UnixConn) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	check(t, err)
	for i, fd := range fds {
		file := os.NewFile(uintptr(fd), "socket")
		conn, err := net.FileConn(file)
		check(t, errors.Join(err, file.Close()))
		ends[i] = conn.(*net.UnixConn)
	}
	return ends
}

// startProxy returns QEMU's end of a proxy that serves a card, and Serve's result.
func startProxy(t *testing.T) (*Proxy, *net.UnixConn, <-chan error) {
	ends, served := socketPair(t), make(chan error, 1)
	proxy, device := NewProxy(ends[0], nil), newDriver(t, Options{})
	go func() { served <- proxy.Serve(device) }()
	t.Cleanup(func() { check(t, errors.Join(proxy.Close(), ends[1].Close())) })
	return proxy, ends[1], served
}

func message(kind uint64, body []byte) []byte {
	return append(le.AppendUint64(le.AppendUint64(nil, kind), uint64(len(body))), body...)
}

func TestProxy(t *testing.T) {
	proxy, qemu, served := startProxy(t)
	ram, err := os.Create(t.TempDir() + "/ram")
	check(t, err)
	_, err = ram.WriteString("..guest")
	check(t, err)
	regions := [maxBody]byte{1: 0x10, 64: 5, 128: 2} // 5 bytes at 0x1000, from offset 2
	_, _, err = qemu.WriteMsgUnix(message(messageMemoryMap, regions[:]), syscall.UnixRights(int(ram.Fd())), nil)
	check(t, errors.Join(err, ram.Close()))

	// The first reply is to this, since a memory map has none.
	_, err = qemu.Write(message(messageReadConfig, []byte{8: 4, 11: 0}))
	check(t, err)
	reply := make([]byte, messageHeader+8)
	_, err = io.ReadFull(qemu, reply)
	check(t, err)
	if want := message(messageReply, []byte{0xb3, 0x15, 0x17, 0x10, 7: 0}); !slices.Equal(reply, want) {
		t.Errorf("the reply is % x, want % x", reply, want)
	}

	if b, err := proxy.Memory(0x1001, 4); err != nil || string(b) != "uest" {
		t.Errorf("the memory holds %q: %v", b, err)
	}
	for _, address := range []uint64{0xfff, 0x1002, 1<<64 - 1} {
		if _, err := proxy.Memory(address, 4); err == nil {
			t.Errorf("there is memory at %#x", address)
		}
	}
	check(t, qemu.CloseWrite())
	check(t, <-served)
}

func TestProxyRefusesWhatItDoesNotKnow(t *testing.T) {
	for want, bad := range map[string][]byte{
		"message 99 is unknown": message(99, nil),
		"a body of 500 bytes":   message(messageReadBAR, make([]byte, 500)),
	} {
		_, qemu, served := startProxy(t)
		_, err := qemu.Write(bad)
		check(t, err)
		if err := <-served; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestInterruptIsAQTestWrite(t *testing.T) {
	ends := socketPair(t)
	qtest := NewQTest(ends[0])
	qtest.write(0xfee00000, 0x41)
	line, err := bufio.NewReader(ends[1]).ReadString('\n')
	check(t, errors.Join(err, ends[1].Close(), qtest.Close()))
	if line != "writel 0xfee00000 0x41\n" {
		t.Errorf("the command is %q", line)
	}
}
