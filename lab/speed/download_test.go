package speed

import (
	"testing"

	"github.com/ibboot/ibboot/lab/netns"
)

const (
	httpURL = "http://" + netns.HeadAddr + "/file"
	tftpURL = "tftp://" + netns.HeadAddr + "/file"
)

func BenchmarkHTTP(b *testing.B) {
	t := newTrack(b, gib)
	t.head.Nginx(t.dir)
	ours, hashed := library("ibboot", "ibboot", httpURL), library("ibboot, SHA-256", "ibboot", httpURL+"#sha256="+t.sum)
	curl, aria2, aria2Hashed := t.curl("curl", httpURL), t.aria2("aria2", httpURL), t.aria2("aria2, SHA-256", "--checksum=sha-256="+t.sum, httpURL)
	t.race(5, ours, curl, aria2, hashed, aria2Hashed)
	t.compare(ours, curl, "x-curl", 1.5)
	t.compare(ours, aria2, "x-aria2", 1)
	t.compare(hashed, aria2Hashed, "x-aria2-hashed", 1)
}

func BenchmarkHTTPCapped(b *testing.B) {
	t := newTrack(b, gib)
	t.head.Nginx(t.dir, "limit_rate 64m;")
	ours, curl, aria2 := library("ibboot", "ibboot", httpURL), t.curl("curl", httpURL), t.aria2("aria2", httpURL)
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
