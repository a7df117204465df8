package handoff

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

func TestWhatEachCommandLineGets(t *testing.T) {
	const address, port, nothing = "an address", "the port", "nothing"
	for want, lines := range map[string]string{
		address: `root=live:http://h/i root=live:https://h/i root=live:nfs://h/i root=live:tftp://h/i root=http://h/i root=nfs4:h:/r
			root=nfs root=/dev/nfs root=192.0.2.1:/r root=[2001:db8::1]:/r root=dhcp root=iscsi:h::::t root=nbd:h:1 root=cifs://h/r
			root=wwinit netroot=nbd:h:1 nfsroot=/r boot=nfs fetch=http://h/i netboot=nfs inst.repo=http://h/r inst.ks=nfs:h:/k
			coreos.live.rootfs_url=http://h/i rd.nvmf.discover=tcp,h rd.neednet rd.neednet=1 ds=nocloud-net;s=http://h/ci/
			talos.config=HTTPS://h/c autoyast=ftp://h/a root=craycps-s3:s3://b/k root=lustre:h@tcp:/fs root=luna rd.iscsi.ibft=1 XCAT=head:3001
			root=nfs:h:/r+hostname=em01 made.up=10.0.0.1 made.up=a,[fd00::1] root=/dev/sda1+ignition.config.url=http://h/i root=/dev/sda1+--+config=http://h/c`,
		port: `quiet root=tmpfs root=/dev/ram0 root=live:/root.img inst.repo=cdrom inst.ks=hd:sda1:/k inst.ks=file:///k ibboot.url=http://h/s
			boot=live rd.neednet=0 rd.neednet=no ip=off BOOT_IMAGE=(tftp,10.0.0.1)/vmlinuz initrd=http://h/i version=5.14.0.1.2 a=linux-1.2.3.4
			console=ttyS0,115200 crashkernel=1G-4G:192M modprobe.blacklist=nfs root=nfs:h:/r+ip=off`,
		nothing: `root=live:CDLABEL=x root=live:/dev/sda1 root=/dev/sda1 root=UUID=1 root=8:1 root=ZFS=nfs/r root=fstab root=UUID=1+netconsole=6665@10.9.0.5/eno1,514@10.9.0.1/ root=/dev/sda1+ip=off
			url=http://h/p+interface=eth0 inst.ks=http://h/k+ksdevice=enp3s0f1 root=nfs:h:/r+bond=bond0:eth0,eth1 bootdev=eno1`,
	} {
		for line := range strings.FieldsSeq(lines) {
			line = strings.ReplaceAll(line, "+", " ")
			r, got := Prepare(line, Auto, testLink(), anySystem), "something else"
			switch renames := strings.Contains(fmt.Sprint(r.Files), "NAME:="); {
			case strings.Contains(r.Cmdline, drivers+onIB0) && renames:
				got = address
			case r.Cmdline == line && hasFile(r, modulesPath) && !renames:
				got = port
			case r.Cmdline == line && len(r.Files) == 0:
				got = nothing
			}
			if got != want {
				t.Errorf("%s gets %s, want %s: %s", line, got, want, r.Cmdline)
			}
		}
	}
}

func TestARootOverRDMAGetsItsTransport(t *testing.T) {
	for line, want := range map[string]string{
		"rd.nvmf.discover=rdma,h,,4420": ",nvme_rdma", "root=nfs:h:/r:proto=rdma,port=20049": ",rpcrdma", "root=/dev/nfs nfsroot=h:/r,rdma": ",rpcrdma",
		"root=lustre:10.0.0.1@o2ib:/fs": ",ko2iblnd", "netroot=iscsi:h::::t rd.iscsi.transport=iser": ",ib_iser",
		"root=nfs:h:/rdma": "", "rd.nvmf.discover=tcp,h": "",
	} {
		if got := Prepare(line, Auto, testLink(), anySystem).Cmdline; !strings.Contains(got, drivers+want+" ") {
			t.Errorf("%s became %s", line, got)
		}
	}
}

func TestOnlyNetworkManagerIsGivenAnAddressForAName(t *testing.T) {
	const line = "ifname=net0:" + mac + " ip=net0:dhcp"
	for has, want := range map[Answer]string{Yes: longDashed, Unknown: longDashed, No: "net0"} {
		if got := Prepare(line, Auto, testLink(), fakeSystem{tools: map[*Tool]Answer{networkManager: has}}).Cmdline; !strings.Contains(got, " ip="+want+":dhcp") {
			t.Errorf("with the answer %d, got %s", has, got)
		}
	}
}

// The script runs in a folder that stands for /sys/class/net.
func TestAnUnnamedPortIsSetUp(t *testing.T) {
	link := testLink()
	link.Child, link.MTU = 0x10, 1800
	var script string
	for _, f := range Prepare("quiet", Auto, link, anySystem).Files {
		if f.Path == linkPath {
			script = strings.ReplaceAll(f.Text, "/sys/class/net", ".")
		}
	}
	for _, c := range []struct{ index, pkey, want string }{{"2", "0xffff", "0x8010 4099"}, {"3", "0x8010", "0x1002 1800"}, {"3", "0x8020", "0x1002"}} {
		cmd := exec.Command("sh", "-c", `mkdir any; cd any; echo $2 >ifindex; echo 2 >iflink; echo $3 >pkey; echo 0x1002 >flags; : >create_child >mtu
			cd ..; INTERFACE=any sh -c "$1"; echo $(cat any/create_child any/flags any/mtu)`, "sh", script, c.index, c.pkey)
		cmd.Dir = t.TempDir()
		if got, err := cmd.CombinedOutput(); err != nil || strings.TrimSpace(string(got)) != c.want {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}
