//go:build slow

package scenario

import (
	"compress/gzip"
	"errors"
	"io"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// The head's link is slow enough for both nodes to be downloading at once. HTTP
// alone would take them eight minutes.
func TestSwarmOverIPoIB(t *testing.T) {
	t.Parallel()
	padding, err := io.ReadAll(io.LimitReader(rand.NewChaCha8([32]byte{}), 8<<20))
	check(t, err)
	var packed strings.Builder // so that it has a proof
	z := gzip.NewWriter(&packed)
	_, err = io.WriteString(z, vm.Initrd(t, vm.Files{"padding": string(padding)}))
	check(t, errors.Join(err, z.Close()))
	f := vm.New(t)
	head := f.Head(vm.Servers{
		Machine: vm.Machine{Memory: 512, Modules: []string{"sch_tbf"}, Programs: []string{"tc", fixture.Program(t, "./cmd/ibboot-swarm")}},
		Nginx:   "location = /initrd { limit_rate 20k; }",
		Publish: vm.Files{"initrd": packed.String()},
	})
	head.Run("touch -t 202405060708 /srv/initrd; tc qdisc add dev ib0 root tbf rate 4mbit burst 64k latency 100ms")
	head.Spawn("ibboot-swarm serve /srv")
	head.Wait("/srv/initrd: offering")

	m := vm.Machine{ConnectX: &vm.ConnectX{}, Image: []string{"-swarm"}, Args: "ibboot.swarm=" + vm.HeadIP}
	m.Initrd = vm.Image(t, m)
	for _, node := range []*vm.Guest{f.Node(m), f.Node(m)} {
		t.Log(node.Wait(`/initrd: .*, with the swarm`).Text)
		node.Boots(vm.Cmdline)
		node.Never(`warning`)
	}
	status := head.Run("ibboot-swarm status " + vm.HeadIP)
	if t.Log(status); !regexp.MustCompile(`copies sent: (0\.\d|1\.[0-7]) by this server`).MatchString(status) {
		t.Error("the nodes did not share the image")
	}
}
