package speed

import (
	"testing"

	"github.com/ibboot/ibboot/lab/netns"
)

const (
	httpURL = "http://" + netns.HeadAddr + "/file"
	tftpURL = "tftp://" + netns.HeadAddr + "/file"
)

// BenchmarkHTTP times the real program, which outside a boot always computes a
// file's SHA-256. The first two goals compare it with clients that compute
// none. In the third, both sides check a digest that they were given.
func BenchmarkHTTP(b *testing.B) {
	t := newTrack(b, gib)
	t.head.Nginx(t.dir)
	ours, checking := t.plan("ibboot plan", ""), t.plan("ibboot plan, #sha256=", "#sha256="+t.sum)
	curl, aria2 := t.curl("curl", httpURL), t.aria2("aria2", httpURL)
	aria2Checking := t.aria2("aria2, SHA-256", "--checksum=sha-256="+t.sum, httpURL)
	// A boot computes no digest unless it is given one, but it cannot be run
	// without a guest. This shows its download alone, and has no goal.
	unhashed := library("fetch alone, no digest", "ibboot", httpURL)
	t.race(5, ours, curl, aria2, checking, aria2Checking, unhashed)
	t.compare(ours, curl, "x-curl", 1.5)
	t.compare(ours, aria2, "x-aria2", 1)
	t.compare(checking, aria2Checking, "x-aria2-hashed", 1)
	t.compare(unhashed, curl, "fetch-x-curl", 0)
}

// Here too ibboot computes a SHA-256, and the others do not.
func BenchmarkHTTPCapped(b *testing.B) {
	t := newTrack(b, gib)
	t.head.Nginx(t.dir, "limit_rate 64m;")
	ours, curl, aria2 := t.plan("ibboot plan", ""), t.curl("curl", httpURL), t.aria2("aria2", httpURL)
	t.race(3, ours, curl, aria2)
	t.compare(ours, curl, "x-curl", 3)
	t.compare(ours, aria2, "x-aria2", 1)
}

// The link has Ethernet's MTU, so no client gains from a larger block. The file
// is short of the block wrap, which u-root's client handles only one way.
func BenchmarkTFTP(b *testing.B) {
	t := newTrack(b, 64*mib)
	t.head.Daemon("", "atftpd", "--daemon", "--no-fork", "--user=root.root", "--logfile=-", "--verbose=5", t.dir).Await("started")
	ours, uroot := library("ibboot", "ibboot", tftpURL), library("u-root", "u-root", tftpURL)
	curl, tuned := t.curl("curl", tftpURL), t.curl("curl, blocks of 1468", "--tftp-blksize", "1468", tftpURL)
	t.race(7, ours, uroot, curl, tuned)
	t.compare(ours, curl, "x-curl", 3)
	t.compare(ours, tuned, "x-curl-tuned", 1)
	t.compare(ours, uroot, "x-u-root", 1)
}
