package sntp

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"strings"
	"testing"
	"time"
)

// reply is a stratum 2 server's, which held the question for half a second.
func reply(seconds uint32) (b [packetSize]byte) {
	b[0], b[stratumAt] = version4|modeServer, 2
	binary.BigEndian.PutUint64(b[receivedAt:], uint64(seconds)<<32-1<<31)
	binary.BigEndian.PutUint64(b[sentAt:], uint64(seconds)<<32)
	return b
}

func TestEitherSideOfThe2036Wrap(t *testing.T) {
	for seconds, want := range map[uint32]string{
		3976214400: "2026-01-01T00:00:00.1Z",
		0xffffffff: "2036-02-07T06:28:15.1Z",
		1:          "2036-02-07T06:28:17.1Z",
	} {
		got, err := read(reply(seconds), 700*time.Millisecond)
		if err != nil || got.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("%d: got %v, %v; want %s", seconds, got.UTC(), err, want)
		}
	}
}

func TestUnusableReplies(t *testing.T) {
	for _, c := range []struct {
		at    int
		bytes string
		want  string
	}{
		{0, "\x23", "malformed"},
		{sentAt, "\x00\x00\x00\x00", "malformed"},
		{0, "\xe4", "its own clock is not set"},
		{stratumAt, "\x10", "its own clock is not set"},
		{stratumAt, strings.Repeat("\x00", 11) + "RAT\x1b", `code "RAT\x1b"`},
	} {
		b := reply(3976214400)
		copy(b[c.at:], c.bytes)
		if _, err := read(b, 0); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%x: got %v, want %q", b, err, c.want)
		}
	}
}

func TestLostAndStrayReplies(t *testing.T) {
	server, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error)
	go func() {
		question := make([]byte, packetSize)
		_, _, first := server.ReadFrom(question)
		_, client, second := server.ReadFrom(question)
		failed := errors.Join(first, second)
		stray, sound := reply(1), reply(3976214400)
		copy(sound[originAt:], question[sentAt:])
		for _, b := range [][]byte{sound[:40], stray[:], sound[:]} {
			_, err := server.WriteTo(b, client)
			failed = errors.Join(failed, err)
		}
		served <- failed
	}()
	now, err := Now(t.Context(), new(net.Dialer).DialContext, server.LocalAddr().String(), 1)
	if err != nil || now.UTC().Year() != 2026 {
		t.Fatalf("got %v, %v", now, err)
	}
	if err := <-served; err != nil {
		t.Error(err)
	}

	tired := errors.New("tired")
	ctx, cancel := context.WithTimeoutCause(t.Context(), 10*time.Millisecond, tired)
	defer cancel()
	if _, err := Now(ctx, new(net.Dialer).DialContext, server.LocalAddr().String(), 1); !errors.Is(err, tired) {
		t.Errorf("from a silent server: %v", err)
	}
	if err := server.Close(); err != nil {
		t.Error(err)
	}
}

func FuzzRead(f *testing.F) {
	seed := reply(3976214400)
	f.Add(seed[:])
	f.Fuzz(func(t *testing.T, b []byte) {
		var packet [packetSize]byte
		copy(packet[:], b)
		if now, err := read(packet, time.Second); err == nil && (now.UTC().Year() < 1970 || now.UTC().Year() > 2106) {
			t.Errorf("got %v", now)
		}
	})
}
