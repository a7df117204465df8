// Package sntp asks a time server for the time (RFC 4330). It sets no clock.
package sntp

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/retry"
)

const (
	packetSize = 48
	tries      = 4

	// Where a packet keeps its fields.
	stratumAt, codeAt, originAt, receivedAt, sentAt = 1, 12, 24, 32, 40

	version4, modeClient, modeServer, leapUnknown = 4 << 3, 3, 4, 3
)

// A Dialer connects to the server.
type Dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// Now returns the time according to server: a name or an address, with or
// without a port. It gives up within about five seconds.
func Now(ctx context.Context, dial Dialer, server string, seed retry.Seed) (time.Time, error) {
	address := server
	if _, _, err := net.SplitHostPort(server); err != nil {
		address = net.JoinHostPort(strings.Trim(server, "[]"), "123")
	}
	now, err := ask(ctx, dial, address, seed)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("asking %s for the time: %w", server, err)
	}
	return now, nil
}

func ask(ctx context.Context, dial Dialer, address string, seed retry.Seed) (now time.Time, err error) {
	conn, err := dial(ctx, "udp", address)
	if err != nil {
		return now, err
	}
	closed := make(chan error, 1)
	stop := context.AfterFunc(ctx, func() { closed <- conn.Close() })
	defer func() {
		if stop() {
			closed <- conn.Close()
		}
		err = errors.Join(err, <-closed)
	}()

	// The server echoes our timestamp, so a random one matches a reply to its request.
	request := make([]byte, packetSize)
	request[0] = version4 | modeClient
	binary.BigEndian.PutUint64(request[sentAt:], seed.Rand().Uint64()|1)
	backoff := retry.New(seed, 500*time.Millisecond, 2*time.Second)
	for range tries {
		if now, err = try(conn, request, backoff.Next()); !errors.Is(err, os.ErrDeadlineExceeded) {
			return now, err
		}
	}
	return now, fmt.Errorf("no answer to %d requests", tries)
}

func try(conn net.Conn, request []byte, wait time.Duration) (time.Time, error) {
	asked := time.Now()
	if err := conn.SetDeadline(asked.Add(wait)); err != nil {
		return time.Time{}, err
	}
	if _, err := conn.Write(request); err != nil {
		return time.Time{}, err
	}
	reply := make([]byte, 512)
	for {
		n, err := conn.Read(reply)
		if err != nil {
			return time.Time{}, err
		}
		if n >= packetSize && bytes.Equal(reply[originAt:receivedAt], request[sentAt:]) {
			return read([packetSize]byte(reply), time.Since(asked))
		}
	}
}

// read returns the time at which a reply arrived, roundTrip after the request.
func read(reply [packetSize]byte, roundTrip time.Duration) (time.Time, error) {
	received, sent := binary.BigEndian.Uint64(reply[receivedAt:]), binary.BigEndian.Uint64(reply[sentAt:])
	switch stratum := reply[stratumAt]; {
	case reply[0]&7 != modeServer || sent == 0:
		return time.Time{}, errors.New("the reply is malformed")
	case stratum == 0 && reply[codeAt] != 0:
		return time.Time{}, fmt.Errorf("the server refuses, with code %+q", reply[codeAt:codeAt+4])
	case stratum == 0 || stratum > 15 || reply[0]>>6 == leapUnknown:
		return time.Time{}, errors.New("the server says that its own clock is not set")
	}
	held := min(max(toTime(sent).Sub(toTime(received)), 0), roundTrip)
	return toTime(sent).Add((roundTrip - held) / 2), nil
}

// toTime reads a timestamp as lying between 1970 and 2106. Its seconds count
// from 1900 and wrap in 2036, and the local clock is no guide to the era.
func toTime(stamp uint64) time.Time {
	const to1970 = 2208988800
	return time.Unix(int64(uint32(stamp>>32)-to1970), int64(uint64(uint32(stamp))*1e9>>32))
}
