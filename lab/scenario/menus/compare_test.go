package menus

import (
	"flag"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ibboot/ibboot/ibboot"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/netns"
)

var (
	count = flag.Int("menus", 3, "the number of configs to generate")
	seed  = flag.Uint64("seed", 1, "the seed of the first config; the next has the next seed")
)

const (
	loaderFile   = "/usr/lib/PXELINUX/pxelinux.0"
	moduleFolder = "/usr/lib/syslinux/modules/bios/"
)

var modules = []string{
	"ldlinux", "libcom32", "libutil", "libgpl", "libmenu", "menu", "config", "linux", "ifcpu", "ifcpu64", "whichsys", "pxechn",
}

func TestGeneratedMenus(t *testing.T) {
	stub := assembleStub(t)
	var mu sync.Mutex
	tally := map[string]int{}
	t.Cleanup(func() { t.Logf("PXELINUX and ibboot agreed on: %v", tally) })
	for i := range uint64(*count) {
		t.Run(fmt.Sprint("seed=", *seed+i), func(t *testing.T) {
			t.Parallel()
			configs, root := generate(*seed+i), t.TempDir()
			for name, content := range configs {
				write(t, root, name, content)
			}
			for _, folder := range folders {
				stock(t, root, folder, stub)
			}
			if kind := compare(t, root, stub); !t.Failed() {
				mu.Lock()
				defer mu.Unlock()
				tally[kind]++
				return
			}
			for _, name := range slices.Sorted(maps.Keys(configs)) {
				t.Logf("-- %s --\n%s", name, configs[name])
			}
		})
	}
}

// stock fills a folder with PXELINUX, and with the kernels and initrds that
// generated configs name.
func stock(t *testing.T, root, folder, stub string) {
	write(t, root, folder+"pxelinux.0", fixture.ReadTool(t, loaderFile))
	for _, name := range modules {
		write(t, root, folder+name+".c32", fixture.ReadTool(t, moduleFolder+name+".c32"))
	}
	for i := range images {
		writeKernel(t, root, fmt.Sprint(folder, "kernel", i), stub)
		writeInitrd(t, root, fmt.Sprint(folder, "initrd", i))
	}
}

// Each kernel and initrd holds a mark with its name.
var mark = regexp.MustCompile(`<<([^<>]+)>>`)

func writeKernel(t *testing.T, root, name, stub string) {
	write(t, root, name, fmt.Sprintf("%s%-3072s", stub, "<<"+name+">>"))
}

func writeInitrd(t *testing.T, root, name string) {
	write(t, root, name, fixture.Archive(t, fixture.Files{"mark": "<<" + name + ">>"}))
}

func write(t *testing.T, root, name, content string) {
	path := filepath.Join(root, name)
	fixture.Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	fixture.Check(t, os.WriteFile(path, []byte(content), 0o644))
}

// describe names a boot by the marks in its files, and by its command line.
func describe(files, cmdline string) string {
	var words []string
	for _, match := range mark.FindAllStringSubmatch(files, -1) {
		words = append(words, match[1])
	}
	words = append(words, "|")
	for word := range strings.FieldsSeq(cmdline) {
		// After ONERROR, PXELINUX repeats what IPAPPEND adds.
		if appended := strings.HasPrefix(word, "ip=") || strings.HasPrefix(word, "BOOTIF="); !appended || !slices.Contains(words, word) {
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}

// compare boots the files in root both ways, and returns the kind of result.
// Where ibboot says that PXELINUX would wait for a key, PXELINUX must wait, and
// gets Enter. Where ibboot boots nothing, PXELINUX by itself must boot nothing.
func compare(t *testing.T, root, stub string) (kind string) {
	got, log := plan(t, root)
	enters := strings.Count(log, "would wait for a key; taking")
	want := bootPXELINUX(t, root, stub, enters, got != "")
	if got != want || t.Failed() {
		t.Errorf("\nPXELINUX %q\nibboot   %q\n%s", want, got, log)
	}
	t.Logf("%q", want)
	switch {
	case got == "":
		return "nothing"
	case enters > 0:
		return "after Enter"
	case got == string(ibboot.LocalBoot):
		return got
	}
	return "a kernel"
}

// plan returns what ibboot would boot, or "" if it gives an error.
func plan(t *testing.T, root string) (boot, log string) {
	netns.Own(t) // which raises the loopback interface
	web := httptest.NewServer(http.FileServer(http.Dir(root)))
	defer web.Close()
	cfg := ibboot.Config{Events: func(e ibboot.Event) { log += e.Text + "\n" }}
	cfg.MAC = fixture.Must(t, func() (net.HardwareAddr, error) { return net.ParseMAC(mac) })
	q := ibboot.Question{
		BootFile: web.URL + "/pxelinux.0", Arch: "amd64", SaveDir: t.TempDir(),
		Settings: []string{"ip=" + address, "netmask=255.255.255.0", "next-server=" + server},
	}
	result, err := ibboot.Plan(t.Context(), cfg, q)
	if err != nil {
		return "", log + err.Error()
	}
	if result.Action != ibboot.Boot {
		return string(result.Action), log
	}
	files := fixture.ReadFile(t, q.SaveDir+"/kernel")
	if len(result.Initrds) > 0 {
		files += fixture.ReadFile(t, q.SaveDir+"/initrd")
	}
	return describe(files, result.Cmdline), log
}

func qemuPath(t *testing.T) string {
	path, err := fixture.LookPath("qemu-system-x86_64")
	fixture.Check(t, err)
	return path
}
