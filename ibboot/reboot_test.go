package ibboot

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/script/env/envtest"
)

type typist struct{ envtest.Keyboard }

func (*typist) Shell(context.Context) error { return nil }

func TestOnlyARebootThatNoKeyChoseIsHeld(t *testing.T) {
	for _, c := range []struct {
		config, keys string
		delay        time.Duration
		want         string
	}{
		{"#!ipxe\nreboot", "", time.Minute, "asked-to-reboot"},
		{"set timeout=0\nmenuentry a { reboot; }", "", time.Minute, "asked-to-reboot"},
		{"#!ipxe\nprompt --timeout 1 || reboot", "\x00\xff", time.Minute, "asked-to-reboot"},
		{"#!ipxe\nprompt --timeout 1000 && reboot", "x", time.Minute, ""},
		{"#!ipxe\nreboot", "", 0, ""},
		{"#!ipxe\npoweroff", "", time.Minute, ""},
	} {
		r := newTrial(t, map[string]string{"boot": c.config})
		s, err := newSettings(Config{RebootDelay: c.delay, Terminal: &typist{envtest.Keyboard{Keys: c.keys}}}, image.Config{})
		if err != nil {
			t.Fatal(err)
		}
		status := s.log.Status("mlx5_0/1")
		o, err := leasedMachinePort{heldLease: &r.lease, cfg: s, status: status}.attempt(t.Context(), onlyTurn)
		if code, _ := status.Holdup(); err != nil || o.held != (c.want != "") || code != c.want {
			t.Errorf("%+v gives %+v, %v, and the holdup %q", c, o.Result, err, code)
		}
	}
}

func TestARebootIsObeyedAfterTheDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, err := New(Config{RebootDelay: 10 * time.Minute})
		if err != nil {
			t.Fatal(err)
		}
		began, rounds := time.Now(), 0
		for held := true; held && err == nil; rounds++ {
			held, err = l.holdReboot(t.Context())
		}
		if err != nil || time.Since(began) != 10*time.Minute || rounds < 20 || rounds > 45 {
			t.Errorf("the reboot came after %v and %d rounds: %v", time.Since(began), rounds, err)
		}
	})
}
