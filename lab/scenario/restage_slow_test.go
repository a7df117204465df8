//go:build slow

package scenario

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// These scenarios move a real Debian, under mlx5, from one image to the next.

// runningFiles returns what a head publishes for a node. The script has more kernel arguments.
func runningFiles(t *testing.T, node vm.RunningNode, args string) vm.Files {
	return vm.Files{
		"boot.ipxe": runningScript(args), "up": "", vm.NodeImage: node.Image(t),
		"vmlinuz": fixture.ReadFile(t, vm.Debian(t).Image), vm.Live: vm.DistroInitrd(t, vm.Live),
	}
}

func runningScript(args string) string {
	return fmt.Sprintf("#!ipxe\nkernel vmlinuz %s %s %s\ninitrd %s\nboot\n", vm.RunningArgs, liveRoot, args, vm.Live)
}

// comesUp waits for the node to be usable at its reserved address, and logs in.
func comesUp(t *testing.T, node *vm.Guest, image string) func(string) string {
	t.Helper()
	if up := node.Wait(vm.Up).Match; up[1] != image || up[2] != "192.0.2.17" {
		t.Fatalf("the node has image %s at %s, want %s at 192.0.2.17", up[1], up[2], image)
	}
	node.Type("\n") // its prompt may have come first
	return logIn(node)
}

// piped runs a command as pdsh does, with no terminal, and adds its exit status
// and whether a kernel is loaded.
func piped(command string) string {
	return `{ ` + command + `; echo status $?; } 2>&1 | cat; echo loaded $(cat /sys/kernel/kexec_loaded)`
}

// rebootBy runs ibboot reboot, and checks that each pattern is among its progress.
func rebootBy(t *testing.T, node *vm.Guest, patterns ...string) {
	t.Helper()
	node.Type("ibboot reboot\n")
	for _, pattern := range append(patterns, `rebooting into Linux`) {
		if line := node.Wait(pattern + `| next: `).Text; strings.Contains(line, " next: ") {
			t.Fatalf("it failed before %q", pattern)
		}
	}
}

