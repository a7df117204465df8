package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/ibboot/ibboot/cmd/internal/options"
	"github.com/ibboot/ibboot/initramfs"
	"github.com/ibboot/ibboot/internal/linux/kmod"
)

// job is one run of mkibboot.
type job struct {
	spec                          initramfs.Spec
	defaults                      options.Options // spec.Defaults, as a node will read them
	output, format                string
	kernel, stub, cmdline, signed string
	swarm                         bool
	shell, list, version          bool
	given                         map[string]bool // flags on the command line
}

func (j *job) flags() *flag.FlagSet {
	each := func(list *[]string) func(string) error {
		return func(value string) error { *list = append(*list, value); return nil }
	}
	split := func(list *[]string) func(string) error {
		return func(value string) error {
			items := strings.FieldsFunc(value, func(r rune) bool { return r == ',' || unicode.IsSpace(r) && !strings.Contains(value, "/") })
			if len(items) == 0 {
				return errors.New("the list is empty")
			}
			*list = append(*list, items...)
			return nil
		}
	}
	f := flag.NewFlagSet("mkibboot", flag.ContinueOnError)
	f.SetOutput(io.Discard)
	f.StringVar(&j.output, "o", "", "write the image to `FILE`")
	f.StringVar(&j.format, "format", "", "`initramfs|uki|iso` (default: uki for a FILE.efi, iso for a FILE.iso)")
	f.StringVar(&j.spec.Compression, "compress", "zstd", "`zstd|xz|gzip`; xz is the smallest")
	f.StringVar(&j.spec.Modules, "modules", "", "the kernel's lib/modules/RELEASE, `DIR` (default: the one beside ibboot, or this machine's)")
	f.StringVar(&j.spec.Root, "root", "", "take the kernel, modules, firmware and module options from the node image in `DIR`")
	f.StringVar(&j.spec.Release, "release", "", "with -root, the kernel's `RELEASE`, where the node image has several")
	f.StringVar(&j.spec.Firmware, "firmware", "", "take firmware from `DIR` (default: the modules' lib/firmware, or /lib/firmware)")
	f.Func("drivers", "a `LIST` of mlx5, mlx4, mthca, qib, hfi1, rxe and disk, or none (default: all that the kernel has)", split(&j.spec.Drivers))
	f.Func("add-module", "a `LIST` of other modules, by name or as .ko files, to load at boot", split(&j.spec.AddModules))
	f.BoolVar(&j.shell, "shell", true, "include the rescue shell; never with -key")
	f.BoolVar(&j.swarm, "swarm", false, "include ibboot-swarm, for the option swarm; -set swarm=HOST does so too")
	f.StringVar(&j.spec.Program, "ibboot", "", "the ibboot program, `FILE` (default: the one beside mkibboot)")
	f.Func("set", "build in an option's default, `NAME=VALUE`, or a module's parameter, MODULE.NAME=VALUE; may be repeated", j.addDefault)
	f.Func("ca", "trust the certificates in `FILE` for HTTPS and imgverify; may be repeated", each(&j.spec.CA))
	f.Func("key", "boot only files signed by the minisign public key in `FILE`; may be repeated", each(&j.spec.Keys))
	f.BoolVar(&j.spec.HTTPSScripts, "https-scripts", false, "with -key and -ca, accept unsigned scripts that come by HTTPS")
	f.Func("file", "add a file or folder, `SOURCE[:PATH]`; may be repeated", j.addFile)
	f.StringVar(&j.kernel, "kernel", "", "uki, iso: the kernel, `FILE` (default: the one that goes with the modules)")
	f.StringVar(&j.stub, "stub", "", "uki, iso: systemd's EFI stub, `FILE` (default: this machine's)")
	f.StringVar(&j.cmdline, "cmdline", "", "uki, iso: the kernel's `ARGUMENTS`, after "+rebootOnPanic+" unless they set panic (default on amd64: "+defaultCmdline["amd64"]+")")
	f.StringVar(&j.signed, "uki", "", "iso: wrap this finished, perhaps signed, UEFI executable, `FILE`")
	f.BoolVar(&j.list, "list", false, "report every file in the image")
	f.BoolVar(&j.version, "version", false, "print the version")
	return f
}

