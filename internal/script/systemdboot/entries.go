package systemdboot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/script/env"
)

// extendedType is that of the partition that may hold entries beside the ESP (XBOOTLDR).
const extendedType = "bc13c2ff-59e6-4262-a352-b275fd6f7172"

// An entry is a file in /loader/entries, or a unified kernel image in /EFI/Linux.
type entry struct {
	volume *env.Volume
	// id is the file's name in lower case, and file its URL.
	id, file                           string
	title, sortKey, machineID, version string
	program                            string
	initrds, options                   []string
	// counted means that the name has a boot counter, and spent that no try is left.
	counted, spent bool
	// beyond is a key that ibboot cannot follow.
	beyond string
}

var (
	// counter matches the end of a name such as linux+3-1.conf.
	counter = regexp.MustCompile(`\+(\d+)(?:-\d+)?(\.conf|\.efi)$`)
	slashes = regexp.MustCompile(`[/\\]+`)
)

// pairs yields a file's keys and values. A line that lacks a separator does not count.
func pairs(source, separators string) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for line := range strings.FieldsFuncSeq(source, func(r rune) bool { return r == '\n' || r == '\r' }) {
			line = strings.Trim(line, " \t")
			end := strings.IndexAny(line, separators)
			if end < 0 || line[0] == '#' {
				continue
			}
			value := strings.TrimLeft(line[end:], separators)
			if n := len(value); n > 1 && value[0] == '"' && value[n-1] == '"' {
				value = value[1 : n-1]
			}
			if !yield(line[:end], value) {
				return
			}
		}
	}
}

func readConfig(ctx context.Context, v *env.Volume, name string) (string, error) {
	source, err := v.ReadConfig(ctx, name)
	if strings.Contains(source, "\x00") {
		return "", fmt.Errorf("%s holds a NUL, so it is damaged or is saved as UTF-16", v.URL(name))
	}
	return source, err
}

// readEntries returns the menu, in its order.
func readEntries(ctx context.Context, e env.Env, start env.Start) (entries []*entry, err error) {
	volumes := []*env.Volume{start.Volume}
	if i := slices.IndexFunc(start.Disk.Volumes, func(v *env.Volume) bool { return v.Type == extendedType && v != start.Volume }); i >= 0 {
		extended := start.Disk.Volumes[i]
		if extended.Format != "vfat" {
			return nil, fmt.Errorf("%s, the extended boot partition, is not FAT, so only the firmware knows whether it can be read", extended.Name)
		}
		volumes = append(volumes, extended)
	}
	for _, v := range volumes {
		for _, kind := range []struct {
			folder, suffix string
			read           func(*entry, context.Context, env.Env, string) error
		}{{"/EFI/Linux/", ".efi", (*entry).readImage}, {"/loader/entries/", ".conf", (*entry).readFile}} {
			names, _, err := v.List(ctx, kind.folder)
			if err != nil {
				return nil, err
			}
			if len(names) > env.MaxFiles {
				return nil, fmt.Errorf("%s has more files than the limit of %d", v.URL(kind.folder), env.MaxFiles)
			}
			for _, name := range names {
				found := &entry{volume: v, id: strings.ToLower(name), file: v.URL(kind.folder + name).String()}
				if name[0] == '.' || strings.HasPrefix(name, "auto-") || !strings.HasSuffix(found.id, kind.suffix) {
					continue
				}
				if err := kind.read(found, ctx, e, kind.folder+name); err != nil {
					return nil, err
				}
				if tries := counter.FindStringSubmatch(found.id); tries != nil {
					found.counted, found.spent = true, strings.Trim(tries[1], "0") == ""
				}
				if found.program != "" {
					entries = append(entries, found)
				}
			}
		}
	}
	if len(entries) == 0 {
		return nil, errors.New("systemd-boot has no entry for Linux")
	}
	return entries, sortEntries(entries)
}

// readFile reads an entry of type 1. One that is not for the menu gets no program.
func (en *entry) readFile(ctx context.Context, e env.Env, name string) error {
	source, err := readConfig(ctx, en.volume, name)
	if err != nil {
		return err
	}
	if en.parse(source, env.EFIArch(e.Node.Arch)); en.program == "" {
		return nil
	}
	info, err := en.volume.Stat(ctx, en.program)
	switch {
	case err != nil:
		return err
	case en.beyond == "uki" || en.beyond == "uki-url":
		return fmt.Errorf("%s has the line %s, which only some releases of systemd-boot know", en.file, en.beyond)
	case info == nil:
		e.Log.Warnf("%s is not in the menu, since %s is missing", en.file, en.volume.URL(en.program))
		en.program = ""
	}
	return nil
}

func (en *entry) parse(source, arch string) {
	isLinux := false
	fields := map[string]*string{"title": &en.title, "sort-key": &en.sortKey, "machine-id": &en.machineID, "version": &en.version}
	for key, value := range pairs(source, " \t") {
		switch key {
		case "linux", "efi":
			en.program, isLinux = slashes.ReplaceAllString(value, "/"), key == "linux"
		case "initrd":
			en.initrds = append(en.initrds, slashes.ReplaceAllString(value, "/"))
		case "options":
			en.options = append(en.options, value)
		case "architecture":
			if !strings.EqualFold(value, arch) {
				en.program = ""
				return
			}
		case "uki", "uki-url":
			en.program, en.beyond = "/", key
			return
		case "devicetree", "profile", "extra":
			en.beyond = key
		default:
			if field := fields[key]; field != nil {
				*field = value
			}
		}
	}
	if !isLinux {
		en.initrds = nil
	}
	en.setTitle(en.title)
}

// readImage reads an entry of type 2, from the image's copy of os-release.
func (en *entry) readImage(ctx context.Context, _ env.Env, name string) error {
	return en.volume.Use(ctx, name, func(image *io.SectionReader) error {
		release := map[string]string{}
		for key, value := range pairs(sniff.SectionText(image, ".osrel"), "=") {
			release[key] = strings.Trim(value, "'")
		}
		en.sortKey = cmp.Or(release["IMAGE_ID"], release["ID"])
		en.version = cmp.Or(release["IMAGE_VERSION"], release["VERSION"], release["VERSION_ID"], release["BUILD_ID"])
		if title := cmp.Or(release["PRETTY_NAME"], release["IMAGE_ID"], release["NAME"], release["ID"]); title != "" {
			en.program = name
			en.setTitle(title)
		}
		return nil
	})
}

// setTitle adds the version, since a system's entries all have one title.
func (en *entry) setTitle(title string) {
	if en.title = cmp.Or(title, en.id); !strings.Contains(en.title, en.version) {
		en.title += " (" + en.version + ")"
	}
}
