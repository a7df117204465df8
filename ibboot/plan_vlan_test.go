package ibboot_test

import (
	"net"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/ibboot"
)

func TestAPlanFollowsVcreateOnlyOnEthernet(t *testing.T) {
	const script = "#!ipxe\nvcreate --tag 100 net0\ndhcp net0-100\nchain /vmlinuz ${netX/ifname} ${net0-100/mac}\n"
	q := ibboot.Question{BootFile: serve(t, map[string]string{"/s": script}) + "/s"}
	result, err := ibboot.Plan(t.Context(), ibboot.Config{MAC: net.HardwareAddr{2, 0, 0, 0, 0, 1}}, q)
	if err != nil || result.Cmdline != "net0-100 02:00:00:00:00:01" {
		t.Errorf("with a MAC: got %+v, %v", result, err)
	}
	q.GUID = 0x0002c90300aa0011
	if _, err = ibboot.Plan(t.Context(), ibboot.Config{}, q); err == nil || !strings.Contains(err.Error(), "pkey option") {
		t.Errorf("with a GUID: got %v", err)
	}
}
