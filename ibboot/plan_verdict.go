package ibboot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/handoff"
	"github.com/ibboot/ibboot/internal/linux/cmdline"
	"github.com/ibboot/ibboot/internal/linux/kexec"
	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/restage"
	"github.com/ibboot/ibboot/internal/rootimage"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/text"
)

// A Verdict is what a plan expects to happen after the jump. docs/plan.md says
// how each part is found.
type Verdict struct {
	// Handoff is nil if the node has no GUID, or is to start another ibboot.
	Handoff *Handoff `json:"handoff,omitempty"`
	// Memory is the least that a node needs, in bytes.
	Memory int64 `json:"memory,omitempty"`
	// Signer and Issuer are the names in the kernel's signature, under Question.SecureBoot.
	Signer   string    `json:"signer,omitempty"`
	Issuer   string    `json:"issuer,omitempty"`
	Warnings []Warning `json:"warnings,omitzero"`
	// NotChecked says what the plan could not look at, a line each.
	NotChecked []string `json:"not_checked,omitzero"`
}

// A Handoff is what a node would change just before the jump.
type Handoff struct {
	Cmdline string   `json:"cmdline"` // as the kernel gets it
	Changes []string `json:"changes"`
	Files   []string `json:"files"` // the paths that are added to the initrd
}

// A Warning is a reason why a node may not come up.
type Warning struct {
	Code  string   `json:"code"` // bad-initrd, no-driver, no-port, no-root-image, too-large, kexec-refused, loader or logged
	Cause string   `json:"cause"`
	Next  []string `json:"next"` // what to try
}

// The warnings' codes that are not also faults.
const noDriver, noPort, noRootImage, anotherLoader, wasLogged = "no-driver", "no-port", "no-root-image", "loader", "logged"

func (v *Verdict) warn(code, next, format string, args ...any) {
	v.Warnings = append(v.Warnings, Warning{code, fmt.Sprintf(format, args...), []string{next}})
}

func (v *Verdict) skip(format string, args ...any) {
	v.NotChecked = append(v.NotChecked, fmt.Sprintf(format, args...))
}

// loggedWarnings are those from the way to the entry, such as of a menu's default
// that names nothing. A verdict must not say "no warnings" beneath them.
type loggedWarnings []Warning

// tap returns a receiver of events that notes each warning, and passes all on.
func (l *loggedWarnings) tap(events func(Event)) func(Event) {
	return func(e Event) {
		if e.Level == LevelWarning {
			l.add(*e.Warning)
		}
		if events != nil {
			events(e)
		}
	}
}

func (l *loggedWarnings) add(w Warning) {
	const most = 20
	if w.Code == "" {
		w.Code, w.Next = wasLogged, []string{"check that the entry above is the one that is meant, and that a node can fetch it"}
	}
	if len(*l) < most && !slices.ContainsFunc(*l, func(known Warning) bool { return known.Cause == w.Cause }) {
		*l = append(*l, w)
	}
}

// A judge knows the node that a plan is about.
type judge struct {
	cfg     *settings
	arch    string
	memory  int64    // zero if it is not known
	drivers []string // the modules of its port
	link    handoff.Link
	// secureLoader is nil unless a plan is for Secure Boot.
	secureLoader *kexec.SecureLoader
}

func newJudge(cfg *settings, q Question, node env.Node) (judge, error) {
	link := node.Links[0]
	var names []string
	for _, family := range kmod.Families {
		if family.Name != "rxe" { // has no IPoIB
			names = append(names, family.Name)
		}
	}
	driver := strings.ToLower(cmp.Or(q.Driver, "mlx5"))
	if !slices.Contains(names, driver) {
		return judge{}, fmt.Errorf("the driver %.64q is none of %s", q.Driver, strings.Join(names, ", "))
	}
	family := kmod.Families[slices.IndexFunc(kmod.Families, func(f kmod.Family) bool { return f.Name == driver })]
	j := judge{cfg: cfg, arch: node.Arch, memory: q.Memory, link: handoff.Link{GUID: link.GUID, MAC: link.MAC, Parent: "ib0", Driver: family.Modules[0]}}
	j.drivers = ipoibDrivers(j.link.Driver)
	// A plan takes the default partition to be the one at index 0.
	if number := link.PKey & 0x7fff; number != 0x7fff && number != 0 {
		j.link.Child = link.PKey
	}
	const optHostName = 12
	j.link.HostName, j.link.Gateway, j.link.DNS = node.TextOption(optHostName), link.Address.Gateway, link.Address.DNS
	if link.Address.Prefix.IsValid() {
		j.link.Address = link.Address.Prefix
	}
	return j, nil
}

// ipoibDrivers returns the modules that IPoIB needs on an adapter that this one drives.
func ipoibDrivers(driver string) (modules []string) {
	for _, family := range kmod.Families {
		if family.Modules[0] == driver {
			modules = append(modules, family.Modules...)
		}
	}
	return append(modules, "ib_ipoib")
}

