// Package dhcp gets and keeps a lease, by DHCP or DHCPv6, on IPoIB or Ethernet.
// Under IPv6, the address may come from a router instead. The package changes
// nothing on the host.
//
// A boot calls [Acquire], applies the lease's settings, calls [AskProxy], and
// runs [Keep] for as long as it uses the address. Calls for different
// interfaces may run at once.
package dhcp

import (
	"cmp"
	"fmt"
	"net/netip"
	"runtime"
	"strings"
	"time"

	"github.com/ibboot/ibboot/internal/linux/netif"
)

// Architectures, as option 93 numbers them.
const (
	ArchBIOS  = 0
	ArchX64   = 7
	ArchARM64 = 11
	ArchRISCV = 27
)

// NativeArch returns the architecture to report by default. On x86 that is the
// BIOS's even under UEFI, because servers then offer a plain kernel and initrd
// where they might otherwise offer an EFI program.
func NativeArch() uint16 {
	switch runtime.GOARCH {
	case "arm64":
		return ArchARM64
	case "riscv64":
		return ArchRISCV
	}
	return ArchBIOS
}

// Config says who asks, and where.
type Config struct {
	Interface netif.Interface // it must be up
	Identity  Identity
	IPv6      bool

	UserClass   string // "iPXE" if empty
	VendorClass string // a PXE client's if empty
	Arch        uint16 // usually NativeArch()
	// OtherArch, if set, is a UEFI architecture that Acquire turns to if servers
	// prove to answer only that.
	OtherArch uint16
	// UUID is the machine's, in the order in which it is printed. Without one,
	// zeros and the MAC are sent, since some servers insist on the option.
	UUID [16]byte

	// Plain leaves out all that marks a boot loader, such as the classes.
	Plain bool

	// AnyOffer takes the first address offered, for a caller that knows what
	// to boot. Otherwise an offer with no boot file waits for a better one.
	AnyOffer bool
	// OfferOnly returns the best offer without asking for it, so that the server's
	// leases stay as they are.
	OfferOnly bool
	// Prefer is an address to ask for: the one leased, when asking again. A
	// router's prefix does not take the place of such a lease.
	Prefer netip.Addr
	// Failures, if set, carries what is learnt of servers from one Acquire to the
	// next. Calls that share it must not overlap.
	Failures Failures

	// Unanswered, if set, is called after each message that came to nothing.
	// The first call can come within a quarter of a second.
	Unanswered func(Status)
	// Renewed, if set, is called by Keep with each renewal that changes no setting.
	Renewed func(*Lease)
	Logf    func(format string, args ...any)

	listen func(endpoint) (socket, error)              // nil for the kernel's sockets
	addrs  func(device string) ([]netip.Prefix, error) // nil for the kernel's
}

func (c Config) userClass() string { return cmp.Or(c.UserClass, "iPXE") }

// undi is the version of the network interface that firmware of this
// architecture would report.
func (c Config) undi() (major, minor byte) {
	if c.Arch == ArchBIOS {
		return 2, 1
	}
	return 3, 10
}

func (c Config) vendorClass() string {
	major, minor := c.undi()
	return cmp.Or(c.VendorClass, fmt.Sprintf("%s:Arch:%05d:UNDI:%03d%03d", pxeClient, c.Arch, major, minor))
}

func (c Config) logf(format string, args ...any) {
	if c.Logf != nil {
		c.Logf(format, args...)
	}
}

// A Status tells how asking has gone so far.
type Status struct {
	Sent    int
	Elapsed time.Duration
	// Others counts replies meant for other nodes. Any at all show that a
	// server is in reach, and is passing this node over.
	Others int
	// Problem is the latest thing to go wrong, other than silence: a refusal,
	// a malformed reply, a failure to send. It is fit to print.
	Problem string
	// RouterOnly means that an IPv6 router has answered, and no server has.
	RouterOnly bool
}

// String says it in a clause.
func (s Status) String() string {
	parts := []string{fmt.Sprintf("no lease after %d requests in %v", s.Sent, s.Elapsed.Round(time.Second))}
	if s.Problem != "" {
		parts = append(parts, s.Problem)
	}
	if s.Others > 0 {
		parts = append(parts, fmt.Sprintf("%d replies to other nodes were heard", s.Others))
	}
	return strings.Join(parts, "; ")
}

// A NoLeaseError says that Acquire's context ended first.
type NoLeaseError struct {
	Status
	Err error // the context's cause
}

func (e *NoLeaseError) Error() string { return fmt.Sprintf("%v: %v", e.Status, e.Err) }
func (e *NoLeaseError) Unwrap() error { return e.Err }
