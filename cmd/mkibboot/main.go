// Mkibboot builds the image that a node starts ibboot from: an initramfs, one
// UEFI executable, or a bootable ISO.
package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/ibboot/ibboot/cmd/internal/iso"
	"github.com/ibboot/ibboot/cmd/internal/options"
	"github.com/ibboot/ibboot/cmd/internal/uki"
	"github.com/ibboot/ibboot/initramfs"
	"github.com/ibboot/ibboot/internal/text"
	"github.com/ibboot/ibboot/internal/version"
)

func main() {
	os.Exit(run(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (status int) {
	ctx, stopSignals := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	var results, remarks string
	switch job, err := parseFlags(args); {
	case errors.Is(err, flag.ErrHelp):
		results = usage()
	case len(args) == 0:
		remarks, status = usage(), 2
	case err != nil:
		remarks, status = remark("%v (see mkibboot -help)", err), 2
	case job.version:
		results = "mkibboot " + version.String() + "\n"
	default:
		if results, remarks, err = job.build(ctx); err != nil {
			remarks, status = remark("%v", err), 1
		}
	}
	stopSignals() // nothing is left to clean up, and printing may block
	_, remarksErr := io.WriteString(stderr, remarks)
	if _, err := io.WriteString(stdout, results); err != nil || remarksErr != nil {
		return max(status, 1)
	}
	return status
}

func remark(format string, args ...any) string {
	return "mkibboot: " + text.OneLine(fmt.Errorf(format, args...)) + "\n"
}

// build writes the output file, and returns a report and any warnings.
func (j *job) build(ctx context.Context) (report, warnings string, err error) {
	target, err := resolveOutput(j.output)
	if err != nil {
		return "", "", err
	}
	var contents summary
	image, err := interruptible(ctx, func() ([]byte, error) {
		if j.signed == "" {
			return j.assemble(ctx, &contents)
		}
		image, err := os.ReadFile(j.signed)
		contents.add("uki", len(image), j.signed)
		return image, err
	})
	if err == nil && j.format == "iso" {
		image, err = j.wrap(ctx, image)
	}
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return "", "", err
	}
	if err := replace(ctx, target, image); err != nil {
		return "", "", fmt.Errorf("writing %s: %w", j.output, err)
	}
	for _, warning := range contents.Warnings {
		warnings += remark("warning: %s", warning)
	}
	return contents.describe(j, len(image)), warnings, nil
}

// interruptible abandons work when ctx ends, since a read from a pipe or a
// terminal takes no context. The work must write no file.
func interruptible(ctx context.Context, work func() ([]byte, error)) ([]byte, error) {
	var result []byte
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// assemble returns the initramfs, or a UEFI executable that holds it.
func (j *job) assemble(ctx context.Context, contents *summary) ([]byte, error) {
	if err := j.locateParts(); err != nil {
		return nil, err
	}
	var initrd bytes.Buffer
	report, err := initramfs.Build(ctx, &initrd, j.spec)
	if err != nil {
		return nil, err
	}
	contents.Report = *report
	if j.format == "initramfs" {
		return initrd.Bytes(), nil
	}

	if err := j.locateBootParts(report); err != nil {
		return nil, err
	}
	image := uki.Image{
		Initrd: initrd.Bytes(), Arch: report.Arch, Release: report.Release, Cmdline: j.kernelArgs(report.Arch),
		OSRelease: fmt.Sprintf("ID=ibboot\nPRETTY_NAME=\"ibboot %[1]s\"\nVERSION_ID=%[1]s\n", version.Release),
	}
	if image.Kernel, err = readKernel(j.kernel, report.Release); err != nil {
		return nil, err
	}
	if image.Stub, err = os.ReadFile(j.stub); err != nil {
		return nil, err
	}
	contents.add("kernel", len(image.Kernel), j.kernel)
	contents.add("stub", len(image.Stub), j.stub)
	contents.cmdline = image.Cmdline
	executable, err := uki.Build(image)
	if err != nil {
		return nil, fmt.Errorf("joining %s and %s: %w", j.stub, j.kernel, err)
	}
	return executable, nil
}

// defaultCmdline names the screen and both of the ports that BMCs use for
// serial-over-LAN. The kernel writes only to the first serial port, and ibboot
// to both. On arm64 the firmware tells the kernel where its console is.
var defaultCmdline = map[string]string{"amd64": "console=tty0 console=ttyS0,115200 console=ttyS1,115200"}

// rebootOnPanic leaves time to read the panic. The kernel's default is to hang.
const rebootOnPanic = "panic=10"

// kernelArgs returns the command line of a UEFI executable.
func (j *job) kernelArgs(arch string) string {
	args := j.cmdline
	if !j.given["cmdline"] {
		args = defaultCmdline[arch]
	}
	if slices.ContainsFunc(options.SplitKernelArgs(args), func(arg string) bool { return strings.HasPrefix(arg, "panic=") }) {
		return args
	}
	return strings.TrimSpace(rebootOnPanic + " " + args)
}

func (j *job) wrap(ctx context.Context, executable []byte) ([]byte, error) {
	arch, err := uki.Arch(executable)
	if err != nil {
		return nil, fmt.Errorf("%s is %w", j.signed, err)
	}
	return iso.Build(ctx, executable, arch)
}
