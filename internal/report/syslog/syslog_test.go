package syslog

import (
	"context"
	"io"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

type datagrams []string

func (d *datagrams) Write(p []byte) (int, error) {
	*d = append(*d, string(p))
	return len(p), nil
}

func (d *datagrams) Close() error { return nil }

func (d *datagrams) dial(context.Context) (io.WriteCloser, error) { return d, nil }

// A flaky connection fails its next writes with these errors.
type flaky struct {
	datagrams
	errs []error
}

func (f *flaky) Write(p []byte) (int, error) {
	if len(f.errs) == 0 {
		return f.datagrams.Write(p)
	}
	err := f.errs[0]
	f.errs = f.errs[1:]
	return 0, err
}

func TestAnErrorLosesNoLine(t *testing.T) {
	for name, test := range map[string]struct {
		errs     []error
		warnings int
	}{
		"a refused datagram": {[]error{syscall.ECONNREFUSED}, 0},
		"a lost address":     {[]error{syscall.ENETUNREACH, syscall.ENETUNREACH, syscall.EINVAL}, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			log, conn, warnings := New(), &flaky{errs: test.errs}, 0
			log.Add("first", false)
			log.Add("second", false)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			log.Forward(ctx, func(context.Context) (io.WriteCloser, error) { return conn, nil }, "n", func(error) { warnings++ })
			if len(conn.datagrams) != 2 || !strings.HasSuffix(conn.datagrams[0], "first") || warnings != test.warnings {
				t.Errorf("%s: sent %q, with %d warnings", name, conn.datagrams, warnings)
			}
		})
	}
}

func TestEarlyAndLateLinesArriveInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := New()
		log.Add("no-sm", true)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Minute, func() {
			log.Add("starting the kernel", false)
			cancel()
		})
		var got datagrams
		log.Forward(ctx, got.dial, "n001", func(err error) { t.Error(err) })
		want := []string{"<28>1 - n001 ibboot - - - no-sm", "<30>1 - n001 ibboot - - - starting the kernel"}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestFieldsStayInTheirQuotes(t *testing.T) {
	log := New()
	log.Add("text", false, Field{"switch_name", `a"] [b\`}, Field{"code", ""}, Field{"stage", "port"})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var got datagrams
	log.Forward(ctx, got.dial, "n", func(err error) { t.Error(err) })
	if want := `<30>1 - n ibboot - - [ibboot@32473 switch_name="a\"\] [b\\" stage="port"] text`; len(got) != 1 || got[0] != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestBacklogKeepsTheNewestAndHostStaysOneField(t *testing.T) {
	log := New()
	for i := range backlogLimit + 7 {
		log.Add(strconv.Itoa(i), false)
	}
	log.Add(strings.Repeat("x", 5000), false)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var got datagrams
	log.Forward(ctx, got.dial, "n001 sshd", func(err error) { t.Error(err) })
	if len(got) != backlogLimit || got[0] != "<30>1 - - ibboot - - - 8" || strings.Count(got[len(got)-1], "x") != lineLimit {
		t.Errorf("got %d lines, from %q", len(got), got[0])
	}
}
