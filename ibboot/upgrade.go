package ibboot

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/linux/cmdline"
	"github.com/ibboot/ibboot/internal/linux/sysfs"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/text"
)

// This file decides about an entry that is ibboot itself. docs/upgrades.md has
// the rules.

const (
	// historyArg lists the builds that have run since power-on, for the next one.
	// It is no option, since a loader refuses an option that it does not know.
	historyArg = "ibboot-upgrade.from"
	// maxUpgrades is how many loaders may follow the first, and maxRedirects the
	// same for those that are pointed at another URL.
	maxUpgrades, maxRedirects = 1, 3
)

// A loaderBuild tells one ibboot from another. What is not known is empty.
type loaderBuild struct {
	id              string
	release, kernel string   // as uname -r and uname -v
	args            []string // of its kernel, without quotes
}

func runningBuild(kernelArgs []string) loaderBuild {
	return loaderBuild{image.Build(os.DirFS("/")), sysfs.Kernel.Text("osrelease"), sysfs.Kernel.Text("version"), kernelArgs}
}

// offeredBuild reports whether an entry is ibboot, and which build.
func offeredBuild(entry payload.Entry) (build loaderBuild, isLoader bool) {
	for _, part := range entry.Initrds {
		if id, isImage := image.Identify(part.File); isImage && part.Path == "" {
			build.id, isLoader = id, true // a later image unpacks over an earlier one
		}
	}
	build.release, build.kernel = sniff.KernelVersion(entry.Kernel)
	for _, arg := range cmdline.Split(entry.Cmdline) {
		build.args = append(build.args, arg.Text)
	}
	return build, isLoader
}

func (l loaderBuild) String() string { return "ibboot build " + l.id }

// value returns the last argument of a name, in any letter case.
func (l loaderBuild) value(name string) (value string, ok bool) {
	for _, arg := range slices.Backward(l.args) {
		if key, value, _ := strings.Cut(arg, "="); strings.EqualFold(key, name) {
			return value, true
		}
	}
	return "", false
}

// history returns the builds that ran before this one.
func (l loaderBuild) history() []string {
	list, _ := l.value(historyArg)
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
}

// differsFrom reports whether starting l would change the image, the kernel or an
// option. The url option is left to the caller, since it may be built in.
func (l loaderBuild) differsFrom(running loaderBuild) bool {
	if l.id != running.id || l.release != "" && running.release != "" && (l.release != running.release || l.kernel != running.kernel) {
		return true
	}
	return slices.ContainsFunc(l.args, func(arg string) bool {
		name, _, _ := strings.Cut(strings.ToLower(arg), "=")
		offered, _ := l.value(name)
		own, has := running.value(name)
		return strings.HasPrefix(name, "ibboot.") && name != "ibboot.url" && (!has || own != offered)
	})
}

// notCarried are the arguments that name this loader's own files, and "--", which
// would turn the offered arguments into init's.
var notCarried = []string{"BOOT_IMAGE", "initrd", "rdinit", "--", historyArg}

// argsFor returns the next loader's command line. It starts with this one's
// arguments, since the node needs its partition and its console as much as before.
// The offered ones replace those of the same name.
func (l loaderBuild) argsFor(offered loaderBuild, line string) string {
	var kept []string
	for _, arg := range l.args {
		name, value, _ := strings.Cut(arg, "=")
		if _, replaced := offered.value(name); replaced || slices.Contains(notCarried, name) {
			continue
		}
		if strings.ContainsFunc(value, unicode.IsSpace) {
			arg = name + `="` + value + `"`
		}
		kept = append(kept, arg)
	}
	// A config's own word of this name must not outvote the history.
	for _, arg := range slices.Backward(cmdline.Split(line)) {
		if name, _ := arg.Cut(); strings.EqualFold(name, historyArg) {
			line = line[:arg.Start] + line[arg.End:]
		}
	}
	history := historyArg + "=" + strings.Join(append(l.history(), cmp.Or(l.id, "unknown")), ",")
	return strings.TrimSpace(strings.Join(append(kept, history, line), " "))
}

const catchAdvice = `to go on to the node's system, have the config test ${ibboot-build}, in GRUB $ibboot_build, or catch this with "||" (docs/upgrades.md)`

var errOwnImage = report.NewFault(report.NoBootFile, "the server handed ibboot its own image, which would loop",
	"give ibboot's image only to the firmware, and the node's real config to ibboot (docs/deployment.md), or set ibboot.url", catchAdvice)

// upgrade lets another build of ibboot start, once. It refuses one that would
// only ask the same question again.
func (b boot) upgrade(_ context.Context, entry payload.Entry) (payload.Entry, error) {
	offered, isLoader := offeredBuild(entry)
	if !isLoader {
		return entry, nil
	}
	running, limit := b.cfg.build, maxUpgrades
	if url, given := offered.value("ibboot.url"); given && url != b.cfg.URL {
		limit = maxRedirects
	} else if !offered.differsFrom(running) {
		return entry, errOwnImage
	}
	if history := running.history(); len(history) >= limit {
		return entry, report.NewFault(report.NoBootFile,
			fmt.Sprintf("the server keeps offering loaders: %v is not started, since this one is already an upgrade from %s",
				offered, text.Escape(strings.Join(history, ", then "))),
			"have the server give each node one loader; a node takes another after a reboot", catchAdvice)
	}
	b.status.Printf("upgrade: the entry is %v; it gets this node's kernel arguments, and no hand-over", offered)
	entry.Cmdline = running.argsFor(offered, entry.Cmdline)
	return entry, nil
}

// unlessLoader skips a step that is meant for the node's system. A new loader
// takes that step itself, in its turn.
func unlessLoader(s step) step {
	return func(ctx context.Context, entry payload.Entry) (payload.Entry, error) {
		if _, isLoader := offeredBuild(entry); isLoader {
			return entry, nil
		}
		return s(ctx, entry)
	}
}
