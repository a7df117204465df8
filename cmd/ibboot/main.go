// Command ibboot boots a diskless node over InfiniBand, and shows what a node's
// ports, its fabric and its boot config look like. Run it for its help.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/cmd/internal/ipconfig"
	"github.com/ibboot/ibboot/cmd/internal/renew"
	"github.com/ibboot/ibboot/internal/handoff"
	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/text"
	"github.com/ibboot/ibboot/internal/version"
)

// Exit statuses.
const (
	exitSuccess = 0
	exitFailure = 1
	exitUsage   = 2
)

type command struct {
	name, arguments, purpose string
	run                      func(context.Context, *call) error
}

var commands = []command{
	{"boot", "[-dry-run] [options]", "boot this machine from the network", runBoot},
	{"stage", "[-clear] [options]", "fetch, check and keep a running node's next boot", runStage},
	{"reboot", "[options]", "shut a running node down into its next boot, without the firmware", runReboot},
	{"status", "[-json] [options]", "show every port, its partitions, its neighbour and its DHCP identities", runStatus},
	{"fabric", "[-json] [options]", "walk the fabric by directed route and find the subnet managers", runFabric},
	{"nodes", "[-json] [-all] [-watch]", "list the nodes that are stuck in ibboot, or every adapter on the fabric", runNodes},
	{"plan", "[options] URL|FILE", "show what a node would boot from this config", runPlan},
	{"version", "", "print the version", runVersion},
}

func main() {
	log.SetOutput(io.Discard) // net/http would print a server's stray bytes, which may hold secrets
	switch {
	case isInit():
		supervise(newConsole(os.Stderr, sinceBoot))
	case filepath.Base(os.Args[0]) == "ipconfig":
		// The hand-over has put this program in the booted system's initramfs.
		os.Exit(ipconfig.Main(os.Args[1:], os.Stdout))
	case strings.HasSuffix(os.Args[0], handoff.RenewName):
		os.Exit(renew.Main())
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, unix.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal does not wait for the clean-up
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	c := &call{results: stdout, console: newConsole(stderr, sinceStart())}
	defer c.console.drain()
	err := c.dispatch(ctx, args)
	usage, wrongUsage := errors.AsType[usageError](err)
	switch {
	case wrongUsage:
		c.console.write("ibboot: " + usage.Error() + "\n")
		return exitUsage
	case errors.Is(err, errReported):
		return exitFailure
	case err != nil && !errors.Is(err, flag.ErrHelp):
		c.console.failure(err)
		return exitFailure
	case c.console.broken():
		return exitFailure
	}
	return exitSuccess
}

func (c *call) dispatch(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return c.print(help())
	}
	name := strings.TrimLeft(strings.ToLower(args[0]), "-")
	if name == "help" && len(args) > 1 && args[1] != name {
		return c.dispatch(ctx, []string{args[1], "-help"})
	}
	if name == "help" || name == "h" {
		return c.print(help())
	}
	var names []string
	for _, command := range commands {
		if command.name == name {
			return c.start(ctx, command, args[1:])
		}
		names = append(names, command.name)
	}
	if strings.HasPrefix(args[0], "-") {
		return usagef("options follow a command, as in: ibboot boot %s", args[0])
	}
	return usagef("unknown command %q; the nearest is %q", args[0], text.Nearest(name, names))
}

func help() string {
	var b strings.Builder
	b.WriteString("ibboot boots a diskless node over InfiniBand.\n\nUsage:\n")
	for _, c := range commands {
		fmt.Fprintf(&b, "  %-34s %s\n", "ibboot "+c.name+" "+c.arguments, c.purpose)
	}
	b.WriteString("\nRun \"ibboot COMMAND -help\" for a command's options. As PID 1, ibboot boots,\n" +
		"and takes each option as a kernel argument: ibboot.pkey=0x8010\n")
	return b.String()
}

func runVersion(_ context.Context, c *call) error {
	if _, err := c.parse(0); err != nil {
		return err
	}
	return c.print("ibboot " + versionAndBuild() + "\n")
}

// versionAndBuild adds the build id of the image that ibboot runs in, if any.
func versionAndBuild() string {
	if build := image.Build(os.DirFS("/")); build != "" {
		return version.String() + ", build " + build
	}
	return version.String()
}
