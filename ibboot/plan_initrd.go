package ibboot

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/initrd"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/text"
)

// unpackLimit is the most that a plan unpacks of an entry's initrds.
const unpackLimit = 32 << 30

// An inventory is what a plan has found in an entry's initrds.
type inventory struct {
	modules
	unpacked int64
	// blind says why a module that was not found may be there all the same.
	blind   string
	damaged bool
}

// readInitrds goes through the initrds up to the first damage, as Linux does.
// It stops once they have unpacked to more than limit.
func (v *Verdict) readInitrds(ctx context.Context, parts []payload.Initrd, wanted []string, limit int64) (inventory, error) {
	found := inventory{modules: newModules(wanted)}
	walker := initrd.Walker{Visit: found.add, Left: limit}
	if len(parts) == 0 {
		found.blind = "there is no initrd, so they must be built into the kernel"
	}
	for _, part := range parts {
		var err error
		if part.Path != "" {
			err = found.add(initrd.Member{Name: part.Path, Size: part.File.Size(), Content: part.File.Reader()})
		} else {
			err = walker.Walk(ctx, part.File.Reader())
		}
		name := partName(part)
		const rebuild = "build it anew, or copy it to the server again"
		const lost = "Linux may unpack nothing after that, not even the hand-over's files"
		switch {
		case ctx.Err() != nil:
			return found, fmt.Errorf("reading %s: %w", name, context.Cause(ctx))
		case err == nil && walker.Open:
			v.warn(report.BadInitrd, rebuild, "%s has lost its end: its last archive has no trailer", name)
			walker.Open = false
			continue
		case err == nil:
			continue
		case errors.Is(err, initrd.ErrLimit):
			v.skip("the initrd beyond its first %s, unpacked", text.Size(limit))
			found.unpacked, found.blind = max(found.unpacked, limit), "part of the initrd was not read"
			return found, nil
		case errs.Has[*initrd.UnreadError](err):
			v.skip("the content of %s: %v", name, err)
			found.blind, walker.Open = "part of the initrd was not read", false
			continue
		case errors.Is(err, initrd.ErrNoArchive) && part.File.Kind().IsText(): // checkInitrds has warned of it
		case errors.Is(err, initrd.ErrNoArchive):
			v.warn(report.BadInitrd, "check the URL; if the file is meant, give it a path in the initrd", "%s: %v; %s", name, err, lost)
		default:
			v.warn(report.BadInitrd, rebuild, "%s is damaged: %v; %s", name, err, lost)
		}
		found.damaged = true
		break
	}
	return found, nil
}

// dracut's squash module and live images keep their modules in such a file.
var fileSystemImage = regexp.MustCompile(`(\.(squashfs|sqsh|sfs|erofs)|(squash|erofs)-root\.img)$`)

func (inv *inventory) add(m initrd.Member) error {
	const page = 4096
	inv.unpacked += (m.Size + page - 1) / page * page
	if fileSystemImage.MatchString(m.Name) {
		inv.blind = fmt.Sprintf("they may be in %.80q, a file system inside the initrd", m.Name)
	}
	return inv.note(m)
}

// checkDrivers looks for the port's modules. The kernel's release may be unknown.
func (v *Verdict) checkDrivers(found inventory, release, next string) {
	var missing, others, loose []string
	for _, name := range found.wanted {
		releases, outside := found.find(name)
		if !slices.Contains(releases, release) && (release != "" || len(releases) == 0) {
			missing, others = append(missing, name), append(others, releases...)
			if outside {
				loose = append(loose, name)
			}
		}
	}
	list := strings.Join(missing, ", ")
	switch {
	case len(missing) == 0 && release == "":
		v.skip(noRelease)
	case len(missing) == 0:
	case found.damaged:
		v.skip("the modules %s: the initrd is not sound", list)
	case found.blind != "":
		v.skip("the modules %s: %s", list, found.blind)
	case len(others) > 0:
		v.warn(noDriver, servePair, "the kernel is Linux %.80s, and the initrd lacks %s for it; it has modules for %.80s", release, list, others[0])
	case len(loose) == len(missing):
		v.skip("the modules %s: they lie outside lib/modules, where only the initrd's own scripts would find them", list)
	case found.listsBuiltIn:
		v.warn(noDriver, next, "the initrd lacks %s, which its modules.builtin does not list either", list)
	default:
		v.warn(noDriver, next, "the initrd lacks %s; it has no modules.builtin to say what is built into the kernel", list)
	}
}

const (
	servePair = "serve the kernel and the initrd that belong together"
	noRelease = "whether the modules are for this kernel: its header gives no release"
)

// checkRelease is for a root on a local disk, whose driver a plan does not know.
// It sees that the initrd's modules, if it has any, are for this kernel.
func (v *Verdict) checkRelease(found inventory, release string) {
	switch {
	case len(found.releases) == 0 || slices.Contains(found.releases, release):
	case release == "":
		v.skip(noRelease)
	case found.damaged || found.blind != "":
		v.skip("whether the modules are for this kernel: not all of them were seen")
	default:
		v.warn(noDriver, servePair, "the kernel is Linux %.80s, and the initrd has modules only for %.80s", release, found.releases[0])
	}
}
