package network

import (
	"bufio"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/lab/netns"
)

func TestADryRunThatLosesItsUserUndoesItsSetUp(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"hang-up", "closed pipe"} {
		t.Run(how, func(t *testing.T) {
			head, node := netns.Pair(t)
			head.Nginx(publish(t, stock), "location = /initrd { limit_rate 1k; }")
			head.Dnsmasq(pool, bootFile, "dhcp-option=option:mtu,1280")
			command := dryRun(t)
			cmd := exec.Command(command[0], command[1:]...)
			log, err := cmd.StderrPipe()
			check(t, err)
			check(t, node.Start(cmd))
			for lines := bufio.NewScanner(log); !strings.Contains(lines.Text(), "/kernel: "); {
				if !lines.Scan() {
					t.Fatal("the dry run ended before its download")
				}
			}
			if how == "hang-up" {
				check(t, cmd.Process.Signal(unix.SIGHUP))
			} else {
				check(t, log.Close())
			}
			// After the clean-up, its last words may end it by SIGPIPE.
			if cmd.Wait() == nil {
				t.Error("it went on to the end")
			}
			if left := state(node); left != "mtu 1500\n" {
				t.Errorf("left behind:\n%s", left)
			}
		})
	}
}
