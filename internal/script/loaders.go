package script

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/cmdline"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/provisioner"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/pxelinux"
)

// This file stands in for the boot loaders that have no format of their own.

var errUnsupportedLoader = report.NewFault(report.NotAKernel, "which only firmware can start",
	"have the server give a script to clients of user class iPXE, or set ibboot.user-class to the class that it tests",
	"or set ibboot.url to the script or kernel; for a build with a script of its own, to what that chains to (docs/provisioners.md)")

func unsupportedLoader(file *payload.File) error {
	return deadEnd{withURL(file, fmt.Errorf("the file is %v, %w", file.Kind(), errUnsupportedLoader))}
}

func runPXELINUX(ctx context.Context, e env.Env, entry payload.Entry) error {
	err := pxelinux.Run(ctx, e, entry)
	if pxelinux.FoundNone(err) {
		return deadEnd{err}
	}
	return err
}

// runIPXEBinary does what an iPXE binary would. It runs a script that it is given
// as its initrd or its arguments, which is how Foreman reaches iPXE from
// pxelinux. Otherwise it runs the script that is built into it, or else its
// autoexec.ipxe, or else asks DHCP again, under the user class of its build.
func (h *host) runIPXEBinary(ctx context.Context, e env.Env, entry payload.Entry) error {
	var commands []string
	for _, arg := range cmdline.Split(entry.Cmdline) {
		// The other loader adds these arguments. A bare "initrd" is iPXE's command.
		word := entry.Cmdline[arg.Start:arg.End]
		if name, _ := arg.Cut(); word == name || !slices.Contains([]string{"initrd", "BOOT_IMAGE", "BOOTIF"}, name) {
			commands = append(commands, word)
		}
	}
	if len(commands) == 0 && len(entry.Initrds) == 0 {
		return h.runBareIPXE(ctx, e, entry.Kernel)
	}
	if h.inGivenScript { // a script that leads back here would never end
		return unsupportedLoader(entry.Kernel)
	}
	h.inGivenScript = true
	defer func() { h.inGivenScript = false }()
	e.Log.Printf("the kernel is %v; running the script that it is given", sniff.IPXE)
	if len(entry.Initrds) > 0 {
		return h.Boot(ctx, payload.Entry{Kernel: entry.Initrds[0].File}, e.Node)
	}
	script, err := payload.FromBytes("iPXE's arguments", []byte("#!ipxe\n"+strings.Join(commands, " ")))
	if err != nil {
		return err
	}
	defer h.close(script)
	script.ScriptOnly = h.Locked // the config that gave them may have had no signature
	return h.Boot(ctx, payload.Entry{Kernel: script}, e.Node)
}

var errUnsignedScript = report.NewFault(report.BadSignature, "the script that is built into it has no signature",
	"sign the binary (docs/security.md), or set ibboot.url to what its script leads to")

func unsignedScript(binary *payload.File) error {
	return withURL(binary, fmt.Errorf("the file is %v, and %w", binary.Kind(), errUnsignedScript))
}

// runBareIPXE stands in for an iPXE binary that is given nothing.
func (h *host) runBareIPXE(ctx context.Context, e env.Env, binary *payload.File) error {
	if h.inOwnScript { // a script that leads back here would never end
		return h.askAsOtherClasses(ctx, binary)
	}
	source := sniff.ReadIPXEScript(binary, binary.Size())
	if source != "" && binary.ScriptOnly { // it came without a signature
		err := h.askAsOtherClasses(ctx, binary)
		if isDeadEnd(err) {
			return unsignedScript(binary)
		}
		return err
	}
	script, err := h.ownScript(ctx, e, binary, source)
	if err != nil {
		return err
	} else if script == nil {
		return h.askAsOtherClasses(ctx, binary)
	}
	defer h.close(script)
	h.inOwnScript = true
	defer func() { h.inOwnScript = false }()
	return h.Boot(ctx, payload.Entry{Kernel: script}, h.forLoader(e.Node, binary))
}

func (h *host) askAsOtherClasses(ctx context.Context, binary *payload.File) error {
	first, err := h.Network.BootFile()
	if err != nil || !h.AskAgain || h.askedAsOthers {
		return deadEnd{errors.Join(unsupportedLoader(binary), err)}
	}
	h.askedAsOthers = true // the next file may be an iPXE binary too
	err = unsupportedLoader(binary)
	for _, class := range provisioner.UserClasses() {
		h.Status.Printf("the boot file is %v; asking again as %s", sniff.IPXE, class)
		if askErr := h.Network.DHCP(ctx, env.DHCPRequest{UserClass: class}); askErr != nil {
			h.Status.Warnf("%v", askErr)
		} else if name, nameErr := h.Network.BootFile(); nameErr == nil && name != first {
			err = h.runBootFile(ctx)
		}
		if !errors.Is(err, errUnsupportedLoader) {
			break
		}
	}
	return err
}
