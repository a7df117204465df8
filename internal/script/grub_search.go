package script

import (
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/provisioner"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/grub"
)

func inFolder(folder *url.URL, name string) *url.URL { return onServer(folder, folder.Path+name) }

func onServer(u *url.URL, path string) *url.URL {
	return &url.URL{Scheme: u.Scheme, User: u.User, Host: u.Host, Path: path}
}

func byHTTP(u *url.URL) bool { return u.Scheme == "http" || u.Scheme == "https" }

// secondStages lists where shim's second stage may be. SUSE's shim has the second
// name. By TFTP, shim misses its folder if DHCP names it in option 67.
func secondStages(shim *url.URL, arch string) (urls []*url.URL) {
	folders := []*url.URL{env.FolderOf(shim)}
	if shim.Scheme == "tftp" && strings.Trim(folders[0].Path, "/") != "" {
		folders = append(folders, onServer(shim, "/"))
	}
	suffix := env.EFIArch(arch)
	for _, folder := range folders {
		urls = append(urls, inFolder(folder, "grub"+suffix+".efi"), inFolder(folder, "grub.efi"))
	}
	return urls
}

// guesses lists where a config may be that a GRUB has not asked for.
//
// A grub.cfg that this build would never read is there for another loader, and may
// well install the node afresh. So only the names of this one node are tried, beside
// the loader and where the build has looked. Nothing is known of an unreadable build.
func guesses(loader *url.URL, readable bool, tried []*url.URL, node env.Node) (urls []*url.URL) {
	add := func(folder *url.URL, names ...string) {
		for _, name := range names {
			u := inFolder(folder, name)
			// A web server may enrol any other name as a node.
			if (!byHTTP(u) || name == grub.ConfigName) && !slices.ContainsFunc(slices.Concat(tried, urls), func(v *url.URL) bool { return sameFile(u, v) }) {
				urls = append(urls, u)
			}
		}
	}
	beside, all := env.FolderOf(loader), slices.Concat(grub.NodeNames(node), grub.NetworkNames(node), []string{grub.ConfigName})
	for _, u := range tried {
		add(env.FolderOf(u), grub.NodeNames(node)...)
	}
	add(beside, grub.NodeNames(node)...)
	// A plan from local files does not know the server's root.
	if !readable || provisioner.HasOneGRUBConfig(beside) || beside.Scheme == "file" {
		add(beside, all...)
	}
	if !readable && beside.Scheme == "tftp" {
		add(onServer(loader, "//grub/"), all...) // the most usual prefix
	}
	return urls
}

func sameFile(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && a.Host == b.Host && path.Clean(a.Path) == path.Clean(b.Path)
}
