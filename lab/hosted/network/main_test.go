package network

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/lab/netns"
)

const (
	eth0 = netns.Interface
	pool = "dhcp-range=192.0.2.100,192.0.2.199,255.255.255.0,1h"
)

func TestMain(m *testing.M) {
	netns.Isolate()
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// patiently bounds a wait that should take a moment.
func patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}
