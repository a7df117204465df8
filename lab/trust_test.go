package lab_test

import (
	"testing"

	"github.com/ibboot/ibboot/lab"
)

// The many other ways to spoil a signed boot are in lab/network, without guests.
func TestLockedImage(t *testing.T) {
	t.Parallel()
	site := lab.NewSite(t)
	signed := site.Sign(lab.Files{"boot.ipxe": lab.Script, "kernel": lab.Target(t), "initrd": lab.Initrd(t, nil)})
	f := lab.New(t)
	image := lab.Image(t, lab.Machine{Image: []string{"-key", site.Key, "-ca", site.CA}})

	// The node's clock is from before its server's certificate.
	node := f.Node(lab.Machine{Initrd: image, Args: "ibboot.on-fail=shell", QEMU: []string{"-rtc", "base=2001-01-01"}})
	head := f.Head(lab.Servers{
		Machine: lab.Machine{Files: lab.Files{
			"etc/server.pem":     lab.ReadFile(t, site.Server),
			"usr/bin/timeserver": lab.ReadFile(t, lab.Program(t, "./lab/cmd/timeserver")),
		}},
		Without: []lab.Service{lab.DNSMasq},
		DNSMasq: lab.Pool + "dhcp-boot=https://" + lab.HeadIP + "/boot.ipxe\ndhcp-option=option:ntp-server," + lab.HeadIP,
		Nginx:   "listen 443 ssl; ssl_certificate /etc/server.pem; ssl_certificate_key /etc/server.pem;",
		Publish: signed,
	})
	head.Spawn("timeserver")
	head.Wait("serving the time")
	head.Publish(lab.Files{"boot.ipxe": lab.Flip(signed["boot.ipxe"]), "kernel": lab.Flip(signed["kernel"]), "initrd": lab.Flip(signed["initrd"])})
	head.Start(lab.DNSMasq)

	node.Wait("on-fail=shell is taken as retry")
	node.Wait("set the clock from " + lab.HeadIP)
	for _, name := range []string{"boot.ipxe", "kernel", "initrd"} {
		node.Wait("bad-signature: .*/" + name + ".*does not match its signature")
		node.Never("loading the kernel")
		head.Publish(lab.Files{name: signed[name]})
	}
	node.Boots(lab.Cmdline)

	appended := f.Node(lab.Machine{Initrd: image, Args: "ibboot.append=init=/bin/sh ibboot.on-fail=poweroff"})
	contains(t, appended.Fault("bad-signature"), "ibboot.append")
	appended.WaitExit()
	appended.Never("loading the kernel")
}
