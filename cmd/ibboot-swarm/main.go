// Command ibboot-swarm lets nodes share their boot images, by BitTorrent.
//
// On the head node it is the server (server.go). That watches folders
// (catalog.go, file.go), seeds their large files, and tracks each one's peers
// (tracker.go). On a node, ibboot runs it to download one file (node.go), as
// package swarm describes. Both use one set-up of the library (engine.go).
package main

import (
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

const usage = `Usage: ibboot-swarm serve [-listen ADDRESS] DIR...
       ibboot-swarm status [HOST[:PORT]]
       ibboot-swarm version

serve shares the large files under each DIR with the nodes that boot with
ibboot.swarm=HOST. Anyone who can reach it can read those files.
status shows a server's files, and how each one's swarm is going.

  -listen ADDRESS
    ` + "\t" + `the HOST, :PORT or HOST:PORT to listen on (default: every address, port ` + swarm.Port + `)
`

// A usageError is a command line that makes no sense.
type usageError struct{ error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err == nil {
		return
	}
	fmt.Fprintf(os.Stderr, "%s: %s\n", swarm.Program, text.Escape(strings.ReplaceAll(err.Error(), "\n", "; ")))
	if errors.As(err, new(usageError)) {
		fmt.Fprint(os.Stderr, usage)
		os.Exit(2)
	}
	os.Exit(1)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	if len(args) == 0 {
		return usageError{errors.New("a command is missing")}
	}
	command := strings.TrimLeft(args[0], "-")
	flags, listen := flag.NewFlagSet(command, flag.ContinueOnError), ""
	flags.SetOutput(io.Discard)
	if command == "serve" {
		flags.StringVar(&listen, "listen", "", "")
	}
	switch err := flags.Parse(args[1:]); {
	case errors.Is(err, flag.ErrHelp) || command == "help" || command == "h":
		_, err := io.WriteString(stdout, usage)
		return err
	case err != nil:
		return usageError{err}
	case command == "serve" && flags.NArg() == 0:
		return usageError{errors.New("serve needs a folder")}
	case command == "serve" && slices.ContainsFunc(flags.Args(), func(arg string) bool { return strings.HasPrefix(arg, "-") }):
		return usageError{errors.New("options go before the folders")}
	case command == "serve":
		return listenAndServe(ctx, withPort(listen), flags.Args(), log.New(stderr, "", 0))
	case command == "status" && flags.NArg() <= 1:
		return printStatus(ctx, withPort(flags.Arg(0)), stdout)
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
