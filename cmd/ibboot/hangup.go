package main

import (
	"context"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

// untilHangUp returns a context that ends once nobody is listening: on SIGHUP,
// or when the console is a pipe that has been closed. Either would otherwise
// kill the process before it has cleaned up. Call stop after the clean-up.
func (c *call) untilHangUp(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	c.console.onClosed = cancel
	// SIGPIPE itself ends nothing, since a download's socket can raise it too.
	pipes := make(chan os.Signal, 1)
	signal.Notify(pipes, unix.SIGPIPE)
	stopHangUps := func() {}
	if !signal.Ignored(unix.SIGHUP) { // as under nohup
		ctx, stopHangUps = signal.NotifyContext(ctx, unix.SIGHUP)
	}
	return ctx, func() {
		stopHangUps()
		signal.Stop(pipes)
		cancel(nil)
	}
}
