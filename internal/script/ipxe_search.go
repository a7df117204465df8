package script

import (
	"context"
	"fmt"
	"net/url"
	"regexp"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
)

// This file follows iPXE's standard layout: NAME-shim.efi, NAME.efi and
// autoexec.ipxe.

var errNoIPXE = report.NewFault(report.NotAKernel, "the iPXE binary that it starts is missing",
	"put that file beside the shim, or set ibboot.url to the script")

// shimSuffix is what iPXE's shim takes off its own name: "-shim" and up to four
// letters for the architecture.
var shimSuffix = regexp.MustCompile(`(?i)-shim[^-/]{0,4}(\.efi)$`)

// runIPXEShim starts the iPXE binary that iPXE's shim would.
func (h *host) runIPXEShim(ctx context.Context, e env.Env, entry payload.Entry) error {
	shim := entry.Kernel
	if shim.URL == nil {
		return unsupportedLoader(shim)
	}
	u := env.FolderOf(shim.URL)
	if u.Path += "ipxe.efi"; shimSuffix.MatchString(shim.URL.Path) {
		u.Path = shimSuffix.ReplaceAllString(shim.URL.Path, "$1")
	}
	file, err := h.GetLoader(ctx, u)
	if err = h.abortIfUnsafe(err); e.Absent(err) {
		return deadEnd{withURL(shim, fmt.Errorf("the file is %v, and %w: tried %s", sniff.IPXEShim, errNoIPXE, fetch.Redact(u)))}
	} else if err != nil {
		return env.SearchError("shim's second stage", err)
	}
	defer h.close(file)
	return h.start(ctx, payload.Entry{Kernel: file}, e.Node, false)
}

// autoexecURLs returns where an iPXE binary looks for autoexec.ipxe, in order.
func autoexecURLs(binary *payload.File) []*url.URL {
	if binary.URL == nil {
		return nil
	}
	const name = "autoexec.ipxe"
	beside, root := env.FolderOf(binary.URL), env.FolderOf(binary.URL)
	beside.Path, root.Path = beside.Path+name, "/"+name
	switch where, byTFTP := sniff.ReadAutoexec(binary, binary.Size()), binary.URL.Scheme == "tftp"; {
	case where == sniff.AutoexecNone, where == sniff.AutoexecBeside && !byTFTP:
		return nil
	case where == sniff.AutoexecRoot && byTFTP:
		return []*url.URL{root}
	case where == sniff.AutoexecBoth && beside.Path != root.Path && binary.URL.Scheme != "file":
		return []*url.URL{beside, root}
	}
	return []*url.URL{beside}
}

// ownScript returns the script that an iPXE binary starts with, or nil if there is
// none. One that is built in comes before autoexec.ipxe.
func (h *host) ownScript(ctx context.Context, e env.Env, binary *payload.File, builtIn string) (*payload.File, error) {
	if builtIn == "" {
		return h.findAutoexec(ctx, e, binary)
	}
	e.Log.Printf("%s is %v; running the script that is built into it", fetch.Redact(binary.URL), sniff.IPXE)
	script, err := payload.FromBytes("iPXE's script", []byte(builtIn))
	if err == nil && sniff.ReadAutoexec(binary, binary.Size()) == sniff.AutoexecBoth {
		script.URL = binary.URL // from 2.0 on, relative names start in the binary's folder
	}
	return script, err
}

// findAutoexec returns an iPXE binary's autoexec.ipxe, or nil if it has none.
func (h *host) findAutoexec(ctx context.Context, e env.Env, binary *payload.File) (*payload.File, error) {
	for _, u := range autoexecURLs(binary) {
		file, err := h.Fetch(ctx, env.Request{URL: u, Request: fetch.Request{Config: true}})
		switch {
		case e.Absent(err):
			continue
		case err != nil:
			// iPXE would go on, but the next script may be meant for other nodes.
			return nil, env.SearchError("autoexec.ipxe", err)
		case file.Size() == 0: // iPXE drops it, and looks no further
			return nil, file.Close()
		}
		e.Log.Printf("%s is %v; running %s", fetch.Redact(binary.URL), sniff.IPXE, fetch.Redact(u))
		return file, nil
	}
	return nil, nil
}
