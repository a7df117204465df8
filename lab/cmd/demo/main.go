// Command demo boots a diskless node over the lab's InfiniBand fabric, and shows
// its console.
package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/ibboot/ibboot/lab/internal/wire"
	"github.com/ibboot/ibboot/lab/vm"
)

func main() {
	if !vm.Run(demo) {
		fmt.Println("\nFAIL: the node did not boot. The reason and the consoles are above.")
		os.Exit(1)
	}
	fmt.Println("\nPASS: a diskless node booted Debian's kernel over InfiniBand.")
}

func demo(t vm.T) {
	f := vm.New(t)
	say("Starting a head node with dnsmasq and nginx, but no subnet manager yet.")
	head := f.Head(vm.Servers{Without: []vm.Service{vm.OpenSM}, Publish: vm.NetworkBoot(t)})

	say("Powering on a diskless node with an emulated ConnectX-5 and build/initramfs.img. This is its serial console:")
	node := f.Node(vm.Machine{Name: "node", ConnectX: &vm.ConnectX{}, Watch: show})
	node.Fault("no-sm")

	say("Starting OpenSM on the head.")
	head.Start(vm.OpenSM)
	node.Wait("starting the kernel")

	say("Debian's kernel is starting, which is slow without hardware virtualisation.")
	link := node.ReachesHead()
	say("The booted system is up, and has downloaded a file from the head through " + link + ".")
}

func say(step string) { fmt.Printf("\n==> %s\n", step) }

func show(line vm.Line) {
	if line.Text != "" && !strings.HasPrefix(line.Text, wire.ReportPrefix) {
		fmt.Println("    " + line.Text)
	}
}
