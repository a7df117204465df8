//go:build slow

package scenario

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
	"github.com/ibboot/ibboot/lab/vm"
)

// registerRacks turns the list of adapters into reservations. A node's
// name and address follow from where it is cabled.
const registerRacks = `ibboot nodes -all -json | jq -r '.[] | select(.switch_name | test("^rack[1-4]$"))
    | (.switch_name[4:] | tonumber) as $r
    | "\(.mac),set:rack\($r),192.0.2.\(50 * $r + .switch_port),r\($r)n\(.switch_port)"' >/etc/dnsmasq.hosts`

// TestFirstBootOfACluster follows docs/first-boot.md, and logs what that page shows.
func TestFirstBootOfACluster(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	head := headWithIbboot(t, f, vm.Servers{
		Machine: vm.Machine{Programs: []string{"jq"}},
		Without: []vm.Service{vm.OpenSM, vm.DNSMasq},
		Publish: vm.Files{"gpu.ipxe": "#!ipxe\nkernel kernel " + vm.Cmdline + "\ninitrd gpu-initrd\nboot\n"},
	})
	var racks []*ibswitch.Node
	for i := range uint64(2) {
		rack := f.AddSwitch(fmt.Sprint("rack", i+1), vm.SwitchGUID+1+i, 4)
		f.Connect(f.FreePort(), rack.Port(4))
		racks = append(racks, rack)
	}
	powerOn := func(rack, port int) *vm.Guest {
		return f.Node(vm.Machine{At: []*ibswitch.Port{racks[rack-1].Port(port)}, Args: "ibboot.syslog=" + vm.HeadIP})
	}
	show := func(command string) string {
		output, _ := head.Try(command)
		t.Logf("\n# %s\n%s", command, output)
		return output
	}

	first, gpus := powerOn(1, 1), []*vm.Guest{powerOn(2, 1), powerOn(2, 2)}
	for _, node := range append(gpus, first) {
		node.Wait(published + `"ibboot no-sm `)
	}
	contains(t, show("ibboot nodes"), "no-sm: 3 adapters", "WHOLE FABRIC")
	show("ibboot nodes -all")
	contains(t, show(registerRacks+"; cat /etc/dnsmasq.hosts"), "00:02:c9:a0:00:21,set:rack1,192.0.2.51,r1n1\n", ",set:rack2,192.0.2.102,r2n2\n")
	late := powerOn(1, 2)

	// Only rack 1's config is tried, and rack 2's has a mistake.
	contains(t, show("ibboot plan -guid "+portGUID(first, 1)+" -memory 256M "+vm.HeadURL+"/boot.ipxe"), vm.Cmdline, "verdict")

	summary := f.Next(func(p ibswitch.Packet) bool { return bytes.Contains(p.IP(), []byte(`result="fetch-failed"`)) })
	head.Start(vm.OpenSM)
	const dhcp = "dhcp-range=192.0.2.0,static\ndhcp-hostsfile=/etc/dnsmasq.hosts\n" +
		"dhcp-boot=tag:rack1," + vm.HeadURL + "/boot.ipxe\ndhcp-boot=tag:rack2," + vm.HeadURL + "/gpu.ipxe\n"
	head.Restart(vm.DNSMasq, dhcp)
	first.Boots(vm.Cmdline)
	first.PowerOff()
	const ipAndUDPHeaders = 28
	datagram := string(head.Await("an attempt's summary by syslog", summary).IP()[ipAndUDPHeaders:])
	t.Logf("\n%s", datagram)
	contains(t, datagram, `port_guid="0x0002c903`, `switch_name="rack2" switch_port="`, `stage="files" code="fetch-failed"`)

	for _, node := range gpus {
		node.Wait(published + `"ibboot fetch-failed `)
	}
	late.Wait(published + `"ibboot no-dhcp `)
	contains(t, show("ibboot nodes"), "fetch-failed: 2 adapters", `WHOLE SWITCH: all 2 adapters that answer on "rack2"`, "no-dhcp: 1 adapter")
	contains(t, show("ibboot plan -guid "+portGUID(gpus[0], 1)+" "+vm.HeadURL+"/gpu.ipxe"), "fetch-failed", "gpu-initrd")

	head.Spawn("ibboot nodes -watch | tee /tmp/watch")
	head.Wait(`3 stuck`)
	head.Run("cp /srv/initrd /srv/gpu-initrd; " + registerRacks)
	head.Restart(vm.DNSMasq, dhcp)
	for _, node := range append(gpus, late) {
		node.Boots(vm.Cmdline)
		node.PowerOff()
	}
	head.Until("grep ' 0 stuck.*everything answered' /tmp/watch")
	show("cat /tmp/watch")
}
