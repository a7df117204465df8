package scenario

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/vm"
)

// TestRunningSystem holds the commands for an administrator against the tools
// of infiniband-diags, in the same guest.
func TestRunningSystem(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	addLoops(f)
	partitions := vm.DefaultPartition + "storage=0x0010,ipoib:ALL=full;\n"
	for key := range 35 { // more than one block of the table holds
		partitions += fmt.Sprintf("p%d=%#x:ALL=limited;\n", key, 0x100+key)
	}
	head := f.Head(vm.Servers{Without: []vm.Service{vm.OpenSM}, Partitions: partitions, OpenSM: "sm_priority 9\nsm_sl 1"})
	// Debian 13's smpquery cannot open a port that is Down.
	shell := f.Shell(vm.Machine{Ports: 2, Programs: []string{fixture.Tool(t, "/usr/sbin/smpquery")}})
	step := func(name string, test func(*testing.T, *vm.Shell)) {
		t.Run(name, func(t *testing.T) { test(t, shell.For(t)) })
	}

	shell.Cable(2).Pull()
	shell.Cable(1).Train(ibswitch.Width2x, ibswitch.HDR)
	shell.Until("cd /sys/class/infiniband/*/ports; grep INIT 1/state && grep HDR 1/rate && grep DOWN 2/state")
	step("status without a subnet manager", statusAgreesWithSMPQuery)

	shell.Cable(1).Train(ibswitch.Width4x, ibswitch.QDR)
	shell.Until("grep QDR /sys/class/infiniband/*/ports/1/rate")
	head.Start(vm.OpenSM)
	head.WaitCarrier("ib0")
	shell.Until("grep ACTIVE /sys/class/infiniband/*/ports/1/state")
	step("status", statusAgreesWithSMPQuery)

	head.Run(`echo 0x8010 >/sys/class/net/ib0/create_child
		ip address add 198.51.100.1/24 broadcast + dev ib0.8010 && ip link set ib0.8010 up`)
	step("dry run", dryRunLeavesNoTrace)

	shell.Cable(2).Plug()
	step("dry run on an idle port", func(t *testing.T, shell *vm.Shell) { idlePortDrawsNoTraffic(t, f.For(t), shell, head.For(t)) })

	shell.Run(fmt.Sprintf("opensm -g %#x -p 2 -t 1000 -f /dev/console >/dev/console 2>&1 &", shell.Machine.PortGUID(1)))
	shell.Until("sminfo -D 0 | grep STANDBY")
	step("fabric", func(t *testing.T, shell *vm.Shell) { fabricAgreesWithIBNetDiscover(t, shell, head) })
}

func statusAgreesWithSMPQuery(t *testing.T, shell *vm.Shell) {
	var bySMP, bySysfs []map[string]any
	statusJSON(t, shell, "ibboot status -json", &bySMP)
	statusJSON(t, shell, "ibboot status -json -smp off", &bySysfs)
	if len(bySMP) != 2 || len(bySysfs) != 2 {
		t.Fatalf("want two ports, got %v and %v", bySMP, bySysfs)
	}
	for i := range bySMP {
		want := smpquery(t, shell, i+1)
		want["source"] = "smp"
		compareStatus(t, bySMP[i], want)

		want["source"] = "sysfs"
		delete(want, "mtu")
		delete(want, "supported_mtu")
		compareStatus(t, bySysfs[i], want)
	}
	contains(t, shell.Run("ibboot status"), fmt.Sprint(bySMP[0]["port_guid"]), vm.SwitchName)
}

func statusJSON(t testing.TB, shell *vm.Shell, command string, result any) {
	t.Helper()
	output := shell.Run(command + " 2>/dev/console")
	if err := json.Unmarshal([]byte(output), result); err != nil {
		t.Fatalf("%s: %v in\n%s", command, err, output)
	}
}

func compareStatus(t *testing.T, got map[string]any, want map[string]string) {
	t.Helper()
	for field, value := range want {
		if fmt.Sprint(got[field]) != value {
			t.Errorf("port %v from %v: %s is %v, but smpquery says %s", got["port"], got["source"], field, got[field], value)
		}
	}
}