func TestRestage(t *testing.T) {
	t.Parallel()
	disk := fixture.TempFile(t, "")
	check(t, os.Truncate(disk, 32<<20))
	_, err := fixture.Exec("", "mke2fs", "-q", "-t", "ext4", disk)
	check(t, err)
	image := func(name string) vm.RunningNode {
		return vm.RunningNode{Name: name, Modules: []string{"virtio_pci", "virtio_blk", "crc32c_generic", "ext4"}}
	}
	f := vm.New(t)
	head := f.Head(vm.Servers{Machine: vm.Machine{Memory: 1024}, DNSMasq: reservedByMAC + vm.BootScript, Publish: runningFiles(t, image("one"), "")})
	node := debianNode(f, vm.Machine{Memory: 1536, QEMU: []string{"-drive", "if=virtio,format=raw,file=" + disk}})
	replace := func(name string) {
		head.Publish(vm.Files{"new": image(name).Image(t)})
		head.Run("mv /srv/new /srv/" + vm.NodeImage)
	}
	run := comesUp(t, node, "one")
	run(`mkdir /data; mount /dev/vda /data; systemd-run -q -p RequiresMountsFor=/data -p 'ExecStop=/bin/sh -c "echo the-service-has-stopped >/data/stopped"' sleep 9999`)
	contains(t, run(`grep -c ib_umad /proc/modules; stat -c %a /run/ibboot /run/ibboot/boot.json`), "0 700 600")

	replace("two")
	const network = `{ ip -d address; ip route; cat /etc/resolv.conf /proc/sys/net/ipv*/conf/ib0/*; } 2>&1 | sed 's/valid_lft.*//' | md5sum`
	before := run(network)
	// The job leaves some time over, as one on a real node does on some thread.
	run(`systemd-run -q -u job sh -c 'while :; do timeout 1 sh -c "while :; do :; done"; sleep 1; done'`)
	run(`{ ibboot stage; echo status $?; } >/tmp/stage 2>&1 & until mountpoint -q /run/ibboot/stage; do sleep 1; done`)
	contains(t, run(`ps -L -o cls= -C ibboot | sort -u`), "IDL")
	contains(t, run(piped("ibboot stage")), "busy: another ibboot stage", "status 1")
	contains(t, run(piped("ibboot reboot")), "busy: another ibboot stage", "status 1 loaded 0")
	staged := run(`until grep -q status /tmp/stage; do sleep 1; done; cat /tmp/stage /sys/kernel/kexec_loaded; systemctl is-active job; systemctl stop job`)
	t.Log(staged)
	contains(t, staged, "staged Linux "+vm.Debian(t).Release, "no warnings", "status 0 0 active")
	if after := run(network); after != before {
		t.Error("the network has changed")
	}
	const stage = `cd /run/ibboot; { cat stage.json; ls -l stage; } | md5sum; cd`
	whole := run(stage)

	head.Run("cd /srv; mv node.squashfs kept; truncate -s 700M node.squashfs")
	tooLarge := run(piped("ibboot stage"))
	t.Log(tooLarge)
	contains(t, tooLarge, "too-large: staging needs at least 700.0 MiB, which is over half of the available memory", "status 1")
	head.Run("cd /srv; mv kept node.squashfs")

	run(`mkdir -p /etc/ibboot/reboot.d; cd /etc/ibboot/reboot.d; printf '#!/bin/sh\ncat /sys/kernel/kexec_loaded; exit 3\n' >gpu; chmod +x gpu; cd`)
	contains(t, run(piped("ibboot reboot")), "needs-firmware: the hook /etc/ibboot/reboot.d/gpu: exit status 3: 1", "status 1 loaded 0")
	run(`printf '#!/bin/sh\necho the-hook-has-run >/data/hook\n' >/etc/ibboot/reboot.d/gpu`)

	head.Publish(vm.Files{"exit.ipxe": "#!ipxe\nexit\n"})
	contains(t, run(piped("ibboot reboot -url "+vm.HeadURL+"/exit.ipxe")), "local-boot: ", "status 1 loaded 0")
	head.Stop(vm.Nginx)
	dead := run(piped("ibboot reboot"))
	t.Log(dead)
	contains(t, dead, "fetch-failed: ", "status 1 loaded 0")
	head.Start(vm.Nginx)
	if run(stage) != whole {
		t.Error("a run that failed has changed the stage")
	}

	replace("three")
	rebootBy(t, node, `/vmlinuz: staged, and unchanged`, `/live: staged, and unchanged`, `/node.squashfs: .* MiB in `)
	run = comesUp(t, node, "three")
	// With a reset, the guest would have ended.
	superblock, err := fixture.Exec("", "dumpe2fs", "-h", disk)
	if check(t, err); strings.Contains(superblock, "needs_recovery") {
		t.Errorf("the file system is not clean:\n%s", superblock)
	}
	contains(t, fixture.ReadFile(t, disk), "the-service-has-stopped\n", "the-hook-has-run\n")

	node.Type("ibboot stage\n")
	node.Wait(`staged Linux`)
	contains(t, run(`cat /sys/kernel/kexec_loaded; dmesg -n 7`), "0")
	node.Type("reboot\n")
	node.Wait(`reboot: Restarting system`)
	node.WaitExit()
}

