package kmod

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/rootfs"
	"github.com/ibboot/ibboot/internal/linux/sysfs"
	"github.com/ibboot/ibboot/internal/text"
)

// Loader loads modules into the running kernel. Its methods may be called at
// any time and from any goroutine; /sys and /proc must be mounted. A process needs
// exactly one, since it turns the whole machine's PCI probing off and on.
type Loader struct {
	root    string
	release string
	args    []string
	log     Logger
	insert  func(module []byte, parameters string) error
	bind    func(driver, address string) error
	setName func(from, to string) error
	// initializing reports whether a function's firmware is still starting.
	initializing func(function sysfs.Dir) (bool, error)

	changed chan struct{}
	blind   sync.Once // tells that initializing has failed

	mu         sync.Mutex
	walker     Walker
	unusable   error // why the image's modules cannot be used at all
	started    bool  // the always-loaded modules are in the queue
	queue      []string
	seen       map[string]bool
	devices    []pciDevice
	failed     map[string]error
	probes     map[string]*call // by PCI address
	functions  []*function      // the adapters that are left for Start
	unfinished []*call          // the calls into the kernel that nobody waits for
}

// A Logger is told of steps and warnings, from any goroutine.
type Logger interface {
	Printf(format string, args ...any)
	Warnf(format string, args ...any)
}

// NewLoader returns a Loader that takes module parameters and
// modprobe.blacklist from the kernel's arguments, given split and unquoted. They
// override the parameters in the image's modprobe.d.
func NewLoader(kernelArgs []string, log Logger) *Loader {
	release, err := sysfs.Kernel.Read("osrelease")
	l := newLoader("/", release, kernelArgs, log)
	l.unusable = errors.Join(err, l.unusable)
	return l
}

func newLoader(root, release string, args []string, log Logger) *Loader {
	builtIn, err := builtInParameters(rootfs.Root(root))
	if err != nil {
		log.Warnf("loading modules without their built-in parameters: %v", err)
	}
	l := &Loader{
		root: root, release: release, args: append(builtIn, args...), log: log, insert: unix.InitModule,
		seen: map[string]bool{}, failed: map[string]error{}, probes: map[string]*call{},
		setName: setNameInKernel, initializing: firmwareInitializing, changed: make(chan struct{}, 1),
	}
	l.bind = l.bindInSysfs
	l.walker = Walker{Warn: func(err error) {
		if !errors.Is(err, unix.ENODEV) { // a module for another CPU
			log.Printf("optional module %v", err)
		}
	}}
	if l.walker.Index, l.unusable = l.open(); l.unusable != nil {
		l.walker.Index = newIndex(root)
	}
	return l
}

func (l *Loader) path(parts ...string) string {
	return filepath.Join(l.root, filepath.Join(parts...))
}

func (l *Loader) open() (*Index, error) {
	top := l.path("lib/modules")
	if dir := filepath.Join(top, l.release); exists(dir) {
		return Open(dir)
	}
	entries, err := os.ReadDir(top)
	if errors.Is(err, fs.ErrNotExist) { // a kernel with its drivers built in
		return newIndex(top), nil
	}
	if err != nil {
		return nil, err
	}
	if at := slices.IndexFunc(entries, fs.DirEntry.IsDir); at >= 0 {
		return nil, fmt.Errorf("the image's modules are for Linux %s, but this is %s; boot the kernel that the image was built for", entries[at].Name(), l.release)
	}
	return Open(top) // u-root's flat layout
}

// Load loads the modules that are always wanted and the drivers of the adapters
// that are present. Call it again for devices that appear late: that is cheap
// when there are none. Each failure is returned once, and stops nothing else.
// Load does not wait long for a driver that is stuck, nor once ctx has ended.
// It starts every adapter but the Functions.
func (l *Loader) Load(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	errs := []error{l.collect()}
	if !l.started {
		l.started = true
		names, err := l.always()
		l.queue, errs = names, append(errs, l.unusable, err)
	}
	fresh, err := l.newDevices()
	errs = append(errs, err)
	found := map[int]bool{}
	for _, d := range fresh {
		found[l.familyOf(d)] = true
	}
	for i, family := range Families {
		if found[i] { // a module that the image lacks may be built in, and otherwise Missing names it
			l.queue = append(l.queue, l.walker.Index.Only(family.Members(l.walker.Index))...)
		}
	}
	// If ctx ends, the rest of the queue is left for the next call.
	for ; len(l.queue) > 0; l.queue = l.queue[1:] {
		if err := ctx.Err(); err != nil {
			return errors.Join(append(errs, fmt.Errorf("loading %s: %w", l.queue[0], err))...)
		}
		errs = append(errs, l.load(ctx, l.queue[0]))
	}
	errs = append(errs, l.loadCommon(ctx))
	l.adopt()
	l.rename()
	return errors.Join(append(errs, l.bindInTurn(ctx))...)
}

