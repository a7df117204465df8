// Package unified opens a unified kernel image: a UEFI program that holds a
// kernel, its initrd and its command line as sections. kexec cannot start such a
// program, so this package does the work of its stub, by systemd-stub's rules.
package unified

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/cmdline"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/text"
)

// An Image is an opened unified kernel image.
type Image struct {
	// Entry has the inner parts. Its new files are slices of the image.
	Entry payload.Entry
	// Profile counts from zero.
	Profile int
	// BothCmdlines means that the image has a command line and was given another.
	// Secure Boot decides between the two.
	BothCmdlines bool
	// PCRPolicy and DeviceTree report sections that only the stub can act on.
	PCRPolicy, DeviceTree bool
}

func damaged(why string) error {
	return report.NewFault(report.NotAKernel, "the unified kernel image is damaged: "+why, "copy the image to the server again, or build it anew")
}

// extras are the sections that the stub passes on as files in /.extra.
var extras = []struct{ section, file string }{
	{".pcrsig", "tpm2-pcr-signature.json"}, {".pcrpkey", "tpm2-pcr-public-key.pem"}, {".osrel", "os-release"}, {".profile", "profile"},
}

// Open opens the image in given.Kernel, with the arguments and initrds that a
// config gave it. The image stays whole, and may be opened again.
func Open(given payload.Entry, secureBoot bool) (*Image, error) {
	r, args, err := newReader(given)
	if err != nil {
		return nil, err
	}
	image := &Image{
		Profile: args.profile, BothCmdlines: args.chosen && r.has(".cmdline"),
		PCRPolicy: r.has(".pcrsig"), DeviceTree: r.has(".dtb") || r.has(".dtbauto"),
	}
	if image.Entry.Kernel, err = r.kernel(); err != nil {
		return nil, err
	}
	if image.Entry.Initrds, err = r.initrds(given.Initrds); err != nil {
		return nil, err
	}
	if image.Entry.Cmdline, err = r.settleCmdline(args, secureBoot); err != nil {
		return nil, err
	}
	return image, nil
}

// Cmdline returns the command line that Open would give without Secure Boot. It takes
// no part out of the image.
func Cmdline(given payload.Entry) (string, error) {
	r, args, err := newReader(given)
	if err != nil {
		return "", err
	}
	return r.settleCmdline(args, false)
}

// arguments are what a config gave to an image.
type arguments struct {
	profile int
	line    string // without the profile
	// chosen means that someone wrote a command line. The words that a boot loader
	// adds by itself must not cost the image its own.
	chosen bool
}

// byLoader matches the words that boot loaders add. All but the first two are from
// pxelinux's SYSAPPEND, whose ip= has four addresses and nothing else.
var byLoader = regexp.MustCompile(`^((BOOT_IMAGE|initrd|BOOTIF|(SYS|MB|BIOS)(UUID|VENDOR|PRODUCT|VERSION|SERIAL|SKU|FAMILY|ASSET|FF))=|` +
	`ip=[\d.]+(:[\d.]+){3}$)`)

func parseArgs(line string) arguments {
	a := arguments{line: strings.TrimSpace(line)}
	words := slices.DeleteFunc(cmdline.Split(line), func(arg cmdline.Arg) bool { return byLoader.MatchString(arg.Text) })
	if len(words) > 0 && strings.HasPrefix(words[0].Text, "@") {
		if n, err := strconv.ParseUint(words[0].Text[1:], 10, 31); err == nil {
			a.profile, a.line = int(n), strings.TrimSpace(line[:words[0].Start]+strings.TrimSpace(line[words[0].End:]))
			words = words[1:]
		}
	}
	a.chosen = len(words) > 0
	return a
}

// A reader takes one profile's parts from an image.
type reader struct {
	file     *payload.File
	sections map[string]section
}

// newReader returns a reader of the profile that the given arguments choose.
func newReader(given payload.Entry) (reader, arguments, error) {
	args := parseArgs(given.Cmdline)
	table, err := sectionTable(given.Kernel.Reader())
	if err != nil {
		return reader{}, args, err
	}
	sections, profiles := sectionsOf(table, args.profile)
	if args.profile >= profiles {
		err = report.NewFault(report.NotAKernel, fmt.Sprintf("the unified kernel image has no profile @%d; its last is @%d", args.profile, profiles-1),
			"name one of its profiles in the first argument, or none")
	}
	return reader{given.Kernel, sections}, args, err
}

// has is false for an empty section too, with which a profile drops the base's.
func (r reader) has(name string) bool { return r.sections[name].size > 0 }

func (r reader) content(name string) *io.SectionReader {
	return io.NewSectionReader(r.file, r.sections[name].offset, r.sections[name].size)
}

func (r reader) slice(name string, size int64) (*payload.File, error) {
	slice, err := r.file.Slice(name, r.sections[name].offset, size)
	if err != nil {
		return nil, damaged(err.Error())
	}
	return slice, nil
}

func (r reader) kernel() (*payload.File, error) {
	s := r.sections[".linux"]
	info := sniff.Inspect(r.content(".linux"), s.size)
	if info.Kind != sniff.Kernel {
		return nil, report.NewFault(report.NotAKernel, fmt.Sprintf("the unified kernel image's .linux section is %v", info),
			"build the image around a Linux kernel for this machine's architecture")
	}
	// Linux would hash the padding too, and reject the signature.
	if s.padded && info.Signed && info.Packing.Method == "" {
		s.size = info.FullSize
	}
	return r.slice(".linux", s.size)
}

// initrds returns the microcode, since the kernel looks for that at the start,
// then the given initrds, and then the image's own.
func (r reader) initrds(given []payload.Initrd) (parts []payload.Initrd, err error) {
	add := func(name string, part payload.Initrd) {
		if err == nil && r.has(name) {
			part.File, err = r.slice(name, r.sections[name].size)
			parts = append(parts, part)
		}
	}
	add(".ucode", payload.Initrd{})
	parts = append(parts, given...)
	add(".initrd", payload.Initrd{})
	if len(parts) > 0 { // a kernel that boots without an initrd is given none
		for _, extra := range extras {
			add(extra.section, payload.Initrd{Path: "/.extra/" + extra.file, Mode: 0o444, Mkdir: -1})
		}
	}
	return parts, err
}

// settleCmdline chooses between the image's own command line and the given one.
func (r reader) settleCmdline(args arguments, secureBoot bool) (string, error) {
	switch builtIn, err := r.cmdline(); {
	case err != nil, secureBoot && r.has(".cmdline"):
		return builtIn, err
	case args.chosen:
		return args.line, nil
	default:
		return cmdline.Append(builtIn, args.line), nil
	}
}

func (r reader) cmdline() (string, error) {
	const limit = 64 << 10 // far more than any kernel takes
	content := r.content(".cmdline")
	if content.Size() > limit {
		return "", &payload.TooLargeError{What: "the image's .cmdline section", Size: content.Size(), Limit: limit, Reason: "a command line may have"}
	}
	data, err := io.ReadAll(content)
	line, _, _ := strings.Cut(text.Clean(data), "\x00")
	return cmdline.Normalize(line), err
}
