package ibboot

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/linux/kexec"
	"github.com/ibboot/ibboot/internal/linux/sysfs"
	"github.com/ibboot/ibboot/internal/mode"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/restage"
	"github.com/ibboot/ibboot/internal/text"
)

// A Restager takes a running node to its next boot. It follows the site's config
// as a Loader does, over the interfaces that the system has configured, and
// changes nothing about those. A machine has one Restager at a time.
type Restager struct {
	cfg   Config
	trust Trust
	root  string // of the file system
	stage *restage.Stage
}

// Trust names what a node trusts that no image with keys has booted. The fields
// are as in [Question].
type Trust struct {
	Keys, CA     []string
	HTTPSScripts bool
}

// Staging says where to keep the files, and how long to share them.
type Staging struct {
	// Dir is a folder on a disk. With "", the files may take half of the available memory.
	Dir string
	// Seed is how long the files are offered to Config.Swarm, by a process that
	// is left running.
	Seed time.Duration
}

// Staged is what a Restager has found or done. After Load, its verdict has only warnings.
type Staged struct {
	Result
	// Release is the kernel's, as uname -r will print it, if its header says.
	Release string `json:"release,omitempty"`
	// Image is the largest file, by which one image is told from another.
	Image File `json:"image,omitzero"`
	// Folder is where Size bytes are staged, if any are.
	Folder string `json:"folder,omitempty"`
	Size   int64  `json:"size,omitempty"`
}

// NewRestager takes root. A node that was booted by an image with keys keeps to
// those. Any error of a Restager is a [*Fault].
func NewRestager(cfg Config, t Trust) (*Restager, error) {
	stage, err := restage.Open(restage.RunDir)
	if err != nil {
		return nil, asFault(err)
	}
	return &Restager{cfg: cfg, trust: t, root: "/", stage: stage}, nil
}

// readBoot returns the record of the node's boot, and what to trust: that which the
// operator gives, or else the boot's keys, or else the settings in the system's own root.
func (r *Restager) readBoot() (record restage.Record, trusted image.Config, err error) {
	if record, err = restage.ReadRecord(os.DirFS(r.root)); err != nil {
		return record, trusted, err
	}
	trusted, err = image.Load(os.DirFS(r.root))
	switch t := r.trust; {
	case len(t.Keys)+len(t.CA) > 0 || t.HTTPSScripts:
		trusted, err = trust.Read(t.CA, t.Keys)
		trusted.HTTPSScripts, trusted.Defaults = t.HTTPSScripts, Config{Append: r.cfg.Append}.options()
	case record.Locked() || record.Version != 0 && !trusted.Locked():
		trusted = record.Config
	}
	kernelArgs, argsErr := os.ReadFile(filepath.Join(r.root, "proc/cmdline"))
	return record, trusted, cmp.Or(report.AsBadOption(err), argsErr, restage.CheckKeys(string(kernelArgs), trusted))
}

// Stage fetches and checks the next boot's files, and keeps them in the place of
// any earlier ones. It loads no kernel. After an error, or for any action but Boot,
// the earlier files stay.
func (r *Restager) Stage(ctx context.Context, s Staging) (*Staged, error) {
	staged, settings, err := r.follow(ctx, &s)
	if err != nil || staged.Action != Boot {
		return staged, err
	}
	if err := r.stage.Commit(); err != nil {
		return nil, asFault(err)
	}
	if settings.fetch.Swarm != nil && s.Seed > 0 {
		r.seed(ctx, settings.fetch.Swarm, s.Seed, settings.log.Status(""))
	}
	_, hooksErr := restage.FindHooks(filepath.Join(r.root, restage.HookDir))
	if err := cmp.Or(kexec.Unavailable(), restage.Systemd{Root: r.root}.Check(ctx), hooksErr); err != nil {
		fault := report.Explain(err)
		staged.Warnings = append(staged.Warnings, Warning{fault.Code, "ibboot reboot will fail, since " + fault.Cause, fault.Next})
	}
	staged.Folder, staged.Size = r.stage.Folder(), r.stage.Size()
	return staged, nil
}

