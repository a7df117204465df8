package ibboot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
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
	cfg     Config
	trusted image.Config
	record  restage.Record
	stage   *restage.Stage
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

// Staged is what a Restager has found or done. Its Result has a verdict only after Stage.
type Staged struct {
	Result
	// Release is the kernel's, as uname -r will print it, if its header says.
	Release string `json:"release,omitempty"`
	// Image is the largest file, by which one image is told from another.
	Image File `json:"image,omitzero"`
	// Folder is where Size bytes are kept. Only Stage sets these.
	Folder string `json:"folder,omitempty"`
	Size   int64  `json:"size,omitempty"`
}

// NewRestager takes root. A node that was booted by an image with keys keeps to
// those. Any error of a Restager is a [*Fault].
func NewRestager(cfg Config, t Trust) (*Restager, error) {
	r, err := newRestager(cfg, t, "/")
	return r, asFault(err)
}

func newRestager(cfg Config, t Trust, root string) (_ *Restager, err error) {
	r := &Restager{cfg: cfg}
	if r.record, err = restage.ReadRecord(os.DirFS(root)); err != nil {
		return nil, err
	}
	if r.trusted, err = r.chooseTrust(t, root); err != nil {
		return nil, report.AsBadOption(err)
	}
	kernelArgs, err := os.ReadFile(root + "/proc/cmdline")
	if err = cmp.Or(err, restage.CheckKeys(string(kernelArgs), r.trusted)); err != nil {
		return nil, err
	}
	if r.stage, err = restage.Open(filepath.Join(root, restage.RunDir)); err != nil {
		return nil, err
	}
	return r, nil
}

// chooseTrust takes what the operator gives, or else the boot's keys, or else the
// settings in the system's own root.
func (r *Restager) chooseTrust(t Trust, root string) (image.Config, error) {
	trusted, err := image.Load(os.DirFS(root))
	switch {
	case len(t.Keys)+len(t.CA) > 0 || t.HTTPSScripts:
		trusted, err = trust.Read(t.CA, t.Keys)
		trusted.HTTPSScripts, trusted.Defaults = t.HTTPSScripts, Config{Append: r.cfg.Append}.options()
	case r.record.Locked() || r.record.Version != 0 && !trusted.Locked():
		trusted = r.record.Config
	}
	return trusted, err
}

// Stage fetches and checks the next boot's files, and keeps them in the place of
// any earlier ones. It loads no kernel. After an error, or for any action but Boot,
// the earlier files stay.
func (r *Restager) Stage(ctx context.Context, s Staging) (*Staged, error) {
	var logged loggedWarnings
	cfg := r.cfg
	cfg.Events = logged.tap(cfg.Events)
	staged, settings, err := r.follow(ctx, cfg, &s)
	if err != nil || staged.Action != Boot {
		return staged, err
	}
	if err := r.stage.Commit(); err != nil {
		return nil, asFault(err)
	}
	status := settings.log.Status("")
	if settings.fetch.Swarm != nil && s.Seed > 0 {
		r.seed(ctx, settings.fetch.Swarm, s.Seed, status)
	}
	if err := kexec.Unavailable(); err != nil {
		status.WarnOf(report.Explain(fmt.Errorf("ibboot reboot will fail, since %w", err)))
	}
	staged.Warnings = append(append([]Warning{}, logged...), staged.Warnings...)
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
// For any action but Boot, nothing is loaded.
func (r *Restager) Load(ctx context.Context) (*Staged, error) {
	if err := kexec.Unavailable(); err != nil {
		return nil, asFault(err)
	}
	staged, _, err := r.follow(ctx, r.cfg, nil)
	return staged, err
}

// A lackOfRoom ends a run. A script that caught it would go on to an entry that a
// boot through the firmware, with all of the memory, would not have reached.
type lackOfRoom struct{ error }

// follow runs a Loader whose last steps are a restaging's. With no staging, it loads the kernel.
func (r *Restager) follow(ctx context.Context, cfg Config, staging *Staging) (*Staged, *settings, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	noRoom, checkOnly := func(err error) { cancel(lackOfRoom{err}) }, staging != nil
	if staging != nil {
		if err := r.stage.Begin(staging.Dir, noRoom); err != nil {
			return nil, nil, asFault(err)
		}
	}
	run := &restaging{
		Restager: r, hasTPM: sysfs.Root.Has("class/tpmrm/tpmrm0"),
		mode: mode.Mode{InService: true, Unattended: true, Impatient: true, CheckOnly: checkOnly, Restage: true},
	}
	cfg.restaging, cfg.Retry, cfg.LoadModules, cfg.CreateGroup, cfg.SoftRoCE = run, false, false, false, ""
	l, err := newLoader(cfg, r.trusted)
	if err != nil {
		return nil, nil, err
	}
	defer func() { l.finder.Status.Warn(l.Close()) }()
	l.cfg.build.id, l.cfg.fetch.Keeper, l.cfg.fetch.NoRoom, l.cfg.kexec.Later = r.record.Build, r.stage, noRoom, checkOnly
	if auto := cfg.RootImage == "" || cfg.RootImage == "auto"; auto && !l.cfg.rootImage && (checkOnly || r.stage.Folder() != "") {
		l.cfg.rootImage, run.extraRootImage = true, true
	}
	if _, absence := l.finder.Find(ctx); absence != nil { // a running system has long had its adapters
		return nil, nil, asFault(absence)
	}
	result, err := l.Load(ctx)
	if lack, ok := errors.AsType[lackOfRoom](context.Cause(ctx)); ok {
		err = asFault(lack.error)
	}
	if err != nil {
		return nil, nil, err
	}
	staged := Staged{Result: *result}
	if result.Action == Boot {
		staged.Verdict, staged.Release, staged.Image = run.verdict, run.release, run.image
	}
	return &staged, l.cfg, nil
}

// Clear drops the staged files, and any that an earlier boot has left in dir.
func (r *Restager) Clear(dir string) error { return asFault(r.stage.Clear(dir)) }

// Close lets another Restager begin.
func (r *Restager) Close() error { return asFault(r.stage.Close()) }
