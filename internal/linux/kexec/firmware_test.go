package kexec

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ibboot/ibboot/internal/linux/sysfs"
)

// uefiSysfs has more than ten of each entry, whose names then sort out of order.
func uefiSysfs() fstest.MapFS {
	files := fstest.MapFS{}
	set := func(name, content string) { files[name] = &fstest.MapFile{Data: []byte(content)} }
	set("kernel/boot_params/data", strings.Repeat("\x02", 4096))
	set("firmware/efi/systab", "ACPI20=0x7f77e014\nACPI=0x7f77e000\nSMBIOS3=0x7f520000\nSMBIOS=0x7f522000\n")
	set("firmware/efi/fw_vendor", "0x7f4ef698\n")
	set("firmware/efi/config_table", "0x7f5ecc98\n")
	for i := range 12 {
		dir := fmt.Sprint("firmware/memmap/", i)
		set(dir+"/start", fmt.Sprintf("%#x\n", i*gib))
		set(dir+"/end", fmt.Sprintf("%#x\n", (i+1)*gib-1))
		set(dir+"/type", []string{"System RAM\n", "ACPI Non-volatile Storage\n", "Unknown E820 type\n"}[i%3])
		for name, n := range map[string]uint64{"type": 6, "phys_addr": uint64(i), "virt_addr": 0xffff_fffe << 32, "num_pages": 2, "attribute": 1 << 63} {
			set(fmt.Sprintf("firmware/efi/runtime-map/%d/%s", i, name), fmt.Sprintf("%#x\n", n))
		}
	}
	return files
}

// mounted writes the files out, but for those whose names start with without.
func mounted(t *testing.T, files fstest.MapFS, without string) sysfs.Dir {
	for name := range files {
		if strings.HasPrefix(name, without) {
			delete(files, name)
		}
	}
	dir := t.TempDir()
	must(t, os.CopyFS(dir, files))
	return sysfs.Dir(dir)
}

func TestReadFirmware(t *testing.T) {
	f, err := readFirmware(mounted(t, uefiSysfs(), "nothing"))
	must(t, err)
	var e820 []e820Entry
	var runtime []efiRange
	for i := range uint64(12) {
		e820 = append(e820, e820Entry{span{i * gib, (i + 1) * gib}, []uint32{1, 4, 2}[i%3]})
		runtime = append(runtime, efiRange{6, i, 0xffff_fffe << 32, 2, 1 << 63})
	}
	if !slices.Equal(f.e820, e820) || f.rsdp != 0x7f77e014 || f.params[4095] != 2 {
		t.Errorf("the memory map is %x, and ACPI is at %#x", f.e820, f.rsdp)
	}
	if e := f.efi; !slices.Equal(e.runtime, runtime) || e.vendor != 0x7f4ef698 || e.configTable != 0x7f5ecc98 || e.smbios != 0x7f522000 {
		t.Errorf("the EFI state is %x", *e)
	}
	for without, rsdp := range map[string]uint64{"firmware/efi": 0, "firmware/efi/runtime-map": 0x7f77e014} {
		if f, err := readFirmware(mounted(t, uefiSysfs(), without)); err != nil || f.efi != nil || f.rsdp != rsdp {
			t.Errorf("without %s: EFI state %v, ACPI at %#x, error %v", without, f.efi, f.rsdp, err)
		}
	}
}

func TestMissingStateIsNeverGuessed(t *testing.T) {
	for _, name := range []string{
		"kernel/boot_params", "firmware/memmap", "firmware/memmap/3/type", "firmware/memmap/3/end",
		"firmware/efi/systab", "firmware/efi/fw_vendor", "firmware/efi/runtime-map/7/virt_addr",
	} {
		if _, err := readFirmware(mounted(t, uefiSysfs(), name)); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("without %s: %v", name, err)
		}
	}
}
