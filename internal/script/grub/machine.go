package grub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/keyboard"
)

const (
	maxNesting = 64      // of blocks in one config
	maxCalls   = 256     // of functions, entries and evals that are running at once
	maxHeld    = 8 << 20 // bytes, in variables and entries
	maxRead    = 4 << 20 // bytes, in all configs

	// Work is counted in bytes handled, plus stepCost for each step.
	stepCost = 64
	// printCost is for each line that is printed, as a serial console is slow.
	printCost = 8 << 10
	// memdiskCost is for each look at the memory disk, which may unpack a block.
	memdiskCost = 256 << 10
)

// A status is the value of $?.
type status int

// The numbers are GRUB's.
const (
	success     status = 0
	isFalse     status = 1
	notFound    status = 5
	badArgument status = 18
)

// An exitStatus is the error of a command that has a status and no message.
type exitStatus status

func (s exitStatus) Error() string { return "status " + strconv.Itoa(int(s)) }

var errFalse error = exitStatus(isFalse)

// errLoaded ends every config once a kernel is loaded.
var errLoaded = errors.New("a kernel is loaded")

// A machine is the state of one run, which all of its configs share.
type machine struct {
	env.Env
	ctx      context.Context
	keyboard *keyboard.Keyboard
	// first and loaderDir are where the first config and the boot loader came from.
	first, loaderDir *url.URL
	// hostRoot is the directory that stands for the server, if first is a local file.
	hostRoot string
	dialect  Dialect
	// loader is zero if the run has started from a config.
	loader Loader
	// home is the disk that the loader is on, or nil. disks are hd0 and so on, once listed.
	home   *env.Disk
	disks  []*env.Disk
	ranBLS bool
	// inBuiltIn means that the running config is part of the loader, and served that
	// one from a server has been read. Until then, missing holds those that were not there.
	inBuiltIn, served bool
	missing           []*url.URL
	// rival is set if the dialect is not known. follow is set in the rival's own
	// machine, and takes the place of the keyboard and the timeout.
	rival  *rival
	follow func(defaultIndex int) (*entry, chooser)

	*scope
	functions map[string]*function
	frame     *frame // nil outside functions and entries
	flow      flow
	at        place // of the running command

	kernel kernel
	// answers are the choices that a plan has been given, and has yet to make.
	answers string

	// calls, depth and inEntries count the frames, configs and entries that are running.
	calls, depth, inEntries int
	files, bytes            int // in the configs read
	// version counts the changes to variables and arguments.
	version int
	// whiles counts the while loops that are running, and rounds the calls and the
	// rounds of for loops so far, outside those.
	whiles, rounds int
	// probes holds answers by URL, from when the Pacer had counted probedAt waits.
	probes   map[string]probe
	probedAt int
	// unanswered holds, by host, each request for a config that got no clear answer.
	unanswered map[string]failedRequest
	partLine   string // what echo -n has left unfinished

	// cause is the failure to report if the config or entry boots nothing.
	cause *env.Error
	// brokenBlock is the first syntax error that left the rest of a block to run.
	brokenBlock *env.Error
	// unansweredDisk means that the config or entry has asked about a disk in vain.
	unansweredDisk bool
	// result, once set, ends every config.
	result error
}

func (m *machine) locate(err error) *env.Error {
	if located, ok := errors.AsType[*env.Error](err); ok {
		return located
	}
	return m.at.wrap(err)
}

// end ends the run, unless it has ended already.
func (m *machine) end(err error) {
	if m.result == nil {
		m.result = m.locate(err)
	}
}

// giveUp is end for a config that chooses to stop. The failure before that is
// usually what needs mending.
func (m *machine) giveUp(err error) {
	located := m.locate(err)
	if m.cause != nil && m.cause != located {
		located.Caught = m.cause
	}
	m.end(located)
}

// settle turns a command's error into its status. As in GRUB, the config goes on
// after a failure, but for those that no config may catch.
func (m *machine) settle(err error) status {
	if s, ok := errors.AsType[exitStatus](err); ok || err == nil {
		return status(s)
	}
	switch {
	case errors.Is(err, env.ErrLoop) || errors.Is(err, env.ErrYield):
		m.giveUp(err)
	case env.Aborted(err):
		m.end(err)
	case m.ctx.Err() != nil:
		if cause := context.Cause(m.ctx); !errors.Is(err, cause) {
			err = fmt.Errorf("%w: %w", cause, err)
		}
		m.giveUp(err)
	default:
		m.note(m.locate(err))
	}
	if errors.Is(err, fetch.ErrNotFound) {
		return notFound
	}
	return badArgument
}

// note logs a failure that the config goes on from. It keeps the latest failure
// that may be why nothing boots, or else the first of any kind.
func (m *machine) note(err *env.Error) {
	switch {
	case !errors.Is(err, errSyntax) && !errors.Is(err, errNoCommand): // configs expect some files to be missing
		m.printf("%v", err)
	case m.home != nil: // the file may be damaged, or the command one that this GRUB has
		m.end(err)
	default:
		m.warnf("%v", err)
	}
	switch {
	case m.cause == nil:
		m.cause = err
	case errors.Is(m.cause, errSyntax): // what follows one is seldom a fault of its own
	case errors.Is(err, errSyntax) || errs.Has[loadError](err):
		m.cause = err
	}
}

// A loadError is a failure to get or start a config, a kernel or an initrd.
type loadError struct{ error }

func (e loadError) Unwrap() error { return e.error }

// whyNothing returns why a config or an entry has booted nothing.
func (m *machine) whyNothing(otherwise *env.Error) *env.Error { return cmp.Or(m.cause, otherwise) }

// printf logs a step, and echof a line of the config's own.
func (m *machine) printf(format string, args ...any) { m.Log.Printf("%s", m.line(format, args...)) }
func (m *machine) echof(format string, args ...any)  { m.Log.Echo(m.line(format, args...)) }
func (m *machine) warnf(format string, args ...any)  { m.Log.Warnf("%s", m.line(format, args...)) }

// line returns the next line of the log, and charges for it.
func (m *machine) line(format string, args ...any) string {
	m.flush()
	m.Pacer.Work(printCost)
	return keyboard.Printable(fmt.Sprintf(format, args...))
}

// flush logs what echo has left.
func (m *machine) flush() {
	if line := m.partLine; line != "" {
		m.partLine = ""
		m.echof("%s", line)
	}
}
