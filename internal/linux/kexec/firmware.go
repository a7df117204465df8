package kexec

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/sysfs"
)

// Where sysfs has the state of an x86 machine's firmware.
const (
	bootParamsFile = "kernel/boot_params/data"
	memmapDir      = "firmware/memmap"
	efiDir         = "firmware/efi"
)

// firmware is what an x86 kernel must hear from its loader, since the firmware
// will not tell it a second time.
type firmware struct {
	params     [paramsSize]byte // the boot parameters of the running kernel
	e820       []e820Entry
	rsdp       uint64    // ACPI's root as UEFI names it, or zero
	efi        *efiState // nil without UEFI's runtime services
	fiveLevels bool      // the running kernel uses 5-level paging
}

type e820Entry struct {
	span
	kind uint32
}

// e820Kinds has the numbers of the kernel's names for memory.
var e820Kinds = map[string]uint32{
	"System RAM": 1, "Reserved": e820Reserved, "ACPI Tables": 3, "ACPI Non-volatile Storage": 4, "Unusable memory": 5,
	"Persistent Memory": 7, "Persistent Memory (legacy)": 12, "Soft Reserved": 0xefffffff,
}

const e820Reserved = 2

// efiState is for a kernel that must not set UEFI's virtual addresses again. The
// firmware allows that once, and has changed its own pointers to match.
type efiState struct {
	vendor, configTable, smbios uint64 // their physical addresses
	runtime                     []efiRange
}

// An efiRange is an EFI memory descriptor.
type efiRange struct{ kind, physical, virtual, pages, attribute uint64 }

func readFirmware(sys sysfs.Dir) (f firmware, err error) {
	if f.params, err = readBootParams(sys); err != nil {
		return f, err
	}
	if f.e820, err = readE820(sys.In(memmapDir)); err != nil || !sys.Has(efiDir) {
		return f, err
	}
	efi := sys.In(efiDir)
	tables, err := readSystab(efi)
	if err != nil {
		return f, err
	}
	f.rsdp = cmp.Or(tables["ACPI20"], tables["ACPI"])
	if !efi.Has("runtime-map") { // as with efi=noruntime
		return f, nil
	}
	f.efi = &efiState{smbios: tables["SMBIOS"]}
	if err := readNumbers(efi, numbers{"fw_vendor": &f.efi.vendor, "config_table": &f.efi.configTable}); err != nil {
		return f, err
	}
	f.efi.runtime, err = readRuntimeMap(efi.In("runtime-map"))
	return f, err
}

func readBootParams(sys sysfs.Dir) (params [paramsSize]byte, err error) {
	path := string(sys.In(bootParamsFile))
	data, err := os.ReadFile(path)
	if err == nil && copy(params[:], data) < paramsSize {
		err = fmt.Errorf("%s has only %d bytes", path, len(data))
	}
	return params, err
}

func readE820(dir sysfs.Dir) (entries []e820Entry, err error) {
	names, err := dir.List()
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		var e e820Entry
		kind, err := dir.In(name).Read("type")
		if err := errors.Join(err, readNumbers(dir.In(name), numbers{"start": &e.start, "end": &e.end})); err != nil {
			return nil, err
		}
		// Linux treats a kind that it does not know as reserved.
		e.end, e.kind = e.end+1, cmp.Or(e820Kinds[kind], e820Reserved)
		entries = append(entries, e)
	}
	if len(entries) == 0 {
		return nil, fmt.Errorf("%s is empty", dir)
	}
	slices.SortFunc(entries, func(a, b e820Entry) int { return cmp.Compare(a.start, b.start) })
	return entries, nil
}

// readSystab returns the addresses in lines such as "ACPI20=0x7f77e014".
func readSystab(efi sysfs.Dir) (map[string]uint64, error) {
	systab, err := efi.Read("systab")
	if err != nil {
		return nil, err
	}
	tables := map[string]uint64{}
	for line := range strings.FieldsSeq(systab) {
		name, address, _ := strings.Cut(line, "=")
		if tables[name], err = strconv.ParseUint(address, 0, 64); err != nil {
			return nil, fmt.Errorf("%s: %w", efi.In("systab"), err)
		}
	}
	return tables, nil
}

// readRuntimeMap keeps the kernel's order, which is not that of the names: 10
// comes after 9.
func readRuntimeMap(dir sysfs.Dir) ([]efiRange, error) {
	names, err := dir.List()
	if err != nil {
		return nil, err
	}
	ranges := make([]efiRange, len(names))
	for i := range ranges {
		r := &ranges[i]
		fields := numbers{"type": &r.kind, "phys_addr": &r.physical, "virt_addr": &r.virtual, "num_pages": &r.pages, "attribute": &r.attribute}
		if err := readNumbers(dir.In(strconv.Itoa(i)), fields); err != nil {
			return nil, err
		}
	}
	return ranges, nil
}

// numbers says where the number in each file of a directory is to go.
type numbers map[string]*uint64

func readNumbers(dir sysfs.Dir, fields numbers) error {
	for name, field := range fields {
		digits, err := dir.Read(name)
		if err != nil {
			return err
		}
		if *field, err = strconv.ParseUint(digits, 0, 64); err != nil {
			return fmt.Errorf("%s: %w", dir.In(name), err)
		}
	}
	return nil
}

// fiveLevelPaging looks at the first processor only. Linux shows the flag only
// if it uses the feature.
func fiveLevelPaging() (on bool, err error) {
	cpuinfo, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return false, err
	}
	lines := bufio.NewScanner(cpuinfo)
	for lines.Scan() && lines.Text() != "" {
		on = on || strings.HasPrefix(lines.Text(), "flags") && slices.Contains(strings.Fields(lines.Text()), "la57")
	}
	return on, errors.Join(lines.Err(), cpuinfo.Close())
}
