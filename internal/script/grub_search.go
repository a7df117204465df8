package script

import (
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/payload/sniff"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/grub"
)

const configName = "grub.cfg"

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
	suffix := map[string]string{"amd64": "x64", "arm64": "aa64", "riscv64": "riscv64"}[arch]
	for _, folder := range folders {
		urls = append(urls, inFolder(folder, "grub"+suffix+".efi"), inFolder(folder, "grub.efi"))
	}
	return urls
}

// A grubLoader is a GRUB binary.
type grubLoader struct {
	sniff.GRUBBuild
	known bool // whether the build could be read
	url   *url.URL
}

// A grubConfig is a place where the config may be.
type grubConfig struct {
	url     *url.URL
	prefix  string // GRUB's $prefix if it is there
	perNode bool
}

// configs lists the places in order. First come those that this build reads, and
// then those that other builds do, where this one would stop at its prompt.
func (g grubLoader) configs(node env.Node) (configs []grubConfig) {
	own, prefix := env.FolderOf(g.url), g.prefixFolder()
	folders := []*url.URL{prefix, own}
	// Warewulf would take /grub/grub.cfg for a new node, but answers beside the loader.
	if g.OwnFolderFirst || !g.known || byHTTP(own) && own.Path == "/efiboot/" {
		slices.Reverse(folders)
	}
	add := func(folder *url.URL, name string) {
		c := grubConfig{url: inFolder(folder, name), prefix: prefixOf(folder), perNode: name != configName}
		if g.OwnFolderFirst {
			c.prefix = prefixOf(prefix)
		}
		if !slices.ContainsFunc(configs, func(earlier grubConfig) bool { return sameFile(earlier.url, c.url) }) {
			configs = append(configs, c)
		}
	}
	// The signed builds of Debian and Ubuntu name this one file.
	if strings.Contains(g.Early, "(memdisk)") {
		add(folders[0], configName)
	}
	for _, folder := range folders {
		// GRUB tries no other name by HTTP, where a server may enrol each as a node.
		if !byHTTP(folder) {
			for _, suffix := range nodeSuffixes(node) {
				add(folder, configName+"-"+suffix)
			}
		}
		add(folder, configName)
	}
	return configs
}

func sameFile(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && a.Host == b.Host && path.Clean(a.Path) == path.Clean(b.Path)
}

// ownConfig returns the config that the binary follows in place of a search, or
// "". An early config counts if it says where to go, as against setting up a
// terminal. GRUB then goes on to whatever prefix that leaves.
func (g grubLoader) ownConfig() string {
	steers := func(word string) bool {
		return strings.HasPrefix(word, "prefix=") || slices.Contains([]string{"configfile", "source", "normal", "chainloader", "boot"}, word)
	}
	switch {
	case g.Standalone != "":
		return g.Standalone
	case !strings.Contains(g.Early, "(memdisk)") && slices.ContainsFunc(strings.Fields(g.Early), steers):
		return g.Early + "\nnormal\n"
	}
	return ""
}

// prefixFolder returns the folder that the prefix names. That is the loader's own
// if the prefix is empty or on a disk, and in a plan from local files.
func (g grubLoader) prefixFolder() *url.URL {
	own := env.FolderOf(g.url)
	device, dir := "", g.Prefix
	if rest, ok := strings.CutPrefix(g.Prefix, "("); ok {
		device, dir, _ = strings.Cut(rest, ")")
	}
	if !g.known && own.Scheme == "tftp" {
		dir = "/grub" // the most usual
	}
	scheme, host, _ := strings.Cut(strings.Replace(device, "pxe", "tftp", 1), ",")
	server := own
	switch {
	case own.Scheme == "file" || device != "" && !slices.Contains([]string{"tftp", "http", "https"}, scheme):
		return own
	case host != "":
		server = &url.URL{Scheme: scheme, Host: host}
	case device != "" && scheme != own.Scheme:
		server = &url.URL{Scheme: scheme, Host: strings.TrimSuffix(own.Host, ":"+own.Port())}
	}
	switch {
	case dir == "": // grub-mknetdir puts the loader in its platform's folder
		dir = own.Path
		for _, platform := range []string{"/i386-pc/", "/x86_64-efi/", "/arm64-efi/"} {
			dir = strings.TrimSuffix(dir, platform)
		}
	case server.Scheme == "tftp" || dir[0] != '/': // a TFTP URL's first slash is not sent
		dir = "/" + dir
	}
	if !strings.HasSuffix(dir, "/") && !strings.HasSuffix(dir, `\`) {
		dir += "/"
	}
	return onServer(server, dir)
}

// prefixOf spells a folder as $prefix. It leaves a local one to package grub.
func prefixOf(folder *url.URL) string {
	if folder.Scheme == "file" {
		return ""
	}
	return strings.TrimRight(grub.Path(folder), `/\`)
}

// nodeSuffixes returns what GRUB puts after "grub.cfg-" for this node, in order.
func nodeSuffixes(node env.Node) (suffixes []string) {
	const optUUID = 97
	link := node.Links[node.Boot]
	// GRUB takes the UUID from the server's answer, with its bytes as they come.
	if u := link.DHCP.Options[optUUID]; len(u) == 17 && u[0] == 0 {
		suffixes = append(suffixes, fmt.Sprintf("%x-%x-%x-%x-%x", u[1:5], u[5:7], u[7:9], u[9:11], u[11:]))
	}
	if len(link.MAC) > 0 {
		suffixes = append(suffixes, "01-"+strings.ReplaceAll(link.MAC.String(), ":", "-"))
	}
	addr := link.Address.Prefix.Addr()
	if given, ok := node.Setting("ip"); ok {
		if parsed, err := netip.ParseAddr(given); err == nil {
			addr = parsed
		}
	}
	if addr.Is6() {
		groups := strings.Split(addr.StringExpanded(), ":")
		for i, group := range groups {
			groups[i] = strings.TrimLeft(group[:3], "0") + group[3:]
		}
		return append(suffixes, strings.Join(groups, "-"))
	}
	return append(suffixes, env.HexNames(addr)...)
}
