// Package renew keeps a lease valid in a booted system that has been given its
// address as a static one. The hand-over starts it there, and it runs until shutdown.
package renew

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"runtime"

	"github.com/ibboot/ibboot/internal/handoff"
	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/text"
)

// Main returns the exit status. It logs to the kernel, since nothing else
// outlasts the switch of root.
func Main() int {
	runtime.GOMAXPROCS(1) // a compute node's cores have other work
	log := os.Stderr
	if kmsg, err := os.OpenFile("/dev/kmsg", os.O_WRONLY, 0); err == nil {
		log = kmsg
	}
	status := 0
	logf := func(level int, format string, args ...any) {
		if _, err := io.WriteString(log, fmt.Sprintf("<%d>ibboot-renew: %s\n", level, text.Escape(fmt.Sprintf(format, args...)))); err != nil {
			status = 1
		}
	}
	if err := run(logf); err != nil {
		logf(warning, "%v", err)
		return 1
	}
	return status
}

// The kernel's log levels.
const warning, info = 4, 6

func run(logf func(level int, format string, args ...any)) error {
	data, err := os.ReadFile(handoff.ClaimPath)
	if err != nil {
		return err
	}
	var claim dhcp.Claim
	if err := json.Unmarshal(data, &claim); err != nil {
		return fmt.Errorf("%s: %w", handoff.ClaimPath, err)
	}
	worthALine := true // the first renewal, and the first after a failure
	return claim.Hold(context.Background(), dhcp.Config{
		Logf: func(format string, args ...any) {
			worthALine = true
			logf(warning, format, args...)
		},
		Renewed: func(lease *dhcp.Lease) {
			if worthALine {
				logf(info, "keeping the lease %v", lease)
			}
			worthALine = false
		},
	}, dhcp.InterfaceWith)
}