// LoadSoftRoCE loads what is needed to make a soft-RoCE device.
func (l *Loader) LoadSoftRoCE(ctx context.Context) error {
	l.mu.Lock()
	names := softRoCE.Members(l.walker.Index)
	l.mu.Unlock()
	for _, name := range names {
		if err := l.Probe(ctx, name); errors.Is(err, ErrNotFound) {
			return fmt.Errorf("%w; build the image with mkibboot -drivers rxe", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// Probe loads one module, after those that it needs.
func (l *Loader) Probe(ctx context.Context, name string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	// Without a module directory, any module is assumed to be built in.
	if exists(l.path("sys/module", name)) || l.unusable == nil && len(l.walker.Index.Names()) == 0 {
		return nil
	}
	if l.unusable != nil {
		return l.unusable
	}
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("loading %s: %w", name, err)
	}
	return l.load(ctx, name)
}

// loadCommon loads IPoIB and umad once some driver has brought in the RDMA core.
func (l *Loader) loadCommon(ctx context.Context) error {
	if !exists(l.path("sys/class/infiniband")) {
		return nil
	}
	untried := slices.DeleteFunc(l.walker.Index.Only(Common), func(name string) bool { return l.failed[name] != nil })
	return l.load(ctx, untried...)
}

func (l *Loader) load(ctx context.Context, names ...string) error {
	l.walker.Visit = func(m *Module) error { return l.visit(ctx, m) }
	var errs []error
	for _, name := range names {
		err := l.walker.Walk(name)
		if err != nil {
			err = fmt.Errorf("loading %w", err)
		}
		l.failed[name] = err
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// always returns the modules that AlwaysDir lists.
func (l *Loader) always() ([]string, error) {
	lists, err := filepath.Glob(l.path(AlwaysDir, "*.conf"))
	if err != nil || l.unusable != nil {
		return nil, err
	}
	var names []string
	for _, list := range lists {
		data, err := os.ReadFile(list)
		if err != nil {
			return names, err
		}
		for line := range strings.Lines(text.Clean(data)) {
			if words := strings.Fields(line); len(words) > 0 && !strings.ContainsAny(words[0][:1], "#;") {
				names = append(names, words[0])
			}
		}
	}
	return names, nil
}

// newDevices returns the adapters that have appeared since the last call.
func (l *Loader) newDevices() ([]pciDevice, error) {
	bus := sysfs.Dir(l.path("sys/bus/pci/devices"))
	addresses, err := bus.List()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	before := len(l.devices)
	for _, address := range addresses {
		if l.seen[address] {
			continue
		}
		d, readErr := readPCI(bus.In(address))
		if errors.Is(readErr, fs.ErrNotExist) { // the device is being added or removed
			continue
		}
		l.seen[address] = true
		if err = errors.Join(err, readErr); d.mayBeAdapter() {
			l.devices, err = append(l.devices, d), errors.Join(err, d.leaveStub())
		}
	}
	return l.devices[before:], err
}

// familyOf returns the place in Families of the first that drives a device, or -1.
// The later ones' modules are then never unpacked.
func (l *Loader) familyOf(d pciDevice) int {
	return slices.IndexFunc(Families, func(f Family) bool { return l.drives(f, d) })
}

// drives reports whether a family is for a device. A built-in driver lists no
// PCI aliases.
func (l *Loader) drives(f Family, d pciDevice) bool {
	if d.boundTo(f.Modules[0]) {
		return true
	}
	m, err := l.walker.Index.Module(f.Modules[0])
	if err != nil || m.Builtin() { // if the file is damaged, loading it will say so
		return d.family() == f.Name
	}
	return m.answersTo(d.modalias)
}

func (l *Loader) visit(ctx context.Context, m *Module) error {
	if m.Builtin() || exists(l.path("sys/module", m.Name, "initstate")) {
		return nil
	}
	parameters, banned := settings(m.Name, l.args)
	if banned {
		return errors.New("modprobe.blacklist names it")
	}
	data, err := ReadFile(l.walker.Index.File(m))
	if err != nil {
		return err
	}
	if parameters != "" {
		l.log.Printf("loading %s with %s", m.Name, text.Escape(parameters))
	}
	insert := func() error {
		_, err := l.run(ctx, "loading "+m.Name, func() error { return explain(l.insert(data, parameters)) })
		return err
	}
	if slices.ContainsFunc(Families, func(f Family) bool { return f.Modules[0] == m.Name }) {
		return l.withoutProbing(insert)
	}
	return insert()
}

// settings returns what the kernel's arguments say about a module.
func settings(module string, args []string) (parameters string, banned bool) {
	var list []string
	for _, arg := range args {
		if arg == "--" { // the rest is for init
			break
		}
		key, value, _ := strings.Cut(arg, "=")
		owner, _, dotted := strings.Cut(key, ".")
		switch {
		case key == "modprobe.blacklist":
			banned = banned || slices.Contains(strings.Split(canonical(value), ","), module)
		case dotted && canonical(owner) == module:
			list = append(list, quote(arg[len(owner)+1:]))
		}
	}
	return strings.Join(list, " "), banned
}

// explain adds the likely cause to an error from init_module.
func explain(err error) error {
	var why string
	switch {
	case err == nil, errors.Is(err, unix.EEXIST):
		return nil
	case errors.Is(err, unix.ENOEXEC):
		why = "it was built for another kernel"
	case errors.Is(err, unix.ENOENT):
		why = "it needs a symbol that this kernel lacks"
	case errors.Is(err, unix.EINVAL), errors.Is(err, unix.ERANGE):
		why = "a parameter is bad, or it was built for another kernel"
	case errors.Is(err, unix.EKEYREJECTED), errors.Is(err, unix.ENOKEY):
		why = "this kernel does not trust its signature"
	case errors.Is(err, unix.EPERM):
		why = "lockdown or module_blacklist forbids it"
	default:
		return err
	}
	return fmt.Errorf("%s (%w)", why, err)
}
