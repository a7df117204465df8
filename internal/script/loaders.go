package script

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/cmdline"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/pxelinux"
)

// This file stands in for the boot loaders that have no format of their own.

var errUnsupportedLoader = report.NewFault(report.NotAKernel, "which only firmware can start",
	"have the server give a script to clients of user class iPXE, or set ibboot.user-class to the class that it tests",
	"or set ibboot.url to the script or kernel")

func unsupportedLoader(file *payload.File) error {
	return withURL(file, fmt.Errorf("the file is %v, %w", sniff.Identify(file, file.Size()), errUnsupportedLoader))
}

// otherClasses are the user classes that xCAT, Grendel, Tinkerbell and Pixiecore
// give their scripts to.
var otherClasses = []string{"xNBA", "grendel", "Tinkerbell", "pixiecore"}

// runIPXEBinary does what an iPXE binary would. It runs a script that it is given
// as its initrd or its arguments, which is how Foreman reaches iPXE from
// pxelinux. Otherwise it asks DHCP again, under the user class of its build.
func (h *host) runIPXEBinary(ctx context.Context, e env.Env, entry payload.Entry) error {
	var commands []string
	for _, arg := range cmdline.Split(entry.Cmdline) {
		if name, _ := arg.Cut(); !slices.Contains([]string{"initrd", "BOOT_IMAGE", "BOOTIF"}, name) {
			commands = append(commands, entry.Cmdline[arg.Start:arg.End])
		}
	}
	if len(commands) == 0 && len(entry.Initrds) == 0 {
		return h.askAsOtherClasses(ctx, entry.Kernel)
	}
	if h.inGivenScript { // a script that leads back here would never end
		return unsupportedLoader(entry.Kernel)
	}
	h.inGivenScript = true
	defer func() { h.inGivenScript = false }()
	e.Logf("the kernel is %v; running the script that it is given", sniff.IPXE)
	if len(entry.Initrds) > 0 {
		return h.Boot(ctx, payload.Entry{Kernel: entry.Initrds[0].File}, e.Node)
	}
	script, err := payload.FromBytes("iPXE's arguments", []byte("#!ipxe\n"+strings.Join(commands, " ")))
	if err != nil {
		return err
	}
	defer h.close(script)
	return h.Boot(ctx, payload.Entry{Kernel: script}, e.Node)
}

func (h *host) askAsOtherClasses(ctx context.Context, binary *payload.File) error {
	first, err := h.Network.BootFile()
	if err != nil || !h.AskAgain {
		return errors.Join(unsupportedLoader(binary), err)
	}
	h.AskAgain = false // the next file may be an iPXE binary too
	err = unsupportedLoader(binary)
	for _, class := range otherClasses {
		h.Pacing.Logf("the boot file is %v; asking again as %s", sniff.IPXE, class)
		if askErr := h.Network.DHCP(ctx, env.DHCPRequest{UserClass: class}); askErr != nil {
			h.Pacing.Logf("warning: %v", askErr)
		} else if name, nameErr := h.Network.BootFile(); nameErr == nil && name != first {
			err = h.runBootFile(ctx)
		}
		if !errors.Is(err, errUnsupportedLoader) {
			break
		}
	}
	return err
}

// runBesideGRUB looks for the pxelinux config that Cobbler, Foreman and Ironic
// write beside GRUB's. Only TFTP is searched, since an HTTP server may enrol
// whatever identity it is sent.
func runBesideGRUB(ctx context.Context, e env.Env, entry payload.Entry) error {
	grub := entry.Kernel
	if grub.URL == nil || grub.URL.Scheme != "tftp" {
		return unsupportedLoader(grub)
	}
	e.Logf("the boot file is %v; looking for a pxelinux config instead", sniff.Identify(grub, grub.Size()))
	err := pxelinux.RunIn(ctx, e, &url.URL{Scheme: "tftp", Host: grub.URL.Host, Path: "/"})
	if errors.Is(err, pxelinux.ErrNoConfig) {
		return unsupportedLoader(grub)
	}
	return err
}
