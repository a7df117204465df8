package swarm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/netns"
)

// A stager is a node in service.
type stager struct {
	*netns.System
	room    *room
	address string
}

func (r *room) stager() stager {
	n, address := r.host()
	return stager{n.System(), r, address}
}

// stage returns the log of ibboot stage.
func (s stager) stage(sum string, options ...string) string {
	url := fmt.Sprintf("http://%s/ipxe/image/%s", headAddr, strings.ReplaceAll(s.address, ".", "_"))
	stdout, log, err := s.Exec(s.room.ibboot, append([]string{"stage", "-verbose", "-port", eth0, "-ip", s.address + "/24", "-url", url, "-swarm", headAddr}, options...)...)
	if err != nil || !strings.Contains(stdout, sum[:12]) {
		s.room.Fatalf("%s: %v\n%s%s", s.address, err, log, stdout)
	}
	return log
}

func (s stager) seeders() int { return strings.Count(s.Run("ss", "-Hlt"), "\n") }

func TestNodesThatStageInTurnShare(t *testing.T) {
	t.Parallel()
	r := newRoom(t)
	sum := r.publish("images/image", image(testSize, 1), date)
	r.serve("image")
	first, second := r.stager(), r.stager()

	// A lone node takes the file by HTTP. Its command has ended before the next begins.
	if log := first.stage(sum, "-seed", "2m"); !strings.Contains(log, "seeding for 2m0s") {
		t.Fatalf("it does not seed:\n%s", log)
	}
	if first.stage(sum, "-seed", "2m"); first.seeders() != 1 {
		t.Errorf("after a second run, there are %d seeders", first.seeders())
	}

	r.limit(testRate / 16)
	before := sentBy(t, first.Namespace)
	if log := second.stage(sum, "-seed", "1"); !strings.Contains(log, bySwarm) {
		t.Errorf("the second node did not share:\n%s", log)
	}
	if sent := sentBy(t, first.Namespace) - before; sent < testSize/4 {
		t.Errorf("the first node sent only %.0f bytes", sent)
	}
	r.until("the second node's time is up", func() bool { return second.seeders() == 0 })
	first.Run(r.ibboot, "stage", "-clear")
	r.until("the first node has stopped seeding", func() bool { return first.seeders() == 0 })
}
