package storm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/lab/netns"
)

// asNode marks the environment in which the test binary is a node.
const asNode = "IBBOOT_STORM_NODE"

// limit is when a node gives up. The storm takes a fraction of it.
const limit = 12 * time.Minute

func TestMain(m *testing.M) {
	if os.Getenv(asNode) == "" {
		netns.Isolate()
		m.Run()
	} else if err := runNode(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// runNode boots as PID 1 would, short of the kexec, once standard input ends.
func runNode() error {
	loader, err := ibboot.New(ibboot.Config{
		Ports: []string{netns.Interface}, DryRun: true, Retry: true,
		Events: func(e ibboot.Event) { fmt.Fprintln(os.Stderr, time.Now().Format("04:05.000"), e) },
	})
	if err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	result, err := loader.Load(ctx)
	return errors.Join(err, loader.Close(), json.NewEncoder(os.Stdout).Encode(result))
}
