// Package pxelinux finds and reads a PXELINUX config, and boots what it would
// boot with nobody at the keyboard. docs/pxelinux.md describes what it understands.
package pxelinux

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
)

const (
	maxTotal = 4 << 20 // bytes, in the files that the first config brings in

	optConfigFile, optPathPrefix = 209, 210
)

// ErrNoConfig means that the server has none of the names that were tried.
var ErrNoConfig error = report.NewFault(report.FetchFailed, "no pxelinux config", fetch.NotFoundAdvice)

// FoundNone reports whether err is the ErrNoConfig of the first search, as
// against one that a config has led to.
func FoundNone(err error) bool { return errors.Is(err, ErrNoConfig) && !errs.Has[*env.Error](err) }

// Run stands in for the PXELINUX binary in entry.Kernel. Like RunConfig and
// RunIn, it returns nil once a kernel is loaded.
func Run(ctx context.Context, e env.Env, entry payload.Entry) error {
	var bootFile string
	if e.Node.Redirected {
		bootFile = e.Node.Links[e.Node.Boot].BootReply().BootFile
	}
	return run(ctx, e, start{
		url: entry.Kernel.URL, bootFile: bootFile, name: e.Node.TextOption(optConfigFile), prefix: e.Node.TextOption(optPathPrefix),
	})
}

// RunConfig follows the config in entry.Kernel.
func RunConfig(ctx context.Context, e env.Env, entry payload.Entry) error {
	return run(ctx, e, start{url: entry.Kernel.URL, prefix: e.Node.TextOption(optPathPrefix), file: entry.Kernel})
}

// RunIn looks under a directory's pxelinux.cfg for a config that is for this node alone.
func RunIn(ctx context.Context, e env.Env, dir *url.URL) error {
	return run(ctx, e, start{url: dir, ownOnly: true})
}

// RunByGUID is RunIn for only the names that are made from the port's GUID.
func RunByGUID(ctx context.Context, e env.Env, dir *url.URL) error {
	return run(ctx, e, start{url: dir, byGUID: true})
}

// A start says where the config is.
type start struct {
	url          *url.URL      // of pxelinux.0, or of file
	bootFile     string        // the name that a script or pxechn.c32 has put in place of DHCP's
	name, prefix string        // DHCP options 209 and 210; either may be empty
	file         *payload.File // if set, it is the config and there is no search
	ownOnly      bool          // the search leaves out the names that other nodes share
	byGUID       bool          // the search is only for the names with the GUID
}

// A place is a line of a config.
type place struct {
	file string
	line int
}

func (p place) errorf(format string, args ...any) error {
	return &env.Error{File: p.file, Line: p.line, Err: fmt.Errorf(format, args...)}
}

// A session is the state that lasts from one config to the next.
type session struct {
	env.Env
	id     identity
	folder *url.URL // what a relative name is appended to
	config *config  // the one that the prompt goes by
	// files and bytes count what the first config has brought in, and steps the
	// commands that have run.
	files, bytes, steps int
}

func (s *session) warn(err error) { s.Log.Warnf("%v", err) }

func run(ctx context.Context, e env.Env, from start) error {
	s := &session{Env: e, id: identityOf(e.Node)}
	if err := s.setFolder(from); err != nil {
		return err
	}
	file, err := s.find(ctx, from)
	if err != nil {
		return err
	}
	return s.runConfig(ctx, file)
}
