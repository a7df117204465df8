package script

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/linux/efi"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/systemdboot"
)

const removableFolder = "/EFI/BOOT/"

func withSlashes(name string) string { return path.Clean("/" + strings.ReplaceAll(name, `\`, "/")) }

func programPath(start env.Start, node env.Node) string {
	if start.Path == "" {
		return removableFolder + "BOOT" + strings.ToUpper(env.EFIArch(node.Arch)) + ".EFI"
	}
	return withSlashes(start.Path)
}

// runProgram does what a UEFI program on the first volume would. shims counts those
// that have led to it.
func (h *diskHost) runProgram(ctx context.Context, name, options string, shims int) error {
	h.start.Path = name
	file, err := h.start.Volume.Load(ctx, name)
	if err != nil {
		return err
	}
	defer func() { h.Status.Warn(file.Close()) }()
	switch info := file.Inspect(); {
	case info.Kind == sniff.Shim && shims < 2: // the fallback leads to a second
		if name, options, err = h.afterShim(ctx, name, options); err != nil {
			return fmt.Errorf("%s: %w", file.URL, err)
		}
		return h.runProgram(ctx, name, options, shims+1)
	case info.Kind == sniff.GRUB:
		build, readable := sniff.ReadGRUB(file, file.Size())
		if !readable {
			return fmt.Errorf("%s is %v, but is damaged", file.URL, sniff.GRUB)
		}
		return h.runGRUB(ctx, build, file.URL)
	case info.Kind == sniff.UnifiedKernel:
		if strings.ContainsFunc(options, func(r rune) bool { return r < ' ' || r > unicode.MaxASCII }) {
			return fmt.Errorf("the firmware gives %s arguments that are not text", file.URL)
		}
		h.choice.Loader, h.bySystemd = "a unified kernel image", true
		return h.Boot(ctx, payload.Entry{Kernel: file, Cmdline: options}, h.Node)
	case sniff.IsSystemdBoot(file):
		h.choice.Loader, h.bySystemd = "systemd-boot", true
		h.Status.Printf("%s is systemd-boot", file.URL)
		return systemdboot.Run(ctx, h.env(), h.start)
	default:
		return fmt.Errorf("%s is %v, and not GRUB, systemd-boot or a unified kernel image", file.URL, info)
	}
}

// afterShim returns the program that a shim starts, and its options.
func (h *diskHost) afterShim(ctx context.Context, shim, options string) (next, rest string, err error) {
	for _, request := range strings.Fields("MokNew MokDel MokSB MokPW MokAuth MokDB MokXNew MokXDel MokXAuth MokListTrustedNew") {
		if _, err := h.variable(request, efi.ShimVendor); err == nil {
			return "", "", fmt.Errorf("shim would start its key manager, for the request %s", request)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return "", "", err
		}
	}
	arch, volume := env.EFIArch(h.Node.Arch), h.start.Volume
	if strings.HasPrefix(strings.ToUpper(shim), removableFolder+"BOOT") {
		if fallback, err := volume.Stat(ctx, removableFolder+"fb"+arch+".efi"); err != nil {
			return "", "", err
		} else if fallback != nil {
			return fallbackEntry(ctx, volume, arch)
		}
	}
	// Firmware puts all sorts of things in the options, so a name that is missing does not count.
	if name, rest, _ := strings.Cut(strings.TrimSpace(options), " "); strings.HasSuffix(strings.ToLower(name), ".efi") {
		candidates := []string{withSlashes(path.Dir(shim) + "/" + name), withSlashes(name)}
		for _, named := range candidates {
			if info, err := volume.Stat(ctx, named); err != nil || info != nil && !strings.EqualFold(named, shim) {
				return named, rest, err
			}
		}
	}
	return path.Join(path.Dir(shim), "grub"+arch+".efi"), "", nil
}

// fallbackEntry returns the boot entry that shim's fallback would make and start. Each
// vendor's folder describes its own in a CSV file.
func fallbackEntry(ctx context.Context, esp *env.Volume, arch string) (program, options string, err error) {
	vendors, _, err := esp.List(ctx, "/EFI")
	if err != nil {
		return "", "", err
	}
	var found []string
	for _, vendor := range slices.DeleteFunc(vendors, func(name string) bool { return strings.EqualFold(name, "BOOT") }) {
		folder := "/EFI/" + vendor + "/"
		csv, err := esp.ReadConfig(ctx, folder+"BOOT"+strings.ToUpper(arch)+".CSV")
		if errors.Is(err, fetch.ErrNotFound) {
			csv, err = esp.ReadConfig(ctx, folder+"BOOT.CSV")
		}
		if err != nil && !errors.Is(err, fetch.ErrNotFound) {
			return "", "", err
		}
		for line := range strings.Lines(strings.TrimPrefix(env.DecodeUTF16([]byte(csv)), "\ufeff")) {
			// A line is the file, the label, the options and a comment.
			if fields := strings.Split(strings.TrimRight(line, "\r\n")+",", ","); len(fields) > 2 && fields[0] != "" {
				program, options = withSlashes(folder+fields[0]), fields[2]
				found = append(found, program)
			}
		}
	}
	if len(found) != 1 { // the order in the folder would decide
		return "", "", fmt.Errorf("shim's fallback has %d systems to choose from, and not one: %.200q", len(found), found)
	}
	return program, options, nil
}
