// Command prepare fills the lab's cache, so that no scenario waits for a build.
package main

import (
	"os"

	"github.com/ibboot/ibboot/lab"
)

func main() {
	if !lab.Run(lab.Prepare) {
		os.Exit(1)
	}
}