func TestRestageKeepsItsKeysUnderLockdown(t *testing.T) {
	t.Parallel()
	site := fixture.NewSite(t)
	files := runningFiles(t, vm.RunningNode{Name: "one"}, "lockdown=integrity")
	// With no shim, a kernel trusts only the firmware's keys.
	key := vm.SnakeOil(t)
	dir, untrusted := t.TempDir(), files["vmlinuz"]
	runIn(t, dir, "sh", "-ec", `openssl pkey -in $0.key -passin pass:snakeoil -out db.key
		cp $1 debian; sbattach --remove debian; sbsign --key db.key --cert $0.pem --output resigned debian`, key, vm.Debian(t).Image)
	files["vmlinuz"] = fixture.ReadFile(t, dir+"/resigned")
	// A boot leaves the root image to the initrd, so this site has never signed it.
	small := maps.Clone(files)
	delete(small, vm.NodeImage)
	maps.Copy(files, site.Sign(small))
	f := vm.New(t)
	head := f.Head(vm.Servers{Machine: vm.Machine{Memory: 1024}, DNSMasq: reservedByMAC + vm.BootScript, Publish: files})
	node := debianNode(f, vm.Machine{Memory: 1536, Image: []string{"-key", site.Key}, Kernel: vm.Debian(t).Image, QEMU: []string{
		"-drive", "if=pflash,format=raw,readonly=on,file=" + fixture.Tool(t, "/usr/share/OVMF/OVMF_CODE_4M.fd"),
		"-drive", "if=pflash,format=raw,snapshot=on,file=" + fixture.Tool(t, "/usr/share/OVMF/OVMF_VARS_4M.snakeoil.fd"),
	}})
	run := comesUp(t, node, "one")
	refused := func(commands []string, why ...string) {
		t.Helper()
		for _, command := range commands {
			contains(t, run(piped("ibboot "+command)), append(why, "status 1 loaded 0")...)
		}
	}
	both := []string{"stage", "reboot"}

	contains(t, run(piped("ibboot stage")), "staged Linux", "1 warning", "the initrd will download the root image itself", "status 0 loaded 0")
	head.Publish(vm.Files{"vmlinuz.minisig": files[vm.Live+".minisig"]})
	refused(both, "bad-signature: ", "vmlinuz: it does not match its signature")

	head.Publish(site.Sign(vm.Files{"vmlinuz": untrusted}))
	refused(both, "kexec-refused: ", "does not know the key that signed the new one")
	head.Publish(site.Sign(vm.Files{"vmlinuz": files["vmlinuz"]}))

	head.Publish(vm.Files{"other.pub": fixture.ReadFile(t, fixture.NewSite(t).Key)})
	run(`curl -sO --output-dir /tmp ` + vm.HeadURL + `/other.pub; mv /run/ibboot/boot.json /tmp`)
	refused([]string{"reboot", "reboot -key /tmp/other.pub"}, "bad-signature: this node was booted by an image with keys")
	run(`mv /tmp/boot.json /run/ibboot`)

	rebootBy(t, node, `/live: staged, and unchanged, signed by key`)
	run = comesUp(t, node, "one")
	head.Run("rm /srv/boot.ipxe.minisig")
	refused([]string{"reboot"}, "bad-signature: ", "there is no signature")
}

var restages = flag.Int("restages", 3, "how many reboots TestRestageSoak makes")

// soakUnit has the node go on by itself, once the head names its next boot.
const soakUnit = `[Unit]
DefaultDependencies=no
Conflicts=shutdown.target
Before=shutdown.target
[Service]
ExecStart=/lab/soak
StandardOutput=tty
`

const soakScript = `#!/bin/sh
boot=$(sed 's/.*lab.boot=\([0-9]*\).*/\1/' /proc/cmdline)
until address=$(curl -sf -o /tmp/script -w '%{local_ip}' ` + vm.HeadURL + `/boot.ipxe); do sleep 0.5; done
echo "lab: up with image soak at $address, boot $boot"
until grep -q "lab.boot=$((boot + 1))$" /tmp/script; do curl -sf -o /tmp/script ` + vm.HeadURL + `/boot.ipxe; done
[ $((boot % 2)) = 1 ] || /lab/ibboot stage && /lab/ibboot reboot || echo restage failed
`

// To be quick, the system is Debian's dracut initrd alone, with its systemd, udev and
// systemd-networkd. Every other reboot is staged.
func TestRestageSoak(t *testing.T) {
	t.Parallel()
	script := func(boot int) vm.Files {
		const args = vm.FastBoot + " nokaslr root=/dev/none rd.neednet=1 rd.systemd.unit=basic.target rd.systemd.wants=soak.service rd.systemd.wants=systemd-networkd.service"
		return vm.Files{"boot.ipxe": fmt.Sprintf("#!ipxe\nkernel vmlinuz %s lab.boot=%d\ninitrd initrd\ninitrd added\nboot\n", args, boot)}
	}
	files := script(0)
	files["vmlinuz"], files["initrd"] = fixture.ReadFile(t, vm.Debian(t).Image), vm.DistroInitrd(t, vm.LiveNetworkd)
	files["added"] = fixture.Archive(t, vm.Files{
		"etc/systemd/system/soak.service": soakUnit, "lab/soak": soakScript, "lab/ibboot": fixture.ReadFile(t, fixture.Program(t, "./cmd/ibboot")),
	})
	f := vm.New(t)
	head := f.Head(vm.Servers{Machine: vm.Machine{Memory: 512}, Publish: files})
	node := debianNode(f, vm.Machine{})
	address := node.Wait(vm.Up).Match[2]
	for boot := 1; boot <= *restages; boot++ {
		began := time.Now()
		head.Publish(vm.Files{"new": script(boot)["boot.ipxe"]})
		head.Run("touch -t 202601010000 /srv/new; mv /srv/new /srv/boot.ipxe")
		if up := node.Wait(vm.Up + `|restage failed`).Match; up[2] != address || up[3] != fmt.Sprint(boot) {
			t.Fatalf("reboot %d, from %s: %s", boot, address, up[0])
		}
		t.Logf("reboot %d took %v", boot, time.Since(began).Round(time.Second))
	}
	if staged := len(node.Lines(`staged Linux`)); staged != (*restages+1)/2 {
		t.Errorf("%d of %d reboots were staged", staged, *restages)
	}
}

