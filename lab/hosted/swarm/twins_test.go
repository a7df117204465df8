package swarm

import (
	"io"
	"os"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
)

func TestTwinsInTheFolderAreNeverConfused(t *testing.T) {
	r, sum := slowRoom(t)
	nodes := r.nodes(2)
	r.limit(testRate / 2)
	other := r.publish("images/twin", packed(archive(testSize, 1, "n002")), date)
	r.server.Await("twin: offering")
	share(nodes[:1], "image")
	share(nodes[1:], "twin")
	r.await(nodes, "size and date")
	r.limit(10 * testRate)
	expect(nodes[:1], sum)
	expect(nodes[1:], other)
}

// The swarm server has n001's file. The boot server gives the node n002's, which has
// the same size and date, and differs in four bytes.
func TestANodeNeverGetsATwinThatTheServerLacks(t *testing.T) {
	const early = testSize / 16
	for name, c := range map[string]struct {
		file func(hostname string) io.Reader
		twin string
		says string
	}{
		"uncompressed": {func(hostname string) io.Reader { return archive(testSize, 1, hostname) }, "outside/twin", "nothing in the file would show"},
		"private":      {func(hostname string) io.Reader { return archive(testSize, 1, hostname) }, "images/twin", "nothing in the file would show"},
		"in an early archive": {func(hostname string) io.Reader {
			return io.MultiReader(archive(early, 2, hostname), image(testSize, 1))
		}, "outside/twin", "but other content"},
		"in the first of two members": {func(hostname string) io.Reader {
			return io.MultiReader(packed(archive(testSize/2, 2, hostname)), image(testSize/2, 1))
		}, "outside/twin", "but other content"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRoom(t)
			r.publish("images/image", c.file("n001"), date)
			sum := r.publish(c.twin, c.file("n002"), date)
			fixture.Check(t, os.Chmod(r.root+"/"+c.twin, 0o600))
			r.serve("image")
			r.limit(testRate / 4)
			nodes := r.nodes(1)
			share(nodes, "twin")
			r.await(nodes, c.says)
			r.limit(10 * testRate)
			expect(nodes, sum)
		})
	}
}

func TestAnUncompressedImageIsSharedWithAPin(t *testing.T) {
	t.Parallel()
	r := newRoom(t, "limit_rate 100k;")
	sum := r.publish("images/image", archive(testSize, 1, "n001"), date)
	r.serve("image")
	nodes := r.nodes(1)
	share(nodes, "image?pin=sha256="+sum)
	expect(nodes, sum, bySwarm)
}
