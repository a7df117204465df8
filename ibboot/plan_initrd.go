package ibboot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/initrd"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/report"
)

// An inventory is what a plan has found in an entry's initrds.
type inventory struct {
	wanted []string // modules
	// releases lists the kernels for which each wanted module is there or built in.
	// A module outside a kernel's directory is listed under "".
	releases     map[string][]string
	listsBuiltIn bool
	unpacked     int64
	// blind says why a module that was not found may be there all the same.
	blind   string
	damaged bool
}

// readInitrds goes through the initrds up to the first damage, as Linux does.
func (v *Verdict) readInitrds(ctx context.Context, parts []payload.Initrd, wanted []string) (inventory, error) {
	found := inventory{wanted: wanted, releases: map[string][]string{}}
	if len(parts) == 0 {
		found.blind = "there is no initrd, so they must be built into the kernel"
	}
	for _, part := range parts {
		var err error
		if part.Path != "" {
			err = found.add(initrd.Member{Name: part.Path, Size: part.File.Size(), Content: part.File.Reader()})
		} else {
			err = initrd.Walk(ctx, part.File.Reader(), found.add)
		}
		name := partName(part)
		const lost = "Linux may unpack nothing after that, not even the hand-over's files"
		switch {
		case ctx.Err() != nil:
			return found, fmt.Errorf("reading %s: %w", name, context.Cause(ctx))
		case err == nil:
			continue
		case errs.Has[*initrd.UnreadError](err):
			v.skip("the content of %s: %v", name, err)
			found.blind = "part of the initrd was not read"
			continue
		case errors.Is(err, initrd.ErrNoArchive) && sniff.Identify(part.File, part.File.Size()).IsText(): // checkInitrds has warned of it
		case errors.Is(err, initrd.ErrNoArchive):
			v.warn(report.BadInitrd, "check the URL; if the file is meant, give it a path in the initrd", "%s: %v; %s", name, err, lost)
		default:
			v.warn(report.BadInitrd, "build it anew, or copy it to the server again", "%s is damaged: %v; %s", name, err, lost)
		}
		found.damaged = true
		break
	}
	return found, nil
}

var (
	kernelDirectory = regexp.MustCompile(`(?:^|/)lib/modules/([^/]+)/`)
	// dracut's squash module and live images keep their modules in such a file.
	fileSystemImage = regexp.MustCompile(`(\.(squashfs|sqsh|sfs|erofs)|(squash|erofs)-root\.img)$`)
)

func (inv *inventory) add(m initrd.Member) error {
	const page = 4096
	inv.unpacked += (m.Size + page - 1) / page * page
	switch base := path.Base(m.Name); {
	case base == "modules.builtin":
		inv.listsBuiltIn = true
		list, err := io.ReadAll(io.LimitReader(m.Content, 1<<20))
		for file := range strings.FieldsSeq(string(list)) {
			inv.addModule(m.Name, file)
		}
		return err
	case strings.Contains(base, ".ko"):
		inv.addModule(m.Name, base)
	case fileSystemImage.MatchString(base):
		inv.blind = fmt.Sprintf("they may be in %.80q, a file system inside the initrd", m.Name)
	}
	return nil
}

// addModule notes a module's file, of which the member at source is evidence.
func (inv *inventory) addModule(source, file string) {
	name, isModule := strings.CutSuffix(kmod.Plain(path.Base(file)), ".ko")
	if name = strings.ReplaceAll(name, "-", "_"); !isModule || !slices.Contains(inv.wanted, name) {
		return
	}
	release := ""
	if match := kernelDirectory.FindStringSubmatch(source); match != nil {
		release = match[1]
	}
	const most = 64 // kernels in one initrd
	if known := inv.releases[name]; len(known) < most && !slices.Contains(known, release) {
		inv.releases[name] = append(known, release)
	}
}

// checkDrivers looks for the port's modules. The kernel's release may be unknown.
func (v *Verdict) checkDrivers(found inventory, release string) {
	var missing, others []string
	for _, name := range found.wanted {
		if releases := found.releases[name]; !slices.ContainsFunc(releases, func(r string) bool { return r == release || r == "" || release == "" }) {
			missing, others = append(missing, name), append(others, releases...)
		}
	}
	list := strings.Join(missing, ", ")
	const next = "add what is missing to the initrd (docs/handoff.md); if the nodes have another adapter, name it with -driver"
	switch {
	case len(missing) == 0:
	case found.damaged:
		v.skip("the modules %s: the initrd is not sound", list)
	case found.blind != "":
		v.skip("the modules %s: %s", list, found.blind)
	case len(others) > 0:
		v.warn(noDriver, "serve the kernel and the initrd that belong together",
			"the kernel is Linux %.80s, and the initrd lacks %s for it; it has modules for %.80s", release, list, others[0])
	case found.listsBuiltIn:
		v.warn(noDriver, next, "the initrd lacks %s, which its modules.builtin does not list either", list)
	default:
		v.warn(noDriver, next, "the initrd lacks %s; it has no modules.builtin to say what is built into the kernel", list)
	}
}
