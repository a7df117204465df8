package tftp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/errs"
)

func ignoreOptions(asked map[string]int) []byte {
	clear(asked)
	return nil
}

func TestEverySizeArrivesWhole(t *testing.T) {
	for _, size := range []int{0, 1, 65536, 512000, 519317, 655360} {
		file := noise(t, size)
		for _, s := range []server{{}, {block: 1024}, {block: 1024, noSize: true}, {answer: ignoreOptions}} {
			s.file = file
			s.delivers(t, time.Minute)
		}
	}
}

// lossy drops the first sending of the given blocks, and of some others, and
// doubles some more.
func lossy(seed uint64, lost ...int64) func(int64, options) int {
	dropped := make(chan map[int64]bool, 1) // a repeated request starts a second sender
	dropped <- map[int64]bool{}
	random := rand.New(rand.NewPCG(seed, 0))
	return func(block int64, got options) int {
		seen := <-dropped
		defer func() { dropped <- seen }()
		for _, unlucky := range lost {
			if block == unlucky && !seen[block] {
				seen[block] = true
				return 0
			}
		}
		switch n := random.IntN(20000); {
		case n == 0:
			return 0
		case n < 200 || block > 65530 && block < 65540:
			return 2
		}
		return 1
	}
}

func TestBothKindsOfWrap(t *testing.T) {
	t.Parallel()
	const block = 8
	for wrapTo := range int64(2) {
		for i, c := range []struct {
			blocks int // whole ones
			noSize bool
			lost   []int64
		}{
			{2*65536 + 70, false, []int64{65536, 2*65536 - 1, 2 * 65536}},
			{65536 + 200, true, []int64{65535, 65536, 65537}},
			{65536, false, []int64{65536}},
		} {
			t.Run(fmt.Sprint("to ", wrapTo, ", case ", i), func(t *testing.T) {
				t.Parallel()
				server{file: noise(t, c.blocks*block+i), block: block, wrapTo: wrapTo, noSize: c.noSize, copies: lossy(uint64(i), c.lost...)}.delivers(t, time.Minute)
			})
		}
	}
}

// Every ending near the wrap, under loss, duplicates and reordering, with the
// blocks before the wrap left out for speed.
func TestAWrapIsNeverGuessedWrong(t *testing.T) {
	const block, before = 8, 65530
	random, file := rand.New(rand.NewPCG(1, 2)), noise(t, 200)
	for range 2000 {
		rest := file[:random.IntN(len(file))]
		final := int64(before + len(rest)/block + 1)
		sender := server{wrapTo: random.Int64N(2)}
		got := options{block, 1 + random.IntN(8), []int64{-1, before*block + int64(len(rest))}[random.IntN(2)]}
		var out bytes.Buffer
		s := midSession(t, got, &out)
		s.last, s.blocks, s.bytes = before, before, before*block
		var err error
		for round := 0; !s.done && err == nil; round++ {
			first := s.blocks + 1
			for _, i := range append(random.Perm(got.window), random.Perm(got.window)...) {
				if n := first + int64(i); n <= final && random.IntN(3) > 0 && !s.done && err == nil {
					start := int(n-before-1) * block
					err = s.data(sender.number(n), rest[start:min(start+block, len(rest))])
				}
			}
			if round > 1000 {
				t.Fatalf("stuck at block %d of %d with %+v, wrapping to %d", s.blocks, final, got, sender.wrapTo)
			}
		}
		must(t, s.sock.close())
		// Without a size, only a window of one can settle the last blocks.
		undecided := got.size < 0 && got.window > 1 && errs.Has[unsuited](err)
		if !undecided && (err != nil || !bytes.Equal(out.Bytes(), rest)) {
			t.Fatalf("got %d of the last %d bytes with %+v, wrapping to %d: %v", out.Len(), len(rest), got, sender.wrapTo, err)
		}
	}
}

