package tftp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/report"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func noise(t testing.TB, size int) []byte {
	b := make([]byte, size)
	_, err := rand.NewChaCha8([32]byte{}).Read(b)
	must(t, err)
	return b
}

// A server serves one file on loopback, with the habits of some real one.
type server struct {
	file   []byte
	block  int // the most that it grants, if not zero
	wrapTo int64
	// noSize leaves out tsize, and extra is added to it.
	noSize bool
	extra  int
	// answer, if set, may replace the first answer: by a packet, or if that
	// is empty by silence. It may also change what is asked for.
	answer func(asked map[string]int) []byte
	// copies says how often to send a block, which is counted from 1.
	copies func(block int64, got options) int
}

// get fetches s's file, and returns what arrived and what was logged.
func (s server) get(t *testing.T, timeout time.Duration) (got []byte, log string, err error) {
	var out bytes.Buffer
	err = Get(t.Context(), Request{
		Server: s.start(t), Name: "file", Timeout: timeout,
		Begin: func(int64) (io.Writer, error) { out.Reset(); return &out, nil },
		Log:   report.Lines(func(line string) { log += line + "\n" }),
	})
	return out.Bytes(), log, err
}

func (s server) delivers(t *testing.T, timeout time.Duration) (log string) {
	t.Helper()
	got, log, err := s.get(t, timeout)
	if err != nil || !bytes.Equal(got, s.file) {
		t.Fatalf("got %d bytes that are not the %d served: %v\n%s", len(got), len(s.file), err, log)
	}
	return log
}

func (s server) start(t *testing.T) netip.AddrPort {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	// run gives use a socket that lasts as long as the test.
	run := func(use func(*net.UDPConn) error) (address netip.AddrPort) {
		conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			t.Error(err)
			return address
		}
		ended := make(chan error)
		go func() { ended <- use(conn) }()
		running.Go(func() {
			<-t.Context().Done()
			if err := errors.Join(conn.Close(), <-ended); err != nil && !errors.Is(err, net.ErrClosed) {
				t.Error(err)
			}
		})
		return conn.LocalAddr().(*net.UDPAddr).AddrPort()
	}
	return run(func(conn *net.UDPConn) error {
		for buf := make([]byte, 512); ; {
			n, client, err := conn.ReadFromUDPAddrPort(buf)
			if err != nil {
				return err
			}
			words := strings.Split(string(buf[2:n]), "\x00")
			run(func(conn *net.UDPConn) error { return s.transfer(conn, client, words[2:]) })
		}
	})
}

func (s server) transfer(conn *net.UDPConn, client netip.AddrPort, words []string) (err error) {
	asked := map[string]int{}
	for ; len(words) >= 2; words = words[2:] {
		if asked[words[0]], err = strconv.Atoi(words[1]); err != nil {
			return err
		}
	}
	send := func(packet []byte) {
		if _, failure := conn.WriteToUDPAddrPort(packet, client); failure != nil {
			err = failure
		}
	}
	if s.answer != nil {
		if packet := s.answer(asked); packet != nil {
			send(packet)
			return err
		}
	}
	got, grant := s.grant(asked)
	if grant != nil {
		send(grant)
		if _, err := conn.Read(make([]byte, 512)); err != nil {
			return err
		}
	}
	buf, final := make([]byte, 512), int64(len(s.file)/got.block+1)
	for acked := int64(0); acked < final && err == nil; {
		last := min(acked+int64(got.window), final)
		for block := acked + 1; block <= last; block++ {
			start := int(block-1) * got.block
			packet := append(binary.BigEndian.AppendUint16([]byte{0, opData}, s.number(block)), s.file[start:min(start+got.block, len(s.file))]...)
			copies := 1
			if s.copies != nil {
				copies = s.copies(block, got)
			}
			for range copies {
				send(packet)
			}
		}
		if err := conn.SetReadDeadline(time.Now().Add(200 * time.Millisecond)); err != nil {
			return err
		}
		if _, err := conn.Read(buf); errors.Is(err, os.ErrDeadlineExceeded) {
			continue
		} else if err != nil || buf[1] != opAck {
			return err
		}
		for block := acked + 1; block <= last; block++ {
			if s.number(block) == binary.BigEndian.Uint16(buf[2:]) {
				acked = block
			}
		}
	}
	return err
}

func (s server) number(block int64) uint16 {
	if block < 65536 {
		return uint16(block)
	}
	return uint16(s.wrapTo + (block-65536)%(65536-s.wrapTo))
}

func (s server) grant(asked map[string]int) (got options, packet []byte) {
	got = plain
	if len(asked) == 0 {
		return got, nil
	}
	packet = []byte{0, opOAck}
	if got.block = asked["blksize"]; s.block > 0 {
		got.block = min(got.block, s.block)
	}
	packet = fmt.Appendf(packet, "BLKSIZE\x00%d\x00", got.block)
	if window, ok := asked["windowsize"]; ok {
		got.window, packet = window, fmt.Appendf(packet, "windowsize\x00%d\x00", window)
	}
	if !s.noSize {
		packet = fmt.Appendf(packet, "tsize\x00%d\x00", len(s.file)+s.extra)
	}
	return got, packet
}
