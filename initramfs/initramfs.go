// Package initramfs builds the image that a node starts ibboot from: the
// program as /init, the kernel modules and firmware for its adapters, the
// site's settings and keys, and a rescue shell.
//
// Building needs no root. The same input gives the same bytes, whoever builds
// it and whenever.
package initramfs

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/ibboot/ibboot/internal/image"
)

// Spec says what goes into an image. It needs Program, and Modules or Root.
type Spec struct {
	// Program is the path of ibboot, built for the nodes' architecture.
	Program string
	// Shell is the path of ibboot-rescue, or "" for no rescue shell. With a
	// shell come the kernel's USB keyboard drivers.
	Shell string
	// Swarm is the path of ibboot-swarm, which the option swarm needs, or "".
	Swarm string

	// Modules is the lib/modules/RELEASE directory of the kernel that will run the
	// image. Modules may be compressed or built in, and depmod need not have run.
	Modules string
	// Root is a node image's root directory, in place of Modules. It supplies the
	// modules, their firmware and the options in its modprobe.d. Its links are
	// followed inside it.
	Root string
	// Release chooses among several kernels in Root.
	Release string
	// Firmware is a lib/firmware directory. By default it is Root's, or the one
	// that goes with Modules, or else /lib/firmware.
	Firmware string
	// Drivers are adapter families: mlx5, mlx4, mthca, qib, hfi1 and rxe; and
	// "disk", for storage and file systems. Or they are just "none". By default
	// they are all that the kernel has.
	Drivers []string
	// AddModules are further modules, by name or by the path of a file. They
	// are loaded at boot in this order, whatever the hardware.
	AddModules []string
	// ModuleParameters are MODULE.NAME=VALUE. They override Root's, and kernel
	// arguments override them.
	ModuleParameters []string

	// Defaults are ibboot's options as NAME=VALUE. Kernel arguments override
	// them. Only their form is checked here.
	Defaults []string
	// CA names files of certificates, in PEM or DER, for HTTPS and imgverify.
	CA []string
	// Keys names minisign public key files. With any, the image boots only
	// signed files, and cannot have a Shell.
	Keys []string
	// HTTPSScripts lets an image with Keys run unsigned scripts from servers
	// that CA vouches for.
	HTTPSScripts bool
	// Files are anything else.
	Files []File

	// Compression is "zstd" (the default), "gzip" or "xz", which is the
	// smallest and needs the xz program.
	Compression string
}

// File is a file or a whole directory to copy into an image.
type File struct {
	Source string
	Path   string // in the image
}

// Report says what an image holds.
type Report struct {
	Arch     string   // as GOARCH spells it
	Release  string   // of the kernel that the modules are for
	Drivers  []string // the adapter families and "disk", whether modules or built in
	Parts    []Part
	Size     int64 // of the whole image
	Warnings []string
	Build    string // the id that scripts see, which changes with the content

	Kernel           string   // the path of the kernel that goes with the modules, if it was found
	Modules          []Module // those taken from the kernel's module directory
	ModuleParameters []string // as MODULE.NAME=VALUE
}

// Module says where a kernel module came from.
type Module struct {
	Name    string
	Path    string // within the module directory
	Version string // its own, if it has one
	Vendor  bool   // it did not come with the kernel
}

// Part is a group of files that are compressed together.
type Part struct {
	Name   string
	Files  []Member
	Size   int64
	Packed int64 // its share of the image
}

// Member is one regular file of an image.
type Member struct {
	Path string
	Size int64
}

// builder gathers an image's content before any of it is written.
type builder struct {
	Spec
	archive
	format format
	report Report
}

// Build writes the image that spec describes to w. It writes nothing unless
// the whole image could be made.
func Build(ctx context.Context, w io.Writer, spec Spec) (*Report, error) {
	switch {
	case spec.Program == "" || spec.Modules == "" && spec.Root == "":
		return nil, errors.New("an image needs a program and a module folder")
	case spec.Modules != "" && spec.Root != "":
		return nil, errors.New("an image takes its modules from a module folder or a node image, not both")
	case spec.Release != "" && spec.Root == "":
		return nil, errors.New("a release chooses among the kernels of a node image, and none is named")
	}
	format, err := findFormat(spec.Compression)
	if err != nil {
		return nil, err
	}
	b := &builder{Spec: spec, format: format}
	// The kernel runs an image that it could unpack only in part, so the keys
	// come before the program that would boot anything without them.
	for _, add := range []func() error{b.addSite, b.addProgram, b.addShell, b.addSwarm, b.addModules, b.addFiles} {
		if err := errors.Join(ctx.Err(), add()); err != nil {
			return nil, err
		}
	}
	streams, err := b.pack(ctx)
	if err != nil {
		return nil, err
	}
	n, err := w.Write(slices.Concat(streams...))
	if err != nil {
		return nil, err
	}
	b.report.Size = int64(n)
	return &b.report, nil
}

// pack returns the image as compressed streams, which unpack to one archive.
// Each part has its own stream, so parts are compressed in parallel, with their
// own settings, and the report can give each one's size.
func (b *builder) pack(ctx context.Context) ([][]byte, error) {
	parts := slices.DeleteFunc(b.parts, func(p *part) bool { return len(p.records) == 0 })
	streams := make([][]byte, len(parts))
	digests := make([][sha256.Size]byte, len(parts))
	b.report.Parts = make([]Part, len(parts))
	group, ctx := errgroup.WithContext(ctx)
	for i, p := range parts {
		group.Go(func() error {
			plain, err := p.encode(i == len(parts)-1)
			if err != nil {
				return err
			}
			digests[i] = sha256.Sum256(plain)
			streams[i], err = b.format.compress(ctx, plain, p.linked && b.report.Arch == "amd64")
			b.report.Parts[i] = p.Part
			b.report.Parts[i].Packed = int64(len(streams[i]))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	b.report.Build = image.BuildID(digests)
	head, err := markerMember(b.report.Build)
	return slices.Insert(streams, 0, b.format.store(head)), err
}