// midSession returns a session that has begun, and acknowledges to itself.
func midSession(t testing.TB, got options, w io.Writer) *session {
	r := Request{Server: netip.MustParseAddrPort("127.0.0.1:69"), Begin: func(int64) (io.Writer, error) { return w, nil }}
	sock, err := r.open(t.Context())
	must(t, err)
	s := newSession(r, sock, got)
	s.got = got
	own, err := unix.Getsockname(sock.fd)
	must(t, err)
	sock.from = &unix.SockaddrInet4{Addr: r.Server.Addr().As4(), Port: own.(*unix.SockaddrInet4).Port}
	must(t, s.begin())
	return s
}

func TestLessIsAskedForWhenAServerCannotCope(t *testing.T) {
	t.Parallel()
	refuse := func(option string, above int, packet []byte) func(map[string]int) []byte {
		return func(asked map[string]int) []byte {
			if asked[option] > above {
				return packet
			}
			return nil
		}
	}
	for name, c := range map[string]struct {
		server
		logged string
	}{
		"large windows": {server{answer: refuse("windowsize", 16, errorPacket(codeOptions, "no"))}, "1408 bytes, 8 at a time"},
		"any window":    {server{answer: refuse("windowsize", 0, errorPacket(4, "no"))}, "1408 bytes, 1 at a time"},
		"any option":    {server{answer: refuse("blksize", 0, errorPacket(codeOther, "no"))}, "512 bytes, 1 at a time"},
		"silence":       {server{answer: refuse("blksize", 0, []byte{})}, ""},
		"a wild grant":  {server{answer: refuse("blksize", 0, []byte("\x00\x06blksize\x0099999\x00"))}, "which was not asked for"},
		"a narrow path": {server{copies: func(_ int64, got options) int { return min(1500/got.block, 1) }}, "do not arrive"},
		"heavy loss": {server{block: 512, copies: func(_ int64, got options) int {
			return min(smallWindow/got.window+rand.IntN(2), 1)
		}}, "windows of"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.file = noise(t, 200000)
			timeout := time.Minute
			if name == "silence" || name == "a narrow path" {
				timeout = time.Second
			}
			if log := c.delivers(t, timeout); !strings.Contains(log, c.logged) {
				t.Errorf("the log lacks %q:\n%s", c.logged, log)
			}
		})
	}
}

