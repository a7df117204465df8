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

func TestGeneratedGRUB(t *testing.T) {
	g := startGRUB(t, "paused.0", "/grub", "")
	compareGenerated(t, g, "grub.0", buildGRUB(t, "/grub", ""), nil)
}

// compareGenerated gives generated configs to a guest, and to ibboot with a binary
// that lies at a path. Arrange, if set, changes the files for both.
//
// Both press Enter at the first menus that wait, and must need it as often.
func compareGenerated(t *testing.T, g *grubGuest, path, binary string, arrange func(configs map[string]string)) {
	const enters = 2
	dialect, tally := dialectOf(t, binary), map[string]int{}
	for i := range uint64(*grubCount) {
		t.Run(fmt.Sprint("seed=", *seed+i), func(t *testing.T) {
			configs := grubtest.Generate(*seed+i, dialect)
			if arrange != nil {
				arrange(configs)
			}
			g.publish(t, configs)
			got, gotEnters, log := runLoader(t, configs, path, binary, enters)
			// Where ibboot says that GRUB is back at its menu, it must be, and gets no more keys.
			keys := enters
			if strings.Contains(log, grubtest.BackAtMenu) {
				keys = gotEnters
			}
			want, wantEnters := g.boot(t, keys)
			if got != want || gotEnters != wantEnters {
				t.Errorf("\nGRUB   %q after %d keys\nibboot %q after %d keys\n%s", want, wantEnters, got, gotEnters, log)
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
	t.Logf("GRUB (%v) and ibboot agreed on: %v", dialect, tally)
}

// runLoader returns what ibboot does with the configs, and how often it has taken Enter.
func runLoader(t *testing.T, configs map[string]string, path, binary string, enters int) (result string, pressed int, log string) {
	r, keyboard := grubtest.NewRig(maps.Clone(configs)), &envtest.Keyboard{Keys: strings.Repeat("\r", enters), Broken: true}
	r.Unattended, r.Console, r.Pacer = false, keyboard, envtest.Pacer(1, true, r.Env.Log)
	err := r.RunLoader(t.Context(), path, binary)
	return r.Result(err), enters - len(keyboard.Keys), fmt.Sprint(&r.Log, err)
}
