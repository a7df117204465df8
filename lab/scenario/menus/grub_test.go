package menus

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/script/env/envtest"
	"github.com/ibboot/ibboot/internal/script/grub/grubtest"
	"github.com/ibboot/ibboot/lab/netns"
)

var grubCount = flag.Int("grub", 10, "the number of GRUB configs to generate")

func TestMain(m *testing.M) {
	netns.Isolate()
	m.Run()
}

// Both sides press Enter at the first menus that wait, and must need it as often.
func TestGeneratedGRUB(t *testing.T) {
	const enters = 2
	g, tally := startGRUB(t), map[string]int{}
	for i := range uint64(*grubCount) {
		t.Run(fmt.Sprint("seed=", *seed+i), func(t *testing.T) {
			configs := grubtest.Generate(*seed + i)
			g.publish(t, configs)
			want, wantEnters := g.boot(t, enters)

			r, keyboard := grubtest.NewRig(configs), &envtest.Keyboard{Keys: strings.Repeat("\r", enters), Broken: true}
			r.NoWait, r.Console, r.Pacer = false, keyboard, envtest.Pacer(1, true, r.Logf)
			err := r.Run(t.Context())
			if got, gotEnters := r.Result(err), enters-len(keyboard.Keys); got != want || gotEnters != wantEnters {
				t.Errorf("\nGRUB   %q after %d keys\nibboot %q after %d keys\n%s%v", want, wantEnters, got, gotEnters, &r.Log, err)
				for _, name := range slices.Sorted(maps.Keys(configs)) {
					t.Logf("-- %s --\n%s", name, configs[name])
				}
				return
			}
			if strings.Contains(want, "|") {
				want = "a kernel"
			}
			if wantEnters > 0 {
				want += " after Enter"
			}
			tally[want]++
		})
	}
	t.Logf("GRUB and ibboot agreed on: %v", tally)
}