func TestFaultsAreNamed(t *testing.T) {
	t.Parallel()
	always := func(packet []byte) func(map[string]int) []byte { return func(map[string]int) []byte { return packet } }
	for why, c := range map[string]struct {
		server
		is error
	}{
		"error 1: gone":             {server{answer: always(errorPacket(codeNotFound, "gone"))}, fs.ErrNotExist},
		"error 0: No such file":     {server{answer: always(errorPacket(codeOther, "No such file"))}, fs.ErrNotExist},
		`error 2: \x1b`:             {server{answer: always(errorPacket(codeDenied, "\x1b"))}, fs.ErrPermission},
		"no answer":                 {server{answer: always([]byte{})}, errSilent},
		"not of the 200001 bytes":   {server{extra: 1}, nil},
		"not of the 199999 bytes":   {server{extra: -1}, nil},
		"the transfer stalled for ": {server{block: 512, copies: func(n int64, _ options) int { return int(1 - min(n/100, 1)) }}, nil},
	} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			c.file = noise(t, 200000)
			if _, _, err := c.get(t, 500*time.Millisecond); err == nil || !strings.Contains(err.Error(), why) || c.is != nil && !errors.Is(err, c.is) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestCancelling(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := server{answer: func(map[string]int) []byte { cancel(); return []byte{} }}
	if err := Get(ctx, Request{Server: s.start(t), Name: "file", Timeout: time.Hour}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestNothingIsAllocatedPerBlock(t *testing.T) {
	s := midSession(t, options{block: 512, window: 1, size: -1}, io.Discard)
	defer func() { must(t, s.sock.close()) }()
	packet, buf := append([]byte{0, opData, 0, 0}, make([]byte, 512)...), make([]byte, 600)
	var err error
	allocations := testing.AllocsPerRun(200, func() {
		packet[3]++
		if err = s.receive(packet); err == nil {
			_, err = s.sock.read(t.Context(), buf, time.Now().Add(time.Minute), true) // the acknowledgement
		}
		if _, idle := s.sock.read(t.Context(), buf, time.Now().Add(50*time.Microsecond), true); err == nil && !errors.Is(idle, os.ErrDeadlineExceeded) {
			err = fmt.Errorf("an idle read gave %w", idle)
		}
	})
	if allocations != 0 || err != nil || s.blocks != 201 {
		t.Errorf("%v allocations for each of %d blocks: %v", allocations, s.blocks, err)
	}
}

func TestGrantsRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		want := options{minBlock + random.IntN(maxBlock-minBlock), 1 + random.IntN(maxWindow), 1 + random.Int64N(1<<40)}
		fields := []string{fmt.Sprint("BlkSize\x00", want.block), fmt.Sprint("windowsize\x00", want.window), fmt.Sprint("tsize\x00", want.size), "other\x00x"}
		random.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
		if got, err := parseGrant([]byte(strings.Join(fields, "\x00")+"\x00"), options{block: maxBlock, window: maxWindow}); got != want || err != nil {
			t.Fatalf("%q gave %+v: %v", fields, got, err)
		}
	}
}

func FuzzGrant(f *testing.F) {
	f.Add([]byte("blksize\x001408\x00tsize\x000\x00windowsize\x008\x00"))
	f.Fuzz(func(t *testing.T, body []byte) {
		got, err := parseGrant(body, options{block: safeBlock, window: smallWindow})
		if err == nil && (got.block < minBlock || got.block > safeBlock || got.window < 1 || got.window > smallWindow || got.size < -1) {
			t.Errorf("took %+v", got)
		}
	})
}

// No packets make a session end well with other than the announced size.
func FuzzPackets(f *testing.F) {
	f.Add([]byte("\x00\x03\x00\x0112345678|\x00\x06|\x00\x03\x00\x029"))
	f.Add([]byte("\x00\x05\x00\x01gone"))
	f.Fuzz(func(t *testing.T, packets []byte) {
		var out bytes.Buffer
		s := midSession(t, options{block: 8, window: 2, size: 9}, &out)
		defer func() { must(t, s.sock.close()) }()
		for packet := range bytes.SplitSeq(packets, []byte("|")) {
			if s.done || s.receive(packet) != nil {
				return
			}
			if s.done && out.Len() != 9 {
				t.Errorf("ended after %d bytes", out.Len())
			}
		}
	})
}

func TestWhatAServerCannotDoIsLearntOnce(t *testing.T) {
	t.Parallel()
	for name, refusal := range map[string][]byte{"silence": {}, "an error": errorPacket(codeOptions, "no")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var withOptions atomic.Int32
			s := server{file: noise(t, 2000), answer: func(asked map[string]int) []byte {
				if len(asked) == 0 {
					return nil
				}
				withOptions.Add(1)
				return refusal
			}}
			r := Request{
				Server: s.start(t), Name: "file", Timeout: time.Second, Limits: &Limits{},
				Begin: func(int64) (io.Writer, error) { return io.Discard, nil },
			}
			must(t, Get(t.Context(), r))
			withOptions.Store(0)
			if must(t, Get(t.Context(), r)); withOptions.Load() > 0 {
				t.Error("options were asked for again")
			}
		})
	}
}

func TestOneFilesErrorTeachesNothing(t *testing.T) {
	s, limits := server{answer: func(map[string]int) []byte { return errorPacket(codeOther, "is a directory") }}, Limits{}
	if err := Get(t.Context(), Request{Server: s.start(t), Name: "file", Timeout: time.Minute, Limits: &limits}); err == nil || limits != (Limits{}) {
		t.Errorf("learnt %+v from %v", limits, err)
	}
}
