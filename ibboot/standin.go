package ibboot

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/diag"
	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/ipxe"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/pxelinux"
	"github.com/ibboot/ibboot/internal/sniff"
)

// largestLoader is as much of a boot loader as it takes to recognise it.
const largestLoader = fetch.MaxConfig

// An otherLoader is a boot loader whose config ibboot cannot read. Its server
// may have a script for another user class.
type otherLoader struct {
	url  *url.URL
	kind sniff.Kind
}

func (e *otherLoader) Error() string { return e.Unwrap().Error() }

func (e *otherLoader) Unwrap() error {
	return diag.Loader(located(e.url, fmt.Errorf("the file is %v, which only firmware can start", e.kind)).Error())
}

// standIn does what the boot loader in file would have done. Name and prefix are
// DHCP options 209 and 210.
func (s *session) standIn(ctx context.Context, file *payload.File, name, prefix string) error {
	kind := sniff.Identify(file, file.Size())
	if kind != sniff.PXELINUX {
		return &otherLoader{file.URL, kind}
	}
	s.log.printf("the boot file is %v; reading its config", kind)
	return s.runPxelinux(ctx, pxelinux.Start{URL: file.URL, Name: name, Prefix: prefix})
}

// runPxelinuxConfig boots a config that is itself the boot file.
func (s *session) runPxelinuxConfig(ctx context.Context, file *payload.File) error {
	prefix := s.script.Node.Links[0].DHCP.Options[210]
	return s.runPxelinux(ctx, pxelinux.Start{URL: file.URL, Prefix: string(prefix), File: file})
}

func (s *session) runPxelinux(ctx context.Context, start pxelinux.Start) (err error) {
	chosen, err := pxelinux.Resolve(ctx, pxelinux.Config{Node: pxelinuxNode(s.script), Fetch: s.downloads.getConfig, Logf: s.log.printf}, start)
	if err != nil {
		return err
	}
	entry := payload.Entry{Cmdline: chosen.Cmdline}
	if entry.Kernel, err = s.downloads.get(ctx, chosen.Kernel, fetch.Request{}, 0); err != nil {
		return err
	}
	defer func() { s.log.warn(errors.Join(entry.Kernel.Close(), closeAll(entry.Initrds))) }()
	for _, u := range chosen.Initrds {
		file, err := s.downloads.get(ctx, u, fetch.Request{}, 0)
		if err != nil {
			return err
		}
		entry.Initrds = append(entry.Initrds, payload.Initrd{File: file})
	}
	if sniff.Identify(entry.Kernel, entry.Kernel.Size()) == sniff.IPXE {
		return s.runGivenScript(ctx, entry)
	}
	return s.load(ctx, entry)
}

// runGivenScript stands in for ipxe.lkrn, which takes a script as its initrd or
// commands as its arguments. Foreman reaches iPXE from pxelinux that way.
func (s *session) runGivenScript(ctx context.Context, entry payload.Entry) error {
	commands := slices.DeleteFunc(strings.Fields(entry.Cmdline), func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return name == "initrd" || name == "BOOT_IMAGE" || name == "BOOTIF"
	})
	// A script that leads back here would never end.
	if s.inGivenScript || len(commands) == 0 && len(entry.Initrds) == 0 {
		return &otherLoader{entry.Kernel.URL, sniff.IPXE}
	}
	s.inGivenScript = true
	defer func() { s.inGivenScript = false }()
	s.log.printf("the kernel is %v; running the script that it is given", sniff.IPXE)
	if len(entry.Initrds) > 0 {
		return ipxe.Run(ctx, s.withHooks(), ipxe.Start{File: entry.Initrds[0].File})
	}
	script, err := payload.FromBytes("iPXE's arguments", []byte("#!ipxe\n"+strings.Join(commands, " ")))
	if err != nil {
		return err
	}
	defer func() { s.log.warn(script.Close()) }()
	return ipxe.Run(ctx, s.withHooks(), ipxe.Start{File: script})
}

func closeAll(parts []payload.Initrd) (err error) {
	for _, part := range parts {
		err = errors.Join(err, part.File.Close())
	}
	return err
}

// pxelinuxNode describes the node that a script would see.
func pxelinuxNode(script ipxe.Config) pxelinux.Node {
	link := script.Node.Links[0]
	node := pxelinux.Node{
		MAC: link.MAC, GUID: link.GUID, Address: link.Address.Prefix, Gateway: link.Address.Gateway,
		Server: link.DHCP.NextServer, Sys: script.Node.Sys,
	}
	if link.Proxy.BootFile != "" {
		node.Server = link.Proxy.NextServer
	}
	if node.Sys != nil {
		node.UUID = machineUUID()
	}
	if uuid, ok := setting(script.Set, "uuid"); ok {
		node.UUID = parseUUID(uuid)
	}
	if ip, ok := setting(script.Set, "ip"); ok {
		if addr, err := netip.ParseAddr(ip); err == nil {
			node.Address = netip.PrefixFrom(addr, addr.BitLen())
		}
	}
	return node
}
