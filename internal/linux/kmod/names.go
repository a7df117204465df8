package kmod

import (
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/linux/sysfs"
)

// The kernel gives each new device the lowest free number. A name must mean the same
// port at every boot, and in the booted system, whichever functions start and whichever
// ends first. So each function is renamed to what it would be called if all had
// started in PCI order.

// A stem is a kernel's name without its number.
const (
	stemDevice   = "mlx5_"
	stemIPoIB    = "ib"
	stemEthernet = "eth"
)

// classOf gives the directory that lists a stem's names, both in /sys/class and
// under a PCI function.
var classOf = map[string]string{stemDevice: "infiniband", stemIPoIB: "net", stemEthernet: "net"}

// stemOf returns "" for a name that the kernel has not numbered, such as ib0.8010.
func stemOf(name string) string {
	if stem := strings.TrimRight(name, "0123456789"); stem != name && classOf[stem] != "" {
		return stem
	}
	return ""
}

// reserveNames names new functions. A PCI class may mislead, so each also gets a name for
// the other link layer, after those of the functions that should run it.
func (l *Loader) reserveNames(fresh []*function) {
	for _, f := range fresh {
		likely, _ := f.interfaceStems()
		f.names[stemDevice], f.names[likely] = l.freeName(stemDevice), l.freeName(likely)
	}
	for _, f := range fresh {
		_, other := f.interfaceStems()
		f.names[other] = l.freeName(other)
	}
}

// freeName returns the lowest name that neither a function nor another device has.
func (l *Loader) freeName(stem string) string {
	for n := 0; ; n++ {
		name := stem + strconv.Itoa(n)
		if !l.isForeign(name) && !slices.ContainsFunc(l.functions, func(f *function) bool { return f.names[stem] == name }) {
			return name
		}
	}
}

// isForeign reports whether a device that is none of the functions has a name.
func (l *Loader) isForeign(name string) bool {
	holder := sysfs.Dir(l.path("sys/class", classOf[stemOf(name)], name))
	return exists(string(holder)) && l.function(holder.Link("device")) == nil
}

// likelyNames returns the names that no other device may have, also before the function starts.
func (f *function) likelyNames() []string {
	likely, _ := f.interfaceStems()
	return []string{f.names[stemDevice], f.names[likely]}
}

func (f *function) isWrong(name string) bool {
	stem := stemOf(name)
	return stem != "" && name != f.names[stem]
}

// misnamed returns the present names of a function that are not its own.
func (f *function) misnamed() (names []string) {
	for _, class := range []string{"infiniband", "net"} {
		paths, err := filepath.Glob(string(f.dir.In(class, "*")))
		for _, path := range paths {
			if name := filepath.Base(path); err == nil && f.isWrong(name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// Usable reports whether a device or an interface, seen under this name at a PCI
// address, may be used. Until then the name may be that of another port.
func (l *Loader) Usable(address, name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if f := l.function(address); f != nil {
		return l.done(f) && !f.isWrong(name)
	}
	return !slices.ContainsFunc(l.functions, func(f *function) bool { return slices.Contains(f.likelyNames(), name) })
}

// rename gives their names to the functions that have started. It is needed again
// after a firmware reset, when the driver registers its devices anew.
//
// Two functions may hold each other's names. So one whose name is taken moves to a
// spare name, and tries again in a second pass, or in the next call.
func (l *Loader) rename() {
	const firstSpare = 10000
	for range 2 {
		for i, f := range l.functions {
			if f.renameErr = l.reclaimNames(f); !l.probed(f) {
				continue
			}
			for _, name := range f.misnamed() {
				stem := stemOf(name)
				err := l.setName(name, f.names[stem])
				if spare := stem + strconv.Itoa(firstSpare+i); errors.Is(err, unix.EEXIST) && name != spare {
					err = errors.Join(err, l.setName(name, spare))
				}
				f.renameErr = errors.Join(f.renameErr, err)
			}
		}
	}
}

// reclaimNames renames any device that has appeared late, and taken a name of the function.
func (l *Loader) reclaimNames(f *function) (err error) {
	for _, name := range f.likelyNames() {
		if l.isForeign(name) {
			err = errors.Join(err, l.setName(name, l.freeName(stemOf(name))))
		}
	}
	return err
}

func setNameInKernel(from, to string) error {
	if stemOf(from) == stemDevice {
		return netif.RenameRDMA(from, to)
	}
	return netif.Rename(from, to)
}
