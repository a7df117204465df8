// Command prepare fills the lab's cache, so that no scenario waits for a build.
package main

import (
	"os"

	"github.com/ibboot/ibboot/lab/vm"
)

func main() {
	if !vm.Run(vm.Prepare) {
		os.Exit(1)
	}
}
