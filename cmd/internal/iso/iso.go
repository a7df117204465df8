// Package iso wraps a UEFI executable in a disc image that boots both as a CD,
// which is how a BMC presents it, and when copied to a USB stick. It runs
// mtools and xorriso.
package iso

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// removablePaths are where firmware looks on a medium that has no boot entry.
var removablePaths = map[string]string{"amd64": "BOOTX64.EFI", "arm64": "BOOTAA64.EFI"}

// epoch fixes all dates and identifiers, so that the image is reproducible. It is
// the year 2000, because FAT cannot store a date before 1980.
const epoch = "SOURCE_DATE_EPOCH=946684800"

// Build returns a disc image that starts the executable.
func Build(ctx context.Context, executable []byte, arch string) (image []byte, err error) {
	dir, err := os.MkdirTemp("", "mkibboot")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if err := os.WriteFile(filepath.Join(dir, "program"), executable, 0o644); err != nil {
		return nil, err
	}

	// One cylinder is 1 MiB. The spare ones hold the allocation tables.
	cylinders := strconv.Itoa(len(executable)>>20 + len(executable)>>26 + 2)
	for _, command := range [][]string{
		{"mformat", "-i", "esp", "-C", "-t", cylinders, "-h", "64", "-s", "32", "-N", "1BB00700", "-v", "IBBOOT", "::"},
		{"mmd", "-i", "esp", "::EFI", "::EFI/BOOT"},
		{"mcopy", "-i", "esp", "program", "::EFI/BOOT/" + removablePaths[arch]},
		// The El Torito entry and the partition table point at the same bytes. The
		// entry cannot state a size from 32 MiB, and firmware then reads to the
		// volume's end, which lies past the partition only with -partition_offset.
		{"xorriso", "-no_rc", "-report_about", "sorry", "-as", "mkisofs", "-o", "disc", "-V", "IBBOOT", "-no-pad",
			"-append_partition", "2", "0xef", "esp", "-e", "--interval:appended_partition_2:all::", "-no-emul-boot",
			"-partition_offset", "16", "-partition_cyl_align", "all", "-uid", "0", "-gid", "0"},
	} {
		if err := run(ctx, dir, command); err != nil {
			return nil, err
		}
	}
	return os.ReadFile(filepath.Join(dir, "disc"))
}

func run(ctx context.Context, dir string, command []string) error {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.Env = dir, []string{epoch, "TZ=UTC", "HOME=" + dir}
	out, err := cmd.CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("an ISO needs the %s program (Debian: mtools and xorriso)", command[0])
	}
	if err != nil {
		return fmt.Errorf("%s: %w: %s", command[0], err, strings.TrimSpace(string(out)))
	}
	return nil
}
