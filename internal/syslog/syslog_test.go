package syslog

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

type datagrams []string

func (d *datagrams) Write(p []byte) (int, error) {
	*d = append(*d, string(p))
	return len(p), nil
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
		if err := log.Forward(ctx, &got, "n001"); err != nil {
			t.Fatal(err)
		}
		want := []string{"<28>1 - n001 ibboot - - - no-sm", "<30>1 - n001 ibboot - - - starting the kernel"}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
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
	if err := log.Forward(ctx, &got, "n001 sshd"); err != nil {
		t.Fatal(err)
	}
	if len(got) != backlogLimit || got[0] != "<30>1 - - ibboot - - - 8" || strings.Count(got[len(got)-1], "x") != lineLimit {
		t.Errorf("got %d lines, from %q", len(got), got[0])
	}
}
