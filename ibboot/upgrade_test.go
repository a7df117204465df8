package ibboot

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/linux/cmdline"
	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/version"
)

const oldBuild, newBuild = "0000000000aa", "0000000000bb"

// loaderImage returns the start of an image with a build id.
func loaderImage(build string) string {
	return strings.Repeat("0", 110) + image.Marker + "\x00\x00" + build + "\n" + strings.Repeat(" ", 512)
}

func loaderFiles(script string) map[string]string {
	return map[string]string{
		"boot": "#!ipxe\n" + script, "old": loaderImage(oldBuild), "new": loaderImage(newBuild),
		"new.efi": string(sample.Unified(".cmdline", "console=tty0", ".initrd", loaderImage(newBuild), ".linux", string(sample.Native()))),
	}
}

// runAs is a dry run by a build that has these kernel arguments.
func (r *trial) runAs(t *testing.T, build, kernelArgs string) (outcome, error) {
	t.Helper()
	r.cfg.DryRun = true
	s, err := newSettings(r.cfg, image.Config{})
	if err != nil {
		t.Fatal(err)
	}
	s.build = loaderBuild{id: build}
	for _, arg := range cmdline.Split(kernelArgs) {
		s.build.args = append(s.build.args, arg.Text)
	}
	return leasedMachinePort{heldLease: &r.lease, cfg: s, status: s.log.Status("")}.attempt(t.Context(), onlyTurn)
}

func TestWhichLoadersStart(t *testing.T) {
	const (
		starts, own, again = "", "its own image", "keeps offering loaders"
		upgraded           = historyArg + "=x"
	)
	for _, c := range []struct{ running, ownArgs, offered, args, want string }{
		{oldBuild, "", "new", "", starts},
		{"", "", "new", "", starts},
		{oldBuild, "", "old", "", own},
		{oldBuild, "ibboot.pkey=1 ibboot.mtu=2044", "old", "IBBOOT.pkey=1 quiet", own},
		{oldBuild, "ibboot.pkey=1", "old", "ibboot.pkey=2", starts},
		{oldBuild, "", "old", "ibboot.url=http://other/", starts},
		{newBuild, upgraded, "new", "", own},
		{newBuild, upgraded, "old", "", again},
		{newBuild, upgraded, "new", "ibboot.pkey=2", again},
		{newBuild, upgraded + ",y", "new", "ibboot.url=http://other/", starts},
		{newBuild, upgraded + ",y,z", "new", "ibboot.url=http://other/", again},
	} {
		r := newTrial(t, loaderFiles(fmt.Sprintf("kernel vmlinuz %s\ninitrd %s\nboot", c.args, c.offered)))
		_, err := r.runAs(t, c.running, c.ownArgs)
		if (err == nil) != (c.want == starts) || err != nil && (report.Explain(err).Code != report.NoBootFile || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%+v gives %v", c, err)
		}
	}
}

func TestTheSameImageOnAnotherKernelDiffers(t *testing.T) {
	running := loaderBuild{id: oldBuild, release: "6.1.0", kernel: "#1"}
	for offered, want := range map[[2]string]bool{{"6.1.0", "#1"}: false, {"6.1.0", "#2"}: true, {"6.2.0", "#1"}: true, {}: false} {
		if got := (loaderBuild{id: oldBuild, release: offered[0], kernel: offered[1]}).differsFrom(running); got != want {
			t.Errorf("%q differs: %v", offered, got)
		}
	}
}

func TestANewLoaderKeepsTheNodesArgumentsAndGetsNoHandOver(t *testing.T) {
	const ownArgs = `BOOT_IMAGE=/k initrd=i console=ttyS1 ibboot.pkey=0x8010 ibboot.append="a b" -- ibboot.mtu=2044`
	const kept = `ibboot.pkey=0x8010 ibboot.append="a b" ibboot.mtu=2044 ` + historyArg + "=" + oldBuild
	for script, want := range map[string]string{
		"kernel vmlinuz ip=dhcp\ninitrd new\nboot": "console=ttyS1 " + kept + " ip=dhcp",
		"chain new.efi": kept + " console=tty0",
		"chain new.efi console=a " + historyArg + "=": kept + " console=a",
	} {
		r := newTrial(t, loaderFiles(script))
		r.cfg.Append = "a b"
		if o, err := r.runAs(t, oldBuild, ownArgs); err != nil || o.Cmdline != want || len(o.Initrds) != 1 {
			t.Errorf("%q gives %+v, %v", script, o.Result, err)
		}
	}
}

// Each loader is given the command line that the one before it made.
func TestAServerThatOffersLoadersForEverIsRefused(t *testing.T) {
	for args, want := range map[string]int{"": maxUpgrades, historyArg + "=": maxUpgrades, `-- "`: maxUpgrades, "ibboot.url=http://other/": maxRedirects} {
		build, line, started := oldBuild, "", 0
		for ; started < 10; started++ {
			next := fmt.Sprintf("%012d", started)
			r := newTrial(t, map[string]string{"boot": "#!ipxe\ninitrd image\nchain vmlinuz " + args, "image": loaderImage(next)})
			o, err := r.runAs(t, build, line)
			if err != nil {
				break
			}
			build, line = next, o.Cmdline
		}
		if started != want {
			t.Errorf("with %q, %d loaders start, want %d", args, started, want)
		}
	}
}

func TestAScriptSeesTheBuildAndCatchesItsOwn(t *testing.T) {
	r := newTrial(t, loaderFiles("chain new.efi || chain vmlinuz ${version} ${ibboot-version} ${ibboot-build}"))
	if o, err := r.runAs(t, newBuild, ""); err != nil || o.Cmdline != "ibboot "+version.Release+" "+newBuild || len(o.Initrds) > 0 {
		t.Errorf("got %+v, %v", o.Result, err)
	}
}

func TestAGRUBConfigSeesTheBuild(t *testing.T) {
	config := `insmod linux
if [ "$ibboot_build" != ` + newBuild + ` ]; then linux /new.efi; boot; fi
linux /vmlinuz $ibboot_version
boot`
	for running, want := range map[string]string{oldBuild: "console=tty0", newBuild: version.Release} {
		files := loaderFiles("")
		files["boot"] = config
		if o, err := newTrial(t, files).runAs(t, running, ""); err != nil || !strings.Contains(o.Cmdline, want) {
			t.Errorf("build %s gives %+v, %v", running, o.Result, err)
		}
	}
}
