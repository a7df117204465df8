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

// nameFor returns a function's name. The first call reserves the lowest that neither
// another function nor another driver's device has.
func (l *Loader) nameFor(f *function, stem string) string {
	for n := 0; f.names[stem] == ""; n++ {
		name := stem + strconv.Itoa(n)
		holder := sysfs.Dir(l.path("sys/class", classOf[stem], name))
		foreign := exists(string(holder)) && l.function(holder.Link("device")) == nil
		if !foreign && !slices.ContainsFunc(l.functions, func(other *function) bool { return other.names[stem] == name }) {
			f.names[stem] = name
		}
	}
	return f.names[stem]
}

func (l *Loader) isWrong(f *function, name string) bool {
	stem := stemOf(name)
	return stem != "" && name != l.nameFor(f, stem)
}

// misnamed returns the present names of a function that are not its own.
func (l *Loader) misnamed(f *function) (names []string) {
	for _, class := range []string{"infiniband", "net"} {
		paths, err := filepath.Glob(string(f.dir.In(class, "*")))
		for _, path := range paths {
			if name := filepath.Base(path); err == nil && l.isWrong(f, name) {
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
	f := l.function(address)
	return f == nil || l.done(f) && !l.isWrong(f, name)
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
			if f.renameErr = nil; !l.probed(f) {
				continue
			}
			for _, name := range l.misnamed(f) {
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

func setNameInKernel(from, to string) error {
	if stemOf(from) == stemDevice {
		return netif.RenameRDMA(from, to)
	}
	return netif.Rename(from, to)
}
