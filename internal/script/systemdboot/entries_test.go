package systemdboot

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/script/env/envtest"
)

func TestTheOrderOfVersions(t *testing.T) {
	oldestFirst := strings.Fields("~1 -1 a 5.9 6.1~rc1 6.1 6.1-9 6.1-21 6.1^p 6.1.0 6.1a 6.01b 6.10 18446744073709551616")
	for i, older := range oldestFirst {
		for _, newer := range oldestFirst[i+1:] {
			if compareVersions(older, newer) >= 0 || compareVersions(newer, older) <= 0 {
				t.Errorf("%s is not older than %s", older, newer)
			}
		}
	}
}

func FuzzCompareVersions(f *testing.F) {
	f.Add("6.1.0-9~rc^1", "6.1.0_09")
	f.Fuzz(func(t *testing.T, a, b string) {
		if compareVersions(a, a) != 0 || compareVersions(a, b) != -compareVersions(b, a) {
			t.Errorf("%q and %q have no one order", a, b)
		}
	})
}

func TestTheLayoutOfAFileDoesNotMatter(t *testing.T) {
	for seed := range uint64(200) {
		dice, source, want := envtest.NewDice(seed), "", map[string]string{}
		for range dice.IntN(6) {
			key, value, quote := dice.Name("key"), dice.Pick("a", "a b", `a="b c"`, "#", `\k`), dice.Pick("", `"`)
			source += dice.Maybe(20, "") + dice.Maybe(20, " # a b") + dice.Maybe(20, "lonely") +
				dice.Pick("", " ", "\t") + key + dice.Pick(" ", "\t", " \t ") + quote + value + quote + dice.Pick("\n", " \n", "\r\n", "\r")
			want[key] = value
		}
		if got := maps.Collect(pairs(source, " \t")); !maps.Equal(got, want) {
			t.Errorf("seed %d: %q gives the keys %q", seed, source, slices.Sorted(maps.Keys(got)))
		}
	}
}
