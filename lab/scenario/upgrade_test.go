//go:build slow

package scenario

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

func buildOf(t *testing.T, path string) string {
	t.Helper()
	build, _ := image.Identify(strings.NewReader(fixture.ReadFile(t, path)))
	if build == "" {
		t.Fatalf("%s has no build id", path)
	}
	return build
}

// The script does not test the build, so the new loader is offered itself too.
func TestUpgradeToAKernelAndImage(t *testing.T) {
	machine := vm.Machine{ConnectX: &vm.ConnectX{}, Args: "ibboot.append=node=own"}
	newer := vm.Image(t, vm.Machine{ConnectX: machine.ConnectX, Image: []string{"-drivers", "mlx5", "-shell=false"}})
	f := vm.New(t)
	node := f.Node(machine)
	f.Head(vm.Servers{Publish: vm.Files{
		"vmlinuz": fixture.ReadFile(t, vm.Debian(t).Image), "newer.img": fixture.ReadFile(t, newer),
		"boot.ipxe": "#!ipxe\nkernel vmlinuz\ninitrd newer.img\nboot ||\nimgfree\nkernel kernel " + vm.Cmdline + " by=${ibboot-build}\ninitrd initrd\nboot\n",
	}})

	node.Wait(`upgrade: the entry is ibboot build ` + buildOf(t, newer))
	node.Wait(`ibboot \d.*, build ` + buildOf(t, newer))
	node.Wait(`the server handed ibboot its own image`)
	node.Boots(vm.Cmdline + " by=" + buildOf(t, newer) + " node=own")
}

// Each build is offered the next, as a UEFI executable, and all of them have keys.
func TestAServerThatOffersLoadersForEver(t *testing.T) {
	site := fixture.NewSite(t)
	var images, builds []string
	files := vm.Files{"boot.ipxe": "#!ipxe\nchain after-${ibboot-build}.efi\n", "kernel": vm.Target(t), "initrd": vm.Initrd(t, nil)}
	for i := range 2 {
		flags := []string{"-key", site.Key, "-set", fmt.Sprint("append=generation=", i)}
		images = append(images, buildImage(t, "image", vm.Machine{}, flags...))
		builds = append(builds, buildOf(t, images[i]))
		files[fmt.Sprint(i)] = fixture.ReadFile(t, buildImage(t, "ibboot.efi", vm.Machine{}, append(flags, "-cmdline", "panic=-1")...))
	}
	second := "after-" + builds[0] + ".efi"
	files[second], files["after-"+builds[1]+".efi"] = files["1"], files["0"]
	delete(files, "0")
	delete(files, "1")
	signed := site.Sign(files)
	signed[second] = fixture.Flip(files[second])

	f := vm.New(t)
	node := f.Node(vm.Machine{Initrd: images[0]})
	head := f.Head(vm.Servers{Publish: signed})
	node.Wait(`bad-signature: .*` + second)
	head.Publish(vm.Files{second: files[second]})
	node.Wait(`ibboot \d.*, build ` + builds[1])
	contains(t, node.Fault("no-bootfile"), "the server keeps offering loaders: ibboot build "+builds[0]+" is not started")

	head.Publish(site.Sign(vm.Files{"boot.ipxe": vm.Script}))
	node.Boots(vm.Cmdline + " generation=1")
	if jumps := strings.Count(node.Console(), "starting the kernel"); jumps != 2 {
		t.Errorf("the node has jumped %d times", jumps)
	}
}
