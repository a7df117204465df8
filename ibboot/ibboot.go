// Package ibboot boots a Linux machine over InfiniBand, Omni-Path or RoCE.
//
// A [Loader] takes every port at once through the stages
//
//	adapter -> port -> link -> lease
//
// and then one port at a time through
//
//	script -> files -> kexec
//
// A port that fails is undone, and the next one has its turn. The package never
// prints, exits or reboots: progress leaves it as events, and what to do in the
// end is the caller's choice. [Plan] runs the second half alone, on any machine.
// A [Restager] takes a running node to its next boot.
//
// To read the code, start with boot.go, which is one boot from top to bottom.
package ibboot

import (
	"context"
	"net"
	"net/url"
	"time"

	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/smc"
)

// Config says how to boot. With the zero Config an ordinary node boots from
// drivers that are already loaded. The fields down to Syslog are the options of
// the ibboot command, which docs/options.md describes.
type Config struct {
	// Ports names the ports to try, best first: as mlx5_0 or mlx5_0/1, or by
	// GUID, PCI address, interface or MAC. A suffix such as .100 asks for that VLAN
	// on an Ethernet port. Empty means every InfiniBand port, or every RoCE port
	// where there is none.
	Ports       []string
	PKey        smc.PKey // zero for the partition at index 0
	Connected   bool     // try IPoIB's connected mode
	MTU         int      // zero for the broadcast group's, or the lease's
	CreateGroup bool     // create the broadcast group if there is none
	SoftRoCE    string   // an Ethernet interface to make a soft-RoCE device on
	SMC         smc.Config

	IP          string           // "dhcp" (or empty), "dhcp6", or ADDRESS/LENGTH[,GATEWAY[,DNS]...]
	ClientID    string           // "mellanox" (or empty), "guid", "mac", "rfc4390", or bytes in hex
	MAC         net.HardwareAddr // nil for the one made from the port GUID
	UserClass   string
	VendorClass string
	Platform    string // "auto" (or empty), "pcbios" or "efi"

	URL           string     // overrides the lease's boot file
	Mirrors       []*url.URL // hold the same paths as the boot server
	Proxy         *url.URL
	Swarm         string        // HOST:PORT of a swarm server; ibboot-swarm must lie beside this program
	AnswerTimeout time.Duration // for a server to build an answer; zero for five minutes
	Append        string        // for the booted kernel's command line
	Handoff       string        // "auto" (or empty), "static" or "off"
	RootImage     string        // "auto" (or empty), "on" or "off"
	Kexec         string        // "auto" (or empty), "file" or "direct"
	Disk          string        // "auto" (or empty), "firmware", or a disk's name
	Syslog        string        // HOST:PORT, or "dhcp" for the lease's log server

	// RebootDelay is how long Load goes on asking the server, while the config asks
	// for a reboot that no key has chosen. With zero it returns Reboot at once.
	RebootDelay time.Duration

	// GRUB names the dialect that GRUB configs are run in, such as "upstream" or
	// "rhel9". With "auto" (or empty), the site's binary tells.
	GRUB string

	// SkipDenied lets the search for a pxelinux or GRUB config go on past a name to
	// which the server denies access.
	SkipDenied bool

	// NoReport keeps a lasting fault out of the adapter's node description, where
	// ibboot nodes looks for it. Otherwise that text may be written from Load on,
	// even after Load has failed, and is put back by Close, by a Load whose action
	// is not LocalBoot, or by a LoadDisk that loads a kernel. A dry run writes nothing.
	NoReport bool

	// DryRun stops short of loading the kernel, and is safe on a machine in
	// service. Its waits are bounded, and it leaves the clock, the resolver and
	// any interface that is already configured alone.
	DryRun bool
	// Retry gives a port that has failed another turn, again and again.
	Retry bool
	// LoadModules loads the adapters' drivers, with the module parameters that
	// are among KernelArgs. With them come those for UEFI's variables, for a quicker
	// kexec and, if there is a Terminal, for a USB keyboard. Those for disks are loaded
	// only once a disk is wanted.
	LoadModules bool
	KernelArgs  []string
	// Ipconfig is the path of the ibboot command, if there is one to hand. The
	// hand-over puts it in the initrd, to renew the lease of an address that it passes
	// on, and because the DHCP client of Debian's initramfs-tools refuses InfiniBand.
	Ipconfig string

	// Events, if set, is called with all progress. No two calls overlap.
	Events func(Event)
	// Terminal, if set, lets an operator answer a script. Without one, a menu
	// or prompt takes its default at once if it has a timeout, and otherwise fails.
	Terminal Terminal

	restaging *restaging // set by a Restager
}

// A Terminal is where an operator sits.
type Terminal interface {
	// ReadKey returns the next byte typed, or an error once ctx ends.
	ReadKey(ctx context.Context) (byte, error)
	// Echo shows part of a line: a question, or what is being typed.
	Echo(text string)
	// Shell runs a shell for a script. The script goes on if it returns nil.
	Shell(ctx context.Context) error
}

// An Action is what a site's config asks of a node.
type Action string

// The actions.
const (
	Boot      Action = "boot"       // start the kernel, with [Loader.Jump]
	LocalBoot Action = "local-boot" // go on to the disk, with [Loader.LoadDisk]
	Reboot    Action = "reboot"
	PowerOff  Action = "poweroff"
	Shell     Action = "shell" // only where there is no Terminal
)

// A Result is where a site's config led. Only Boot comes with the other fields.
type Result struct {
	Action  Action `json:"action"`
	Kernel  File   `json:"kernel,omitzero"`
	Initrds []File `json:"initrds"`
	Cmdline string `json:"cmdline"`

	// Unified is the whole file, if the kernel came in a unified kernel image.
	Unified File `json:"unified,omitzero"`
	// Only the result of LoadDisk has a Disk.
	Disk *Disk `json:"disk,omitempty"`
	// Only a plan has a Verdict.
	Verdict

	held    bool           // a reboot that waits for Config.RebootDelay
	askedOn *report.Status // of the port whose config asked for the action
	start   *env.Start     // the program on a disk that it named
}

// A File is a kernel, or one part of its initrd.
type File struct {
	URL    string `json:"url"` // without credentials or tokens; empty if ibboot made the file
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256,omitempty"` // only in a plan or a dry run
	Path   string `json:"path,omitempty"`   // where in the initrd a wrapped file goes

	// Section is set if the file is one section of the unified kernel image at URL.
	Section string `json:"section,omitempty"`
}
