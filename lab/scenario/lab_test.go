package scenario

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/vm"
)

// The lab itself, without ibboot: if this fails, suspect the lab first.
func TestLabCarriesTraffic(t *testing.T) {
	t.Parallel()
	f := vm.New(t)
	f.Head(vm.Servers{Publish: vm.Files{"greeting": "hello"}})
	peer := f.System(vm.Machine{})
	peer.Run("ip address add 192.0.2.9/24 dev ib0 && ip link set ib0 up")
	peer.WaitCarrier("ib0")
	contains(t, peer.Until("wget -q -O - "+vm.HeadURL+"/greeting"), "hello")
	contains(t, peer.Run("ibnetdiscover"), vm.SwitchName)
}

// contains checks that text holds each of the parts.
func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// runIn runs a command in dir, as a user would, and returns all that it printed.
func runIn(t *testing.T, dir string, command ...string) string {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "MAKEFLAGS=", "MAKELEVEL=", "SUDO_USER=")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}