// seed only warns, since the files are staged all the same. Most sites leave a
// kernel out of the swarm, so it is no failure if only some files are there.
func (r *Restager) seed(ctx context.Context, swarm *fetch.Swarm, limit time.Duration, status *report.Status) {
	ctx, cancel := context.WithTimeoutCause(ctx, seedTimeout, errors.New("waiting for the swarm's engine to check the files"))
	defer cancel()
	var failure error
	seeding := false
	status.Warn(r.stage.Each(func(k fetch.Kept, file *os.File) {
		started, err := swarm.Seed(ctx, k, file, limit)
		if seeding = seeding || started; err != nil {
			failure = err
		}
	}))
	if seeding {
		status.Printf("swarm: seeding for %v, or until the files are dropped", limit)
	} else if failure != nil {
		status.Printf("swarm: not seeding: %s", text.OneLine(failure))
	}
}

const seedTimeout = 5 * time.Minute

// Load asks the server again, uses each staged file that has not changed, and
// loads the kernel with the hand-over. The caller then has the system shut down.
// For any action but Boot, nothing is loaded. After an error, call Unload.
func (r *Restager) Load(ctx context.Context) (*Staged, error) {
	if err := kexec.Unavailable(); err != nil {
		return nil, asFault(err)
	}
	staged, _, err := r.follow(ctx, nil)
	return staged, err
}

// Unload drops any kernel that is loaded, which a plain reboot might start.
func (r *Restager) Unload() error { return asFault(kexec.Unload()) }

// A stop ends a run. A script that caught it would go on to an entry that a boot
// through the firmware might not have reached.
type stop struct{ error }

// follow runs a Loader whose last steps are a restaging's. With no staging, it loads the kernel.
func (r *Restager) follow(ctx context.Context, staging *Staging) (*Staged, *settings, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	end, checkOnly := func(err error) { cancel(stop{err}) }, staging != nil
	record, trusted, err := r.readBoot()
	if err == nil && staging != nil {
		err = r.stage.Begin(staging.Dir, end)
	}
	if err != nil {
		return nil, nil, asFault(err)
	}
	run := &restaging{
		record: record, hasTPM: sysfs.Root.Has("class/tpmrm/tpmrm0"),
		mode: mode.Mode{InService: true, Unattended: true, Impatient: true, CheckOnly: checkOnly, Restage: true},
	}
	var logged loggedWarnings
	cfg := r.cfg
	cfg.restaging, cfg.Events = run, logged.tap(cfg.Events)
	cfg.Retry, cfg.LoadModules, cfg.CreateGroup, cfg.SoftRoCE = false, false, false, ""
	l, err := newLoader(cfg, trusted)
	if err != nil {
		return nil, nil, err
	}
	defer func() { l.finder.Status.Warn(l.Close()) }()
	l.cfg.build.id, l.cfg.fetch.Keeper, l.cfg.fetch.Stop, l.cfg.kexec.Later = record.Build, r.stage, end, checkOnly
	if auto := cfg.RootImage == "" || cfg.RootImage == "auto"; auto && !l.cfg.rootImage && (checkOnly || r.stage.Folder() != "") {
		l.cfg.rootImage, run.extraRootImage = true, true
	}
	if _, absence := l.finder.Find(ctx); absence != nil { // a running system has long had its adapters
		return nil, nil, asFault(absence)
	}
	result, err := l.Load(ctx)
	if why, stopped := errors.AsType[stop](context.Cause(ctx)); stopped {
		err = asFault(why.error)
	}
	if err != nil {
		return nil, nil, err
	}
	staged := Staged{Result: *result, Folder: r.stage.Folder(), Size: r.stage.Size()}
	if result.Action == Boot {
		staged.Verdict, staged.Release, staged.Image = run.verdict, run.release, run.image
		staged.Warnings = slices.Insert(staged.Warnings, 0, logged...)
	}
	return &staged, l.cfg, nil
}

// Clear drops the staged files, and any that an earlier boot has left in dir.
func (r *Restager) Clear(dir string) error { return asFault(r.stage.Clear(dir)) }

// Close lets another Restager begin.
func (r *Restager) Close() error { return asFault(r.stage.Close()) }
