package netif

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
)

// What needs a kernel is tested in lab/hosted/network.

func TestGatewaysAreInReachInTurn(t *testing.T) {
	prefix, addr := netip.MustParsePrefix, netip.MustParseAddr
	got := fmt.Sprint(reachable(Settings{Addr: prefix("192.0.2.17/24"), Routes: []Route{
		{prefix("0.0.0.0/0"), addr("198.51.100.1")},
		{prefix("10.0.0.0/8"), addr("203.0.113.1")},
		{prefix("203.0.113.0/24"), addr("192.0.2.17")},
	}}))
	const want = "[{203.0.113.0/24 invalid IP} {198.51.100.1/32 invalid IP} {0.0.0.0/0 198.51.100.1} {10.0.0.0/8 203.0.113.1}]"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestSearchDomainsCannotAddLines(t *testing.T) {
	got := resolvConf("ib0", Settings{
		DNS:    []netip.Addr{netip.MustParseAddr("192.0.2.53"), netip.MustParseAddr("fe80::1")},
		Search: []string{"A.example", "x\nnameserver 192.0.2.66", "a b", "", "b.example"},
	})
	if want := "nameserver 192.0.2.53\nnameserver fe80::1%ib0\nsearch A.example b.example\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestResolverIsPutBack(t *testing.T) {
	dir := t.TempDir()
	file, link := filepath.Join(dir, "file"), filepath.Join(dir, "link")
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	read := func(path string) string {
		content, unreadable := os.ReadFile(path)
		target, notLink := os.Readlink(path)
		return fmt.Sprint(string(content), target, unreadable, notLink)
	}
	check(os.WriteFile(file, []byte("old"), 0o644))
	check(os.Symlink(file, link))
	for _, path := range []string{file, link, filepath.Join(dir, "etc", "absent")} {
		before, target := read(path), read(file)
		undo, err := setResolver(path, "new")
		check(err)
		if content, err := os.ReadFile(path); string(content) != "new" || path != file && read(file) != target {
			t.Errorf("%s holds %q, %v; the link's target %q", path, content, err, read(file))
		}
		if check(undo()); read(path) != before {
			t.Errorf("%s was %q, and is %q", path, before, read(path))
		}
	}
}
