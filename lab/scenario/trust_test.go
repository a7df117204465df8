package scenario

import (
	"testing"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// The many other ways to spoil a signed boot are in lab/hosted/network, without guests.
func TestLockedImage(t *testing.T) {
	t.Parallel()
	site := fixture.NewSite(t)
	signed := site.Sign(vm.Files{"boot.ipxe": vm.Script, "kernel": vm.Target(t), "initrd": vm.Initrd(t, nil)})
	f := vm.New(t)
	image := vm.Image(t, vm.Machine{Image: []string{"-key", site.Key, "-ca", site.CA}})

	// The node's clock is from before its server's certificate.
	node := f.Node(vm.Machine{Initrd: image, Args: "ibboot.on-fail=shell", QEMU: []string{"-rtc", "base=2001-01-01"}})
	head := f.Head(vm.Servers{
		Machine: vm.Machine{Files: vm.Files{
			"etc/server.pem":     fixture.ReadFile(t, site.Server),
			"usr/bin/timeserver": fixture.ReadFile(t, fixture.Program(t, "./lab/cmd/timeserver")),
		}},
		Without: []vm.Service{vm.DNSMasq},
		DNSMasq: vm.Pool + "dhcp-boot=https://" + vm.HeadIP + "/boot.ipxe\ndhcp-option=option:ntp-server," + vm.HeadIP,
		Nginx:   "listen 443 ssl; ssl_certificate /etc/server.pem; ssl_certificate_key /etc/server.pem;",
		Publish: signed,
	})
	head.Spawn("timeserver")
	head.Wait("serving the time")
	head.Publish(vm.Files{"boot.ipxe": fixture.Flip(signed["boot.ipxe"]), "kernel": fixture.Flip(signed["kernel"]), "initrd": fixture.Flip(signed["initrd"])})
	head.Start(vm.DNSMasq)

	node.Wait("on-fail=shell is taken as retry")
	node.Wait("set the clock from " + vm.HeadIP)
	for _, name := range []string{"boot.ipxe", "kernel", "initrd"} {
		node.Wait("bad-signature: .*/" + name + ".*does not match its signature")
		node.Never("loading the kernel")
		head.Publish(vm.Files{name: signed[name]})
	}
	node.Boots(vm.Cmdline)

	appended := f.Node(vm.Machine{Initrd: image, Args: "ibboot.append=init=/bin/sh ibboot.on-fail=poweroff"})
	contains(t, appended.Fault("bad-signature"), "ibboot.append")
	appended.WaitExit()
	appended.Never("loading the kernel")
}
