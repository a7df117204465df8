// Package kmodtest makes small stand-ins for kernel modules, programs and the
// directories that hold them. None of them can be loaded or run.
package kmodtest

import (
	"bytes"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// Release is the kernel that Module builds for.
const Release = "6.1.0-test"

// Module returns an amd64 module whose .modinfo holds the KEY=VALUE entries.
func Module(info ...string) string {
	return ELF(elf.EM_X86_64, append([]string{"vermagic=" + Release + " SMP mod_unload"}, info...)...)
}

// ELF returns a file for the machine that passes as a module or a static program.
func ELF(machine elf.Machine, info ...string) string {
	const size, sections = 64, 3 // of each header
	const names = "\x00.shstrtab\x00.modinfo\x00"
	const namesAt = size * (1 + sections)
	modinfo := strings.Join(info, "\x00") + "\x00"
	header := elf.Header64{
		Type: uint16(elf.ET_REL), Machine: uint16(machine), Version: 1,
		Ehsize: size, Shoff: size, Shentsize: size, Shnum: sections, Shstrndx: 1,
	}
	copy(header.Ident[:], "\x7fELF\x02\x01\x01")
	file, err := binary.Append(nil, binary.LittleEndian, struct {
		elf.Header64
		Sections [sections]elf.Section64
	}{header, [sections]elf.Section64{
		1: {Name: 1, Type: uint32(elf.SHT_STRTAB), Off: namesAt, Size: uint64(len(names))},
		2: {Name: 11, Type: uint32(elf.SHT_PROGBITS), Off: uint64(namesAt + len(names)), Size: uint64(len(modinfo))},
	}})
	if err != nil {
		panic(err) // every field has a fixed size
	}
	return string(file) + names + modinfo
}

// PCI aliases of the drivers in Kernel.
const (
	ConnectX6 = "pci:v000015B3d0000101Bsv*sd*bc*sc*i*"
	ConnectX3 = "pci:v000015B3d00001003sv*sd*bc*sc*i*"
	OmniPath  = "pci:v00008086d000024F0sv*sd*bc*sc*i*"
)

// Files maps paths to contents.
type Files map[string]string

// Kernel returns a module directory with the shape of a distribution's, in each of
// the compressions that they use.
func Kernel() Files {
	return Files{
		"kernel/ib_core.ko":              Module(),
		"kernel/ib_cm.ko":                Module("depends=ib_core"),
		"kernel/ib_umad.ko.gz":           Module("depends=ib_core"),
		"kernel/ib_ipoib.ko.zst":         Module("depends=ib_core,ib_cm"),
		"kernel/pci-hyperv-intf.ko":      Module(),
		"kernel/net/mlx5_core.ko.xz":     Module("depends=pci-hyperv-intf", "alias="+ConnectX6),
		"kernel/mlx5_ib.ko":              Module("depends=mlx5_core,ib_core"),
		"kernel/net/mlx4_core.ko":        Module("alias=" + ConnectX3),
		"kernel/net/mlx4_en.ko":          Module("depends=mlx4_core"),
		"kernel/mlx4_ib.ko":              Module("depends=mlx4_core,ib_core"),
		"kernel/hfi1.ko":                 Module("depends=ib_core", "alias="+OmniPath, "firmware=hfi1_pcie.fw", "firmware=hfi1_sbus.fw"),
		"kernel/rdma_rxe.ko":             Module("depends=ib_core"),
		"kernel/crypto/crc32_generic.ko": Module("alias=crypto-crc32"),
		"kernel/net/e1000.ko":            Module(),
	}
}

// Without returns f less the files whose paths hold any of the words.
func (f Files) Without(words ...string) Files {
	kept := Files{}
	for name, content := range f {
		if !slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) }) {
			kept[name] = content
		}
	}
	return kept
}

// Write puts the files under dir, compressed as their endings say, and returns dir.
func (f Files) Write(t testing.TB, dir string) string {
	t.Helper()
	for name, content := range f {
		file := filepath.Join(dir, name)
		data, err := pack(filepath.Ext(name), content)
		if err = errors.Join(err, os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, data, 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func pack(ending, content string) (data []byte, err error) {
	var packed bytes.Buffer
	var w io.WriteCloser
	switch ending {
	case ".gz":
		w = gzip.NewWriter(&packed)
	case ".xz":
		w, err = xz.WriterConfig{DictCap: 1 << 12}.NewWriter(&packed)
	case ".zst":
		w, err = zstd.NewWriter(&packed, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<12))
	default:
		return []byte(content), nil
	}
	if err != nil {
		return nil, err
	}
	_, err = io.WriteString(w, content)
	err = errors.Join(err, w.Close())
	return packed.Bytes(), err
}

// Links maps the paths of symbolic links to their targets.
type Links map[string]string

// Write makes the links under dir.
func (l Links) Write(t testing.TB, dir string) {
	t.Helper()
	for name, target := range l {
		link := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(link), 0o755), os.Symlink(target, link)); err != nil {
			t.Fatal(err)
		}
	}
}