const slurmConf = `ClusterName=lab
SlurmctldHost=head(192.0.2.1)
SlurmUser=root
StateSaveLocation=/tmp/state
SlurmdSpoolDir=/tmp/spool
SlurmctldPidFile=/tmp/slurmctld.pid
SlurmdPidFile=/tmp/slurmd.pid
ProctrackType=proctrack/pgid
MpiDefault=none
MessageTimeout=60
RebootProgram=/lab/reboot
ResumeTimeout=600
NodeName=n1 NodeAddr=192.0.2.17
PartitionName=all Nodes=n1 Default=YES
`

func TestSlurmRebootsANodeIntoItsNextImage(t *testing.T) {
	t.Parallel()
	const munge = "mkdir -p /run/munge /var/log/munge /var/lib/munge /tmp/spool; cp /lab/hosts /etc; munged --force --key-file /lab/munge.key"
	slurm := vm.Files{
		"slurm.squashfs": vm.SlurmRoot(t), "slurm.conf": slurmConf, "cgroup.conf": "CgroupPlugin=cgroup/v1\n", "munge.key": fixture.Noise(64),
		"hosts": "192.0.2.1 head\n192.0.2.17 n1\n", "reboot": "#!/bin/sh\n/usr/bin/ibboot reboot || /bin/systemctl reboot\n",
	}
	image := func(name string) vm.RunningNode {
		return vm.RunningNode{Name: name, Files: slurm, Start: `mkdir /slurm; mount /lab/slurm.squashfs /slurm
			mount -t overlay -o lowerdir=/usr:/slurm/usr overlay /usr
			echo n1 >/proc/sys/kernel/hostname; echo ` + name + ` >/tmp/image
			systemd-run -q -E SLURM_CONF=/lab/slurm.conf sh -c '` + munge + `; exec slurmd -D -N n1 >/dev/console 2>&1'`}
	}
	f := vm.New(t)
	onHead := vm.Files{}
	for name, content := range slurm {
		onHead["/lab/"+name] = content
	}
	head := f.Head(vm.Servers{
		Machine: vm.Machine{Name: "head", Memory: 1280, Modules: []string{"loop", "squashfs", "overlay"}, Files: onHead},
		DNSMasq: reservedByMAC + vm.BootScript, Publish: runningFiles(t, image("one"), ""),
	})
	node := debianNode(f, vm.Machine{Memory: 2048})
	head.Run(`set -e; mkdir -p /slurm/lower /slurm/upper /slurm/root; cd /slurm; mount -t tmpfs tmpfs upper; mkdir upper/files upper/work
		mount -t squashfs -o loop /lab/slurm.squashfs lower; mount -t overlay -o lowerdir=lower,upperdir=upper/files,workdir=upper/work overlay root
		cd root; mkdir -p lab tmp/state etc; mount -o bind /lab lab; mount -o bind /dev dev; mount -t proc proc proc; cp /etc/passwd /etc/group etc; echo hosts: files >etc/nsswitch.conf`)
	inSlurm := func(command string) string {
		return `PATH=$PATH:/usr/sbin SLURM_CONF=/lab/slurm.conf chroot /slurm/root sh -c '` + command + `'`
	}
	head.Run(inSlurm(munge))
	head.Spawn(inSlurm("slurmctld -D"))
	comesUp(t, node, "one")
	state := func(want string) { head.Until(inSlurm("sinfo -h -o %T") + " | grep -x '" + want + "'") }
	state("idle")

	head.Publish(vm.Files{"new": image("two").Image(t)})
	head.Run("mv /srv/new /srv/" + vm.NodeImage)
	head.Run(inSlurm(`sbatch -o /dev/console --wrap "until curl -sf ` + vm.HeadURL + `/finish; do sleep 1; done; echo the job has finished on \$(cat /tmp/image)"`))
	state("allocated")
	head.Run(inSlurm("scontrol reboot ASAP nextstate=RESUME n1"))
	state("draining@") // the reboot is pending
	head.Publish(vm.Files{"finish": ""})
	node.Wait(`the job has finished on one`)
	comesUp(t, node, "two")
	state("idle")
	contains(t, head.Run(inSlurm("srun cat /tmp/image")), "two")
}
