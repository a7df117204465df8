// Package env is what every config format is handed: a description of the node,
// a Host that acts for it, the rules for values from outside the config, and
// the pacing of loops. A format reaches the world through nothing else.
package env

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"net/url"
	"time"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/mode"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/text"
)

// Limits that all formats share.
const (
	MaxConfig = fetch.MaxConfig
	MaxLine   = 64 << 10
	MaxDepth  = 32  // of configs that lead to others
	MaxFiles  = 256 // that a config may fetch
)

// An Env is everything that a config can see or do.
type Env struct {
	Node Node
	Host Host
	// Console is the keyboard. It is nil if there is none.
	Console Console
	Log     Log
	Pacer   *Pacer
	// Waiting, if set, is told why the config waits for a person, until done is called.
	Waiting func(why error) (done func())
	// Disks is nil if no disk may be read.
	Disks Disks
	// Variable is set for a disk's loader.
	Variable EFIVariable
	// Chose, if set, is told of each menu entry that runs, and of the file that holds it.
	Chose func(title, config string)
	mode.Mode
	// Locked keeps outside values from steering a signed config.
	Locked bool
	// SkipDenied takes "access denied" for "not found" in a search for a config.
	SkipDenied bool
}

// A Log takes a config's steps, the failures that it catches, and its warnings.
type Log interface {
	report.Logger
	// Echo takes a line that the config itself prints.
	Echo(line string)
}

// A Host acts for a config. A config may catch a method's error, unless that
// was wrapped by [Abort].
//
// Boot and DHCP call back into stages that seem to come after and before the
// config. They have to: "boot || goto fallback" catches a refused kernel, and
// "dhcp" asks for a new lease.
type Host interface {
	// Fetch downloads a file, which the caller must close.
	Fetch(ctx context.Context, r Request) (*payload.File, error)
	// CanBoot returns why Boot would refuse a file by its kind, or nil.
	CanBoot(file *payload.File) error
	// Boot loads an entry's kernel. If that is another boot loader, Boot follows
	// its config, for the node as the calling config has left it. The entry's
	// files stay the caller's.
	Boot(ctx context.Context, entry payload.Entry, node Node) error
	// Verify checks a detached CMS signature. The signer may be empty.
	Verify(ctx context.Context, file, signature *payload.File, signer string) error

	// DHCP configures a link, and returns its new state.
	DHCP(ctx context.Context, r DHCPRequest) (Link, error)
	// SetAddress applies an address that the config has set.
	SetAddress(link LinkID, a Address) error
	// CreateVLAN returns a link that has no address yet. For a VLAN that exists, it
	// only sets the priority.
	CreateVLAN(ctx context.Context, vlan LinkID, priority int) (Link, error)
	DestroyVLAN(vlan LinkID) error
	Lookup(ctx context.Context, name string) (netip.Addr, error)
	// Ping sends one echo request, and waits for the reply until ctx ends.
	Ping(ctx context.Context, host string, size int) error
	SetClock(ctx context.Context, server string) error
	// Shell returns when the operator leaves the shell.
	Shell(ctx context.Context) error
}

// A LinkID names a link to the Host.
type LinkID struct {
	Port int // indexes Node.Links
	VLAN int // the tag, or zero for none
}

// A Request is a download.
type Request struct {
	URL *url.URL
	fetch.Request
	// Initrd marks a file that is likely to be one, and Kernel is the kernel that it is
	// for, or nil. If that will be refused, the file may be a stand-in, marked Skipped.
	// A format that needs a stand-in's content must abort with payload.ErrSkipped.
	Initrd bool
	Kernel *payload.File
}

// A DHCPRequest is a script's dhcp or ifconf command, for one link.
type DHCPRequest struct {
	Link LinkID
	IPv6 bool
	// Timeout is zero unless the script gave one.
	Timeout time.Duration
	// UserClass and VendorClass are empty unless the script has set them.
	UserClass, VendorClass string
	// Platform, if set, asks afresh as that firmware, under the operator's classes.
	Platform string
}

// A Console is a terminal in raw mode.
type Console interface {
	// ReadKey returns the next byte typed, or an error once ctx ends.
	ReadKey(ctx context.Context) (byte, error)
	// Echo shows part of a line: a question, or what is being typed.
	Echo(s string)
}

// ReadConfig returns a config's text, whatever editor saved it. The name is for
// messages.
func ReadConfig(name string, f *payload.File) (string, error) {
	if f.Size() > MaxConfig {
		return "", Abort(&payload.TooLargeError{What: name, Size: f.Size(), Limit: MaxConfig, Reason: "a config may have"})
	}
	data, err := io.ReadAll(f.Reader())
	if err != nil {
		return "", fmt.Errorf("reading %s: %w", name, err)
	}
	return text.Clean(data), nil
}
