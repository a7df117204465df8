// Command ibboot-swarm lets nodes share their boot images, by BitTorrent.
//
// On the head node it is the server (server.go). That scans folders (watch.go)
// for large files that everyone may read (catalog.go), hashes them and works out
// their proofs (prepare.go). It seeds each to a few peers (places.go), and tracks
// them all (tracker.go). On a node, ibboot runs it to download one file (node.go),
// as package swarm describes. Both use one set-up of the library (engine.go).
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/ibboot/ibboot/internal/fetch/swarm"
	"github.com/ibboot/ibboot/internal/text"
	"github.com/ibboot/ibboot/internal/version"
)

const summary = `Usage: ibboot-swarm serve [-listen ADDRESS] DIR...
       ibboot-swarm status [-json] [HOST[:PORT]]
       ibboot-swarm version

serve shares the large files under each DIR with the nodes that boot with
ibboot.swarm=HOST. It shares only files that everyone on this machine may read,
and anyone who can reach it can read those.
status shows a server's files, and how each one's swarm is going.

`

// options are laid out as package flag would, for the shell's completion to read.
var options = map[string]string{
	"serve": "  -listen ADDRESS\n    \tthe HOST, :PORT or HOST:PORT that serve listens on " +
		"(default: port " + swarm.Port + " of loopback and of each IPoIB interface)\n",
	"status": "  -json\n    \thave status print JSON\n",
}

// usage lists the options of one command, or else of all.
func usage(command string) string {
	return summary + cmp.Or(options[command], options["serve"]+options["status"])
}

// A usageError is a command line that makes no sense.
type usageError struct{ error }

func main() {
	tuneRuntime()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err == nil {
		return
	}
	fmt.Fprintf(os.Stderr, "%s: %s\n", swarm.Program, text.Escape(strings.ReplaceAll(err.Error(), "\n", "; ")))
	if errors.As(err, new(usageError)) {
		fmt.Fprint(os.Stderr, usage(""))
		os.Exit(2)
	}
	os.Exit(1)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	if len(args) == 0 {
		return usageError{errors.New("a command is missing")}
	}
	command := strings.TrimLeft(args[0], "-")
	flags, listen, asJSON := flag.NewFlagSet(command, flag.ContinueOnError), "", false
	flags.SetOutput(io.Discard)
	switch command {
	case "serve":
		flags.StringVar(&listen, "listen", "", "")
	case "status":
		flags.BoolVar(&asJSON, "json", false, "")
	}
	switch err := flags.Parse(args[1:]); {
	case errors.Is(err, flag.ErrHelp) || command == "help" || command == "h":
		_, err := io.WriteString(stdout, usage(command))
		return err
	case err != nil:
		return usageError{err}
	case command == "serve" && flags.NArg() == 0:
		return usageError{errors.New("serve needs a folder")}
	case slices.ContainsFunc(flags.Args(), func(arg string) bool { return strings.HasPrefix(arg, "-") }):
		return usageError{errors.New("options go before the folders or the host")}
	case command == "serve":
		return listenAndServe(ctx, listen, flags.Args(), log.New(stderr, "", 0))
	case command == "status" && flags.NArg() <= 1:
		return printStatus(ctx, withPort(flags.Arg(0)), asJSON, stdout)
	case command == "version" && flags.NArg() == 0:
		_, err := fmt.Fprintln(stdout, swarm.Program, version.String())
		return err
	case command == swarm.Command && flags.NArg() == 0:
		return runForIbboot(ctx)
	}
	return usageError{fmt.Errorf("%q is not a command", strings.Join(args, " "))}
}

// withPort adds the usual port to an address that has none. A number is a port.
func withPort(address string) string {
	if _, err := strconv.Atoi(address); err == nil {
		return ":" + address
	}
	if _, _, err := net.SplitHostPort(address); err == nil {
		return address
	}
	return net.JoinHostPort(strings.Trim(address, "[]"), swarm.Port)
}