// smpquery returns what that program says of a local port, under the names and
// in the spelling of ibboot status.
func smpquery(t *testing.T, shell *vm.Shell, port int) map[string]string {
	query := func(attribute string) string {
		return shell.Run(fmt.Sprintf("smpquery -P %d -D %s", port, attribute))
	}
	said := map[string]string{}
	fields := regexp.MustCompile(`(?m)^(\w+):\.+(.*)$`)
	for _, m := range fields.FindAllStringSubmatch(query("nodeinfo 0")+query(fmt.Sprint("portinfo 0 ", port)), -1) {
		said[m[1]] = m[2]
	}
	var keys []string
	for _, key := range regexp.MustCompile(`0x[0-9a-f]{4}\b`).FindAllString(query("pkeys 0"), -1) {
		if key != "0x0000" && key != "0x8000" {
			keys = append(keys, key)
		}
	}
	if said["LinkState"] == "Active" && len(keys) <= 32 {
		t.Errorf("the keys do not reach the table's second block: %v", keys)
	}
	want := map[string]string{
		"port": said["LocalPort"], "link_layer": "InfiniBand", "pkeys": fmt.Sprint(keys),
		"node_guid": said["Guid"], "port_guid": said["PortGuid"], "system_guid": said["SystemGuid"],
		"state": strings.Replace(said["LinkState"], "Initialize", "Initializing", 1), "physical_state": said["PhysLinkState"],
		"lid": said["Lid"], "lmc": said["LMC"], "sm_lid": said["SMLid"], "sm_sl": said["SMSL"],
		"gid": smpGID(t, said["GidPrefix"], said["PortGuid"]), "supported_mtu": said["MtuCap"],
	}
	if said["LinkState"] == "Down" {
		want["rate"] = "<nil>"
		return want
	}
	speeds := map[string]struct {
		name string
		gbps int
	}{"10.0 Gbps": {"QDR", 10}, "53.125 Gbps": {"HDR", 50}}
	speed, extended := speeds[said["LinkSpeedExtActive"]]
	if !extended {
		speed = speeds[said["LinkSpeedActive"]]
	}
	lanes, err := strconv.Atoi(strings.TrimSuffix(said["LinkWidthActive"], "X"))
	if err != nil {
		t.Fatal(err)
	}
	want["rate"] = fmt.Sprint(map[string]any{"width": lanes, "speed": speed.name, "gbps": lanes * speed.gbps})
	want["mtu"] = said["NeighborMTU"]
	return want
}

func smpGID(t *testing.T, prefix, guid string) string {
	raw, err := hex.DecodeString(strings.ReplaceAll(prefix+guid, "0x", ""))
	gid, ok := netip.AddrFromSlice(raw)
	if !ok {
		t.Fatalf("prefix %q and GUID %q: %v", prefix, guid, err)
	}
	return gid.String()
}

// snapshot prints what a dry run must leave as it was.
const snapshot = `cd /sys/class/net; grep . */flags */mtu */mode /proc/sys/net/ipv4/conf/*/arp_ignore /sys/kernel/kexec_loaded /etc/resolv.conf
	ip -4 -oneline address; ip -4 route show table all; hostname`

// joinOnce lets the kernel lower an interface's MTU to its group's, which it does
// at the first join, whoever raised the interface.
func joinOnce(shell *vm.Shell, name string) {
	shell.Run("ip link set " + name + " up")
	shell.WaitCarrier(name)
	shell.Run("ip link set " + name + " down")
}

func dryRunLeavesNoTrace(t *testing.T, shell *vm.Shell) {
	joinOnce(shell, "ib0")
	shell.Run("echo nameserver 203.0.113.53 >/etc/resolv.conf")

	dryRun := func(flags string) {
		t.Helper()
		before := shell.Run(snapshot)
		var plan struct {
			Action, Cmdline string
			Kernel          struct{ SHA256 string }
		}
		statusJSON(t, shell, "ibboot boot -dry-run -json "+flags, &plan)
		if plan.Action != "boot" || !strings.Contains(plan.Cmdline, vm.Cmdline) || plan.Kernel.SHA256 != fixture.Hash(vm.Target(t)) {
			t.Errorf("%q: got %+v", flags, plan)
		}
		if after := shell.Run(snapshot); after != before {
			t.Errorf("%q changed the system from\n%s\nto\n%s", flags, before, after)
		}
	}
	dryRun("-mtu 1500")
	dryRun("-pkey 10 -mode connected -url http://198.51.100.1/boot.ipxe")
	shell.Wait(`ib0\.8010 is up in connected mode`)

	shell.Run(`ip link set ib0 mtu 2000 up && ip address add 192.0.2.50/24 dev ib0 && ip route add default via 192.0.2.254`)
	dryRun("-mode connected -mtu 9000")
	shell.Run("ping -c 1 " + vm.HeadIP)
}

// idlePortDrawsNoTraffic raises port 2 beside a port 1 that is in service.
func idlePortDrawsNoTraffic(t *testing.T, f *vm.Fabric, shell *vm.Shell, head *vm.Head) {
	joinOnce(shell, "ib1")
	before := shell.Run(snapshot)
	head.Stop(vm.DNSMasq)
	shell.CatchUp()
	shell.Spawn("ibboot boot -dry-run -port ib1 -timeout 10m & echo $! >/run/dry-run.pid; wait $!")
	shell.Wait("ib1 is up")

	stop := f.Record(ibswitch.And(ibswitch.From(shell.Adapter), func(p ibswitch.Packet) bool {
		const arp = "\x08\x06"
		return strings.HasPrefix(string(p.Payload()), arp)
	}))
	head.Run("ip neighbour flush dev ib0 && ping -c 2 192.0.2.50")
	senders := map[uint16]bool{}
	for _, p := range stop() {
		senders[p.SLID()] = true
	}
	if len(senders) != 1 {
		t.Errorf("ARP came from the ports with LIDs %v, want one", senders)
	}

	shell.Run("kill $(cat /run/dry-run.pid)")
	shell.Wait("exit status 1")
	if after := shell.Run(snapshot); after != before {
		t.Errorf("an interrupted dry run changed the system from\n%s\nto\n%s", before, after)
	}
}
