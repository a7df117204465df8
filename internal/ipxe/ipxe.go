// Package ipxe runs iPXE scripts. It follows iPXE's semantics, and reaches the
// world only through the hooks that it is handed. docs/scripts.md describes the
// language.
package ipxe

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"net/url"
	"time"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/retry"
)

// Config is everything that a script can see or do.
type Config struct {
	Node Node
	Host Host
	// Console is the keyboard. Without one, menus and prompts take their
	// default at once.
	Console Console
	// Logf takes the script's output, and each failure that it catches.
	Logf func(format string, args ...any)
	// Set holds settings as NAME=VALUE, which override the Node's.
	Set []string
	// Plan skips every wait, and ends a loop that a boot would only slow down.
	Plan bool
	// Locked keeps outside values from steering a signed script.
	Locked bool
	Seed   retry.Seed
}

// A Node is the machine that boots.
type Node struct {
	// Links are net0, net1 and so on.
	Links []Link
	// Boot indexes the link in use, which is netX.
	Boot int
	// Sys is /sys, for SMBIOS, PCI, ACPI and EFI settings. It may be nil.
	Sys fs.FS
	// Platform is "pcbios" or "efi".
	Platform string
	// Arch is iPXE's name for the architecture, such as "x86_64" or "arm64".
	Arch string
}

// A Link is one network port. A zero field leaves its setting unset.
type Link struct {
	MAC net.HardwareAddr
	Up  bool
	MTU int
	// Driver is the kernel driver's name.
	Driver string
	// PCI is the adapter's address, such as "0000:3b:00.0".
	PCI            string
	Vendor, Device uint16

	// GUID is the port's. It is zero on Ethernet.
	GUID, NodeGUID   uint64
	LID, SMLID, PKey uint16
	SwitchGUID       uint64
	SwitchName       string
	SwitchPort       uint8

	// Address is what the link has now, whether leased or static.
	Address Address
	// DHCP and Proxy are the DHCP and the ProxyDHCP server's answers.
	DHCP, Proxy Reply
}

// An Address is a link's IP configuration, of either family.
type Address struct {
	Prefix  netip.Prefix
	Gateway netip.Addr
	DNS     []netip.Addr
}

// A Reply is a server's answer.
type Reply struct {
	// NextServer is an address, or in a plan any host.
	NextServer string
	BootFile   string
	// Options are DHCPv4's, by number.
	Options map[uint8][]byte
}

// Host holds the hooks. Fetch and Load are required. Unless its comment says
// otherwise, a nil hook makes its command fail as unsupported. A script can
// catch a hook's error, unless the hook wraps it with [Abort].
type Host struct {
	// Fetch downloads a file, which the interpreter then owns.
	Fetch func(context.Context, Request) (*payload.File, error)
	// Load checks and stages a kernel. The entry's files stay the
	// interpreter's, and are closed when Run returns.
	Load func(context.Context, payload.Entry) error
	// Loader stands in for another boot loader, such as pxelinux.0, that the
	// script or DHCP starts. It is given settings 209 and 210, and returns nil
	// once it has staged a kernel. Without it, such a file is not a kernel.
	Loader func(ctx context.Context, file *payload.File, config, prefix string) error
	// Verify checks a detached CMS signature. The signer may be empty.
	Verify func(ctx context.Context, file, signature *payload.File, signer string) error
	// DHCP configures a link, and returns its new state. Without it, a link
	// succeeds if it has an address already.
	DHCP func(context.Context, DHCPRequest) (Link, error)
	// SetAddress applies an address that the script has set, just before the
	// network is next needed. Without it, only the settings change.
	SetAddress func(ctx context.Context, link int, a Address) error
	// Ping sends one echo request, and waits for the reply until ctx ends.
	Ping   func(ctx context.Context, host string, size int) error
	Lookup func(ctx context.Context, name string) (netip.Addr, error)
	// NTP sets the clock.
	NTP func(ctx context.Context, server string) error
	// Reboot and Poweroff return only if they fail. Shell returns when the
	// operator leaves. Where one is nil, its command ends the run with a
	// [*StopError].
	Reboot, Poweroff, Shell func(context.Context) error
}

// A Request is a download.
type Request struct {
	URL *url.URL
	// Timeout is the longest that the script allows without progress, or zero.
	Timeout time.Duration
	// Post, Form and Header come from the params command.
	Post         bool
	Form, Header []Param
}

// A Param is a form field or a header, not yet escaped.
type Param = struct{ Name, Value string }

// A DHCPRequest is a script's dhcp or ifconf command, for one link.
type DHCPRequest struct {
	Link int
	IPv6 bool
	// Timeout is zero unless the script gave one.
	Timeout time.Duration
	// UserClass and VendorClass are empty unless the script has set them.
	UserClass, VendorClass string
}

// A Console is a terminal in raw mode.
type Console interface {
	// ReadKey returns the next byte typed, or an error once ctx ends.
	ReadKey(ctx context.Context) (byte, error)
	// Echo shows part of a line: a question, or what is being typed.
	Echo(s string)
}

// Start names the first file.
type Start struct {
	// Name is the boot file as DHCP gives it. It may hold settings, and a bare
	// name means TFTP from next-server.
	Name string
	// File, if set, is used instead. It stays the caller's.
	File *payload.File
}

// Run boots the first file, which may be a script, a kernel or a loader. It
// returns nil once a kernel is staged. A script that exits yields
// [payload.ErrLocalBoot]. Whatever goes wrong in a script is an [*Error].
func Run(ctx context.Context, cfg Config, start Start) (err error) {
	m, err := newMachine(ctx, cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.close()) }()

	first := &image{file: start.File, borrowed: true}
	if start.File == nil {
		first, err = m.fetchBootFile(start.Name)
	} else {
		if first.url = start.File.URL; first.url != nil {
			first.name = baseName(first.url)
		}
		err = m.register(first)
	}
	if err != nil {
		return err
	}
	return m.outcome(m.execute(first))
}

// BootURL returns the URL that Run would fetch for a boot file's name.
func BootURL(cfg Config, name string) (*url.URL, error) {
	m, err := newMachine(context.Background(), cfg)
	if err != nil {
		return nil, err
	}
	return m.bootURL(name)
}
