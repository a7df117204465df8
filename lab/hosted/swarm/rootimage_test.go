package swarm

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/lab/fixture"
)

// twoStageRoom serves /ipxe/two-stages/NODE, which boots a small initrd that would
// download the image as Warewulf's does. It returns the image's SHA-256.
func twoStageRoom(t testing.TB, size int64, rate int) (r *room, sum string) {
	r = newRoom(t, `location ~ ^/ipxe/two-stages/(\w+)$ {
			return 200 "#!ipxe\nkernel /kernel root=wwinit:tmpfs wwinit.server=http://`+headAddr+` wwid=$1\ninitrd /first-stage\nboot\n";
		}
		location ~ ^/image/\w+$ { try_files /images/image =404; }`)
	r.publish("first-stage", strings.NewReader(fixture.Archive(t, fixture.Files{"init": ""})), date)
	sum = r.publish("images/image", image(size, 1), date)
	r.serve("image")
	r.limit(rate)
	return r, sum
}

// expectRootImage checks that each node has put the image into its initrd.
func expectRootImage(nodes []*node, sum string) {
	for _, n := range nodes {
		n.room.Helper()
		<-n.ended
		var result ibboot.Result
		if n.err != nil || json.Unmarshal(n.out.Bytes(), &result) != nil || len(result.Initrds) < 2 || result.Initrds[1].SHA256 != sum {
			n.room.Errorf("%s lacks the root image: %v\n%s%s", n.address, n.err, n.log(), &n.out)
		}
	}
}

func TestNodesShareARootImageWithNoFurtherOption(t *testing.T) {
	t.Parallel()
	r, sum := twoStageRoom(t, testSize, testRate)
	nodes := r.nodes(3)
	share(nodes, "two-stages")
	expectRootImage(nodes, sum)
	r.await(nodes, "with the swarm")
}

// BenchmarkSwarmTwoStages is BenchmarkSwarmRoom for nodes that boot in two stages.
func BenchmarkSwarmTwoStages(b *testing.B) {
	const size, rate = 12 * mib, mib
	r, sum := twoStageRoom(b, size, rate)
	nodes := r.nodes(32)
	all := r.measure("two stages, 32 nodes", nodes, size, rate, func() { share(nodes, "two-stages") })
	expectRootImage(nodes, sum)
	goal(b, all.copies, "copies", all.copies <= 3, "at most 3")
}