// verdict judges an entry that kexec would take, as it is before the hand-over.
func (j judge) verdict(ctx context.Context, entry payload.Entry) (_ Verdict, err error) {
	v := Verdict{Warnings: []Warning{}, NotChecked: []string{}}
	if err := j.checkSecureBoot(ctx, &v, entry); err != nil {
		return v, err
	}
	wanted := slices.Concat(j.drivers, handoff.Transports(entry.Cmdline))
	found, err := v.readInitrds(ctx, entry.Initrds, wanted, min(cmp.Or(j.memory, unpackLimit), unpackLimit))
	if err != nil {
		return v, err
	}
	loader, isLoader := offeredBuild(entry)
	release, _ := sniff.KernelVersion(entry.Kernel)
	if len(wanted) > 0 && (isLoader || handoff.UsesPort(entry.Cmdline)) {
		next := "add what is missing to the initrd (docs/handoff.md)"
		if !j.cfg.mode.Restage {
			next += "; if the nodes have another adapter, name it with -driver"
		}
		v.checkDrivers(found, release, next)
	} else {
		v.checkRelease(found, release)
	}
	rootSize, err := j.checkRootImages(ctx, &v, entry)
	if err != nil {
		return v, err
	}
	final := entry
	switch {
	case isLoader:
		next := "to see what that loader boots, plan again with -set ibboot-build=" + loader.id
		v.warn(anotherLoader, next, "the entry is %v, and not the node's system; a node that already runs that build refuses it", loader)
	case j.link.GUID == 0 && !j.cfg.mode.Restage:
		v.skip("the hand-over and the command line: they need the node's GUID")
	default:
		final, err = j.handOver(ctx, &v, entry)
		defer func() { err = errors.Join(err, final.CloseExcept(entry)) }()
		if err != nil {
			return v, err
		}
	}
	return v, j.checkMemory(&v, final, found, rootSize)
}

// handOver makes the hand-over as the node would.
func (j judge) handOver(ctx context.Context, v *Verdict, entry payload.Entry) (payload.Entry, error) {
	system := newSystem(ctx, entry)
	wouldAsk := false
	system.whyNoLease = func() string {
		wouldAsk = true
		return ""
	}
	final, changes, err := applyHandoff(ctx, entry, j.cfg, j.link, system)
	if err != nil {
		return final, err
	}
	final.Cmdline = restage.MarkKeys(final.Cmdline, j.cfg.builtIn)
	if wouldAsk {
		changes = append(changes, "a node first asks DHCP as the booted system would, and may then pass its address on")
	}
	v.Handoff = &Handoff{Cmdline: final.Cmdline, Changes: append([]string{}, changes...), Files: []string{}}
	for _, part := range final.Initrds[len(entry.Initrds):] {
		v.Handoff.Files = append(v.Handoff.Files, part.Path)
	}
	if j.link.GUID != 0 {
		for _, problem := range handoff.Check(entry.Cmdline, j.cfg.handoff, j.link, system) {
			v.warn(noPort, problem.Next, "%s", problem.Cause)
		}
	}
	if j.cfg.handoff == handoff.Static && !j.link.Address.IsValid() {
		v.skip("the address that handoff=static passes on: it needs the settings ip and netmask")
	}
	// The longer command line or initrd may be over one of kexec's limits.
	if err := j.cfg.kexec.CheckFor(j.arch, final, report.Lines(nil)); err != nil {
		fault := report.Explain(err)
		v.Warnings = append(v.Warnings, Warning{fault.Code, "after the hand-over, " + fault.Cause, fault.Next})
	}
	return final, nil
}

// checkRootImages asks for the files that the initrd will download, and returns their size.
func (j judge) checkRootImages(ctx context.Context, v *Verdict, entry payload.Entry) (total int64, _ error) {
	for _, root := range rootimage.Find(entry) {
		if j.cfg.rootImage && root.CanPassOn() && slices.ContainsFunc(entry.Initrds, rootimage.IsAdded) {
			continue
		}
		if len(root.URLs) == 0 {
			v.skip("the root image of %s: %s", root.Argument, root.WhyNoURL)
			continue
		}
		size, err := fetch.Size(ctx, root.URLs[0], j.cfg.trust)
		switch name := fetch.Redact(root.URLs[0]); {
		case ctx.Err() != nil:
			return 0, fmt.Errorf("asking for %s: %w", name, context.Cause(ctx))
		case errors.Is(err, fetch.ErrNotFound):
			if !j.cfg.rootImage || !root.CanPassOn() { // or else the download has said so
				v.warn(noRootImage, "put the image on the server, or correct "+root.Argument, "the root image %s is not on its server", name)
			}
		case err != nil: // the initrd has its own routes, CAs and logins
			v.skip("the root image %s: %s", name, text.OneLine(err))
		case size == 0:
			v.warn(noRootImage, "build it anew, or copy it to the server again", "the root image %s is empty", name)
		case size < 0:
			v.skip("the size of the root image %s: its server does not say", name)
		default:
			total += size
		}
	}
	return total, nil
}

// checkMemory finds the stage of the boot that needs most.
func (j judge) checkMemory(v *Verdict, entry payload.Entry, found inventory, rootSize int64) error {
	loading, err := j.cfg.kexec.MemoryNeeded(entry)
	if err != nil {
		return err
	}
	packed, err := payload.JoinedSize(entry.Initrds)
	if err != nil {
		return err
	}
	stage := "to download and load the kernel and its initrd"
	v.Memory = loading
	if unpacking := packed + found.unpacked; unpacking > v.Memory {
		v.Memory, stage = unpacking, "for the booted kernel to unpack the initrd"
	}
	if inHalf := 2 * found.unpacked; inHalf > v.Memory && cmdline.UnpacksIntoTmpfs(entry.Cmdline) {
		v.Memory, stage = inHalf, fmt.Sprintf("since the initrd unpacks to %s, in a tmpfs that may take half of the memory", text.Size(found.unpacked))
	}
	if withRoot := found.unpacked + rootSize; withRoot > v.Memory {
		v.Memory, stage = withRoot, fmt.Sprintf("to hold the root image of %s", text.Size(rootSize))
	}
	if j.memory > 0 && v.Memory > j.memory {
		v.warn(report.TooLarge, "make the image smaller, or boot in two stages: a small initrd that downloads the root file system",
			"a node has %s of memory, and needs at least %s %s", text.Size(j.memory), text.Size(v.Memory), stage)
	}
	return nil
}
