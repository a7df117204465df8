package script

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/grub"
	"github.com/ibboot/ibboot/internal/script/pxelinux"
)

// This file follows shim and GRUB to their config. grub_search.go says where
// that may be.

var errNoGRUBConfig = report.NewFault(report.NotAKernel, "no GRUB config", fetch.NotFoundAdvice, "or set ibboot.url to the config")

// runConfig runs a config that is named directly, which is GRUB's or pxelinux's.
func runConfig(ctx context.Context, e env.Env, entry payload.Entry) error {
	if source, err := env.ReadConfig(fetch.Redact(entry.Kernel.URL), entry.Kernel); err != nil {
		return err
	} else if grub.IsConfig(source) {
		return grub.RunConfig(ctx, e, entry)
	}
	return pxelinux.RunConfig(ctx, e, entry)
}

// runShim starts shim's second stage, which is usually GRUB. Without one, the
// config may still lie where GRUB's usually does.
func (h *host) runShim(ctx context.Context, e env.Env, entry payload.Entry) error {
	shim := entry.Kernel
	if shim.URL == nil {
		return unsupportedLoader(shim)
	}
	for _, u := range secondStages(shim.URL, e.Node.Arch) {
		file, err := h.GetLoader(ctx, u)
		if err = h.abortIfUntrusted(err); e.Absent(err) {
			continue
		} else if err != nil {
			return env.SearchError("shim's second stage", err)
		}
		defer h.close(file)
		return h.start(ctx, payload.Entry{Kernel: file}, e.Node, false)
	}
	e.Logf("warning: there is no GRUB beside %s; looking for its config all the same", fetch.Redact(shim.URL))
	return h.runGRUB(ctx, e, entry)
}

// runGRUB finds the config that a GRUB binary would, and runs it.
func (h *host) runGRUB(ctx context.Context, e env.Env, entry payload.Entry) error {
	binary := entry.Kernel
	if binary.URL == nil {
		return unsupportedLoader(binary)
	}
	e.Node = h.forLoader(e.Node, binary)
	loader := grubLoader{url: binary.URL}
	loader.GRUBBuild, loader.known = sniff.ReadGRUB(binary, binary.Size())
	if loader.ownConfig() != "" {
		return h.runOwnConfig(ctx, e, loader, binary)
	}

	var tried []string
	for _, c := range loader.configs(e.Node) {
		file, err := h.Fetch(ctx, env.Request{URL: c.url, Request: fetch.Request{Config: true}})
		if e.Absent(err) {
			tried = append(tried, fetch.Redact(c.url))
			continue
		} else if err != nil {
			// A server that is failing must not send the node on to the config for
			// all nodes, which may well install it afresh.
			return env.SearchError("a GRUB config", err)
		}
		defer h.close(file)
		if !c.perNode {
			// Cobbler files an InfiniBand node under a name that GRUB never asks for.
			if err := runPXELINUXInstead(ctx, e, binary.URL, pxelinux.RunByGUID); !pxelinux.FoundNone(err) {
				return err
			}
		}
		e.Logf("GRUB config %s", fetch.Redact(c.url))
		return grub.Run(ctx, e, grub.Start{Config: file, Prefix: c.prefix, LoaderDir: env.FolderOf(binary.URL)})
	}
	// Cobbler, Foreman and Ironic write a pxelinux config too.
	if err := runPXELINUXInstead(ctx, e, binary.URL, pxelinux.RunIn); !pxelinux.FoundNone(err) {
		return err
	}
	return deadEnd{withURL(binary, fmt.Errorf("the file is %v, and there is %w: tried %s",
		sniff.Identify(binary, binary.Size()), errNoGRUBConfig, listURLs(tried)))}
}

// runPXELINUXInstead searches the root of a loader's server. Only TFTP is
// searched, since an HTTP server may enrol whatever identity it is sent.
func runPXELINUXInstead(ctx context.Context, e env.Env, loader *url.URL, search func(context.Context, env.Env, *url.URL) error) error {
	if loader.Scheme != "tftp" {
		return pxelinux.ErrNoConfig
	}
	return search(ctx, e, &url.URL{Scheme: "tftp", Host: loader.Host, Path: "/"})
}

// runOwnConfig runs the config that is built into a GRUB binary.
func (h *host) runOwnConfig(ctx context.Context, e env.Env, loader grubLoader, binary *payload.File) error {
	if binary.ScriptOnly { // it came without a signature
		return unsignedScript(binary)
	}
	file, err := payload.FromBytes("GRUB's own config", []byte(loader.ownConfig()))
	if err != nil {
		return err
	}
	defer h.close(file)
	file.URL = binary.URL
	e.Logf("%s is %v; running the config that is built into it", fetch.Redact(binary.URL), sniff.GRUB)
	return grub.Run(ctx, e, grub.Start{Config: file, Prefix: prefixOf(loader.prefixFolder()), LoaderDir: env.FolderOf(binary.URL)})
}

// listURLs leaves out each folder that is the same as the one before.
func listURLs(urls []string) string {
	var names []string
	for i, u := range urls {
		if cut := strings.LastIndexByte(u, '/') + 1; i > 0 && strings.HasPrefix(urls[i-1], u[:cut]+configName) {
			u = u[cut:]
		}
		names = append(names, u)
	}
	return strings.Join(names, ", ")
}
