// Package pxelinux finds and reads a PXELINUX config, and says what it boots
// when nobody is at the keyboard. It reaches the world only through the
// fetcher that it is handed. docs/scripts.md describes what it understands.
package pxelinux

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"net/url"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/text"
)

const (
	maxConfig = 1 << 20
	maxTotal  = 4 << 20 // of the files that the first config brings in
	maxLine   = 64 << 10
	maxDepth  = 32  // of INCLUDEs, and of labels and configs that lead to others
	maxFiles  = 256 // configs read, and images in an entry
)

// ErrNoConfig means that the server has none of the names that were tried.
var ErrNoConfig = errors.New("no pxelinux config")

// Config is everything that a PXELINUX config can see.
type Config struct {
	Node Node
	// Fetch downloads a config, which this package then closes. Only an error
	// that matches fetch.ErrNotFound makes the search go on to the next name.
	Fetch func(context.Context, *url.URL) (*payload.File, error)
	// Logf, if set, takes SAY lines and the choices made.
	Logf func(format string, args ...any)
}

// A Node is the machine that boots. A zero field is left out of the search.
type Node struct {
	MAC  net.HardwareAddr
	GUID uint64   // the port's; zero on Ethernet
	UUID [16]byte // in the order in which it is printed
	// Address and Gateway are the link's.
	Address netip.Prefix
	Gateway netip.Addr
	// Server is DHCP's next server. Empty means the host of Start.URL.
	Server string
	// Sys is /sys, for SYSAPPEND. It may be nil.
	Sys fs.FS
}

// Start says where the config is.
type Start struct {
	// URL is where pxelinux.0 came from, or File.
	URL *url.URL
	// Name and Prefix are DHCP options 209 and 210. Either may be empty.
	Name, Prefix string
	// File, if set, is the config, and there is no search. It stays the caller's.
	File *payload.File
}

// An Entry is a kernel to boot. None of its files has been fetched.
type Entry struct {
	Kernel  *url.URL
	Initrds []*url.URL
	Cmdline string
}

// An Error is a mistake in a config, or its LOCALBOOT.
type Error struct {
	// File is the config's URL, redacted.
	File string
	// Line is zero if the file as a whole is at fault.
	Line int
	Err  error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return text.Escape(fmt.Sprintf("%s: %v", e.File, e.Err))
	}
	return text.Escape(fmt.Sprintf("%s line %d: %v", e.File, e.Line, e.Err))
}

func (e *Error) Unwrap() error { return e.Err }

// A place is a line of a config.
type place struct {
	file string
	line int
}

func (p place) errorf(format string, args ...any) error {
	return &Error{File: p.file, Line: p.line, Err: fmt.Errorf(format, args...)}
}

// A loader is the state that lasts from one config to the next.
type loader struct {
	Config
	folder *url.URL // what a relative name is appended to
	// files and bytes count what the first config has brought in.
	files, bytes int
}

// Resolve returns the entry that the node's config boots. A config that asks
// for the local disk yields an *Error that wraps payload.ErrLocalBoot.
func Resolve(ctx context.Context, cfg Config, start Start) (Entry, error) {
	l := &loader{Config: cfg}
	if l.Logf == nil {
		l.Logf = func(string, ...any) {}
	}
	if err := l.setFolder(start); err != nil {
		return Entry{}, err
	}
	first, err := l.find(ctx, start)
	if err != nil {
		return Entry{}, err
	}
	m, err := l.parse(ctx, first)
	if err != nil {
		return Entry{}, err
	}
	return l.choose(ctx, m)
}
