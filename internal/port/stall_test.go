package port

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibboot/ibboot/smc"
)

func TestOnlyAnUnexplainedWaitIsAStall(t *testing.T) {
	active := port(smc.Active, 0xffff)
	healthy := Facts{Port: active, Group: &smc.Group{Gbps: 10, MTU: 2048, PortGbps: 40, PortMTU: 4096}}
	for name, explained := range map[string]Facts{
		"no link":       {Port: port(smc.Down)},
		"silent SM":     {Port: active, GroupErr: smc.ErrNoAnswer},
		"no group":      {Port: active, GroupErr: smc.ErrNoGroup},
		"failed lookup": {Port: active, GroupErr: errors.New("busy")},
		"slow port":     {Port: active, Group: &smc.Group{Gbps: 40, MTU: 2048, PortGbps: 10, PortMTU: 4096}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var s stall
			for i, step := range []struct {
				after time.Duration
				facts Facts
				want  bool
			}{
				{0, healthy, false},
				{stallTime, explained, false},
				{stallTime, explained, false},
				{stallTime, healthy, false}, // the kernel gets its full time again
				{stallTime - time.Second, healthy, false},
				{time.Second, healthy, true},
			} {
				time.Sleep(step.after)
				if got := s.lasts(step.facts); got != step.want {
					t.Errorf("%s, step %d: lasts = %v", name, i, got)
				}
			}
		})
	}
}
