package script

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/provisioner"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/grub"
	"github.com/ibboot/ibboot/internal/script/pxelinux"
)

// This file follows shim and GRUB to their config. grub_search.go says where else
// that may be.

var errNoGRUBConfig = report.NewFault(report.NotAKernel, "no GRUB config", fetch.NotFoundAdvice, "or set ibboot.url to the config")

// runConfig runs a config that is named directly, which is GRUB's or pxelinux's.
func (h *host) runConfig(ctx context.Context, e env.Env, entry payload.Entry) error {
	if source, err := env.ReadConfig(fetch.Redact(entry.Kernel.URL), entry.Kernel); err != nil {
		return err
	} else if grub.IsConfig(source) {
		return grub.RunConfig(ctx, e, entry.Kernel, h.GRUB)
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
		if err = h.abortIfUnsafe(err); e.Absent(err) {
			continue
		} else if err != nil {
			return env.SearchError("shim's second stage", err)
		}
		defer h.close(file)
		return h.start(ctx, payload.Entry{Kernel: file}, e.Node, false)
	}
	e.Log.Warnf("there is no GRUB beside %s; looking for its config all the same", fetch.Redact(shim.URL))
	return h.runGRUB(ctx, e, entry)
}

// runGRUB does what a GRUB binary would. Where that finds no config, the node may yet
// have one that is meant for it.
func (h *host) runGRUB(ctx context.Context, e env.Env, entry payload.Entry) error {
	binary := entry.Kernel
	if binary.URL == nil {
		return unsupportedLoader(binary)
	}
	e.Node = h.forLoader(e.Node, binary)
	build, readable := sniff.ReadGRUB(binary, binary.Size())
	loader := grub.Loader{GRUBBuild: build, URL: binary.URL, Dialect: cmp.Or(h.GRUB, grub.DialectOf(build))}
	// Cobbler files an InfiniBand node under a name that GRUB never asks for.
	loader.InsteadOfShared = func() (bool, error) {
		err := runPXELINUXInstead(ctx, e, binary.URL, pxelinux.RunByGUID)
		return !pxelinux.FoundNone(err), err
	}
	if binary.ScriptOnly { // it came without a signature
		loader.Unsigned = unsignedScript(binary)
	}
	if provisioner.AnswersOnlyIn(env.FolderOf(binary.URL)) && strings.HasPrefix(build.Prefix, "/") {
		loader.Prefix = ""
	}
	var tried []*url.URL
	if readable {
		e.Log.Printf("%s is %v; its dialect is %v", fetch.Redact(binary.URL), sniff.GRUB, loader.Dialect)
		err := grub.RunLoader(ctx, e, loader)
		none, foundNone := err.(*grub.NoConfigError) //nolint:errorlint // one from a GRUB that this one has started is a fault
		if !foundNone {
			return err
		}
		tried = none.Tried
	}
	for _, u := range guesses(binary.URL, readable, tried, e.Node) {
		file, err := h.Fetch(ctx, env.Request{URL: u, Request: fetch.Request{Config: true}})
		if e.Absent(err) {
			tried = append(tried, u)
			continue
		} else if err != nil {
			return env.SearchError("a GRUB config", err)
		}
		defer h.close(file)
		if path.Base(u.Path) == grub.ConfigName {
			if done, err := loader.InsteadOfShared(); done {
				return err
			}
		}
		e.Log.Printf("GRUB config %s", fetch.Redact(u))
		return grub.Run(ctx, e, grub.Start{Config: file, LoaderDir: env.FolderOf(binary.URL), Dialect: loader.Dialect})
	}
	// Cobbler, Foreman and Ironic write a pxelinux config for the node too.
	if err := runPXELINUXInstead(ctx, e, binary.URL, pxelinux.RunIn); !pxelinux.FoundNone(err) {
		return err
	}
	return deadEnd{withURL(binary, fmt.Errorf("the file is %v, and there is %w: tried %s",
		binary.Kind(), errNoGRUBConfig, listURLs(tried)))}
}

// runPXELINUXInstead searches the root of a loader's server. Only TFTP is
// searched, since an HTTP server may enrol whatever identity it is sent.
func runPXELINUXInstead(ctx context.Context, e env.Env, loader *url.URL, search func(context.Context, env.Env, *url.URL) error) error {
	if loader.Scheme != "tftp" {
		return pxelinux.ErrNoConfig
	}
	return search(ctx, e, &url.URL{Scheme: "tftp", Host: loader.Host, Path: "/"})
}

// listURLs leaves out each folder that is the same as the one before.
func listURLs(urls []*url.URL) string {
	var names []string
	for i, u := range urls {
		name := fetch.Redact(u)
		if cut := strings.LastIndexByte(name, '/') + 1; i > 0 && strings.HasPrefix(fetch.Redact(urls[i-1]), name[:cut]+grub.ConfigName) {
			name = name[cut:]
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}
