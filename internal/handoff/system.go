package handoff

import (
	"context"
	"errors"
	"regexp"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/initrd"
)

// A System answers what a command line does not tell about the system that it
// boots. Each answer takes time, and is asked for only where it matters.
type System interface {
	// HasInitrd is false for a kernel that would take added files for its initrd.
	HasInitrd() bool
	// Has says whether the initrd brings its network up with a tool.
	Has(*Tool) Answer
	// WhyNoLease says why a DHCP client that sends no MAC would miss the link's
	// address, or on Ethernet any client. It is "" if that would get it.
	WhyNoLease() string
}

// An Answer may be left open.
type Answer int

// The answers.
const (
	Unknown Answer = iota
	Yes
	No
)

// A Tool is known by the names in an initrd. Builders sort those, so most show
// in the first few MiB.
type Tool struct {
	present, absent *regexp.Regexp // the first name to match either decides
	limit           int64          // of bytes to unpack
}

var (
	klibc          = &Tool{regexp.MustCompile(`^[./]*(conf|scripts)/`), regexp.MustCompile(`^[./]*(early_cpio|etc/initrd-release)$|lib/dracut`), 32 << 20}
	networkd       = &Tool{regexp.MustCompile(`etc/systemd/system/.*systemd-networkd`), regexp.MustCompile(`^[./]*usr/s?bin/`), 256 << 20}
	networkManager = &Tool{regexp.MustCompile(`/nm-initrd(-generator|\.service)$`), regexp.MustCompile(`^[./]*conf/initramfs\.conf$`), 1 << 30}
)

// Squash is dracut's module that starts from a file system inside the initrd,
// and so hides every file that is added.
var Squash = &Tool{regexp.MustCompile(`^[./]*(squash|squashfs|erofs)-root\.img$`), regexp.MustCompile(`^[./]*(conf|usr/s?bin)/`), 64 << 20}

// In looks for the tool. Whatever keeps it from reading the initrds leaves the answer open.
func (t *Tool) In(ctx context.Context, parts []payload.Initrd) Answer {
	errDecided := errors.New("decided")
	answer, left := No, t.limit
	walker := initrd.Walker{Left: t.limit, Visit: func(m initrd.Member) error {
		switch left -= m.Size; {
		case t.present.MatchString(m.Name):
			answer = Yes
		case t.absent.MatchString(m.Name):
			answer = No
		case left < 0:
			answer = Unknown
		default:
			return nil
		}
		return errDecided
	}}
	for _, part := range parts {
		var err error
		if part.Path != "" {
			err = walker.Visit(initrd.Member{Name: part.Path})
		} else {
			err = walker.Walk(ctx, part.File.Reader())
		}
		switch {
		case err == nil:
		case errors.Is(err, errDecided):
			return answer
		default:
			return Unknown
		}
	}
	return No
}