func usage() string {
	var help strings.Builder
	help.WriteString(`Usage: mkibboot [options] -o FILE

Builds the image that a node starts ibboot from, and reports what it holds.

  mkibboot -o ibboot.img                    an initramfs
  mkibboot -set pkey=0x8010 -o ibboot.efi   one UEFI executable, with the kernel
  mkibboot -drivers mlx5 -o ibboot.iso      the same for USB or virtual media
  mkibboot -root ./rocky9 -o ibboot.efi     from a node image's kernel and drivers

Options:
`)
	f := new(job).flags()
	f.SetOutput(&help)
	f.PrintDefaults()
	return help.String()
}

func (j *job) addDefault(option string) error {
	// People copy options from a kernel's command line, prefix and all.
	if unprefixed := options.FromKernelArgs([]string{option}); unprefixed != nil {
		option = unprefixed[0]
	}
	if kmod.IsParameter(option) {
		j.spec.ModuleParameters = append(j.spec.ModuleParameters, option)
		_, err := kmod.ParseParameter(option)
		return err
	}
	name, value, _ := strings.Cut(option, "=")
	j.spec.Defaults = append(j.spec.Defaults, name+"="+value)
	return j.defaults.Set(name, value)
}

func (j *job) addFile(value string) error {
	file := initramfs.File{Source: value, Path: value}
	if at := strings.LastIndex(value, ":"); at >= 0 {
		file.Source, file.Path = value[:at], value[at+1:]
	}
	if file.Source == "" || file.Path == "" {
		return errors.New("it is not SOURCE or SOURCE:PATH")
	}
	j.spec.Files = append(j.spec.Files, file)
	return nil
}

func parseFlags(args []string) (*job, error) {
	j := &job{given: map[string]bool{}}
	f := j.flags()
	if err := f.Parse(args); err != nil {
		return nil, cmp.Or(options.UnknownFlag(f, err), err)
	}
	f.Visit(func(set *flag.Flag) { j.given[set.Name] = true })
	switch {
	case f.Arg(0) == "true", f.Arg(0) == "false":
		return nil, fmt.Errorf("join %q to its option with =, as in -shell=false", f.Arg(0))
	case f.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q", f.Arg(0))
	case j.version:
		return j, nil
	}
	if j.format = strings.ToLower(j.format); j.format == "" {
		j.format = formatOf(j.output)
	}
	if len(j.spec.Keys) > 0 && !j.given["shell"] {
		j.shell = false
	}
	return j, j.check()
}

func formatOf(file string) string {
	switch strings.ToLower(filepath.Ext(file)) {
	case ".efi":
		return "uki"
	case ".iso":
		return "iso"
	}
	return "initramfs"
}

// check refuses options that would be ignored or that contradict each other.
func (j *job) check() error {
	switch {
	case j.output == "":
		return errors.New("name the image with -o FILE")
	case !slices.Contains([]string{"initramfs", "uki", "iso"}, j.format):
		return fmt.Errorf("unknown format %q: use initramfs, uki or iso", j.format)
	case j.given["uki"] && (j.format != "iso" || j.signed == ""):
		return errors.New("-uki FILE is only for making an ISO")
	case j.given["root"] && j.spec.Root == "":
		return errors.New("-root needs a directory")
	case j.given["root"] && j.given["modules"]:
		return errors.New("-root and -modules both name the modules; choose among a node image's kernels with -release")
	case j.given["release"] && !j.given["root"]:
		return errors.New("-release chooses among the kernels of the node image that -root names")
	case j.shell && len(j.spec.Keys) > 0:
		return errors.New("an image with -key cannot hold the rescue shell, which could boot anything")
	case !j.shell && j.defaults.OnFail == options.Shell:
		return errors.New("on-fail=shell needs the rescue shell, which this image leaves out")
	case j.given["swarm"] && !j.swarm && j.defaults.Swarm != "":
		return errors.New("-set swarm needs ibboot-swarm, which -swarm=false leaves out")
	case j.spec.HTTPSScripts && (len(j.spec.Keys) == 0 || len(j.spec.CA) == 0):
		return errors.New("-https-scripts needs both -key and -ca")
	case strings.ContainsFunc(j.cmdline, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }):
		return errors.New("-cmdline must be one line of text")
	}
	for _, name := range slices.Sorted(maps.Keys(j.given)) {
		if j.given["uki"] && !slices.Contains([]string{"uki", "o", "format", "list"}, name) {
			return fmt.Errorf("-%s cannot change the finished executable that -uki names", name)
		}
		if j.format == "initramfs" && slices.Contains([]string{"kernel", "stub", "cmdline"}, name) {
			return fmt.Errorf("-%s is only for a UEFI executable or an ISO, such as -o ibboot.efi", name)
		}
	}
	return nil
}
