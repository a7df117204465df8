package grub

import (
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/script/env/envtest"
)

func TestTheOrderOfBLSNames(t *testing.T) {
	oldestFirst := strings.Fields("custom id-0-rescue id-5.14-70 id-5.14a-1 id-5.14.0~rc1-999 id-5.14.0-70.el9.0~x id-5.14.0-70.el9.0 id-5.14.0-427.2 " +
		"id-5.14.0-427.2+debug id-5.14.0-427.13 id-5.14.0+rt-1 id-6.1_503 id-6.9-1 id-6.10-1 id-18446744073709551616-1 other-1-1 3f-1-1")
	for i, older := range oldestFirst {
		for _, newer := range oldestFirst[i+1:] {
			if comparePackages(older, newer, 3, true) >= 0 || comparePackages(newer, older, 3, true) <= 0 {
				t.Errorf("%s is not older than %s", older, newer)
			}
		}
	}
}

func pieces(dice *envtest.Dice, most int, choices ...string) (s string) {
	for range dice.IntN(most + 1) {
		s += dice.Pick(choices...)
	}
	return s
}

func TestBLSNamesHaveOneOrder(t *testing.T) {
	for seed := range uint64(20) {
		dice, names := envtest.NewDice(seed), make([]string, 40)
		for i := range names {
			names[i] = pieces(dice, 6, "0", "1", "10", "a", "Z", "-", ".", "~", "+", "_")
		}
		order := func(a, b string) int { return comparePackages(a, b, 3, seed%2 == 0) }
		slices.SortFunc(names, order)
		for i, a := range names {
			for _, b := range names[i:] {
				if order(a, b) > 0 || order(a, b) != -order(b, a) {
					t.Fatalf("seed %d: %q and %q are out of order", seed, a, b)
				}
			}
		}
	}
}

func TestSettingsAreReadBack(t *testing.T) {
	for seed := range uint64(200) {
		dice, block, entry := envtest.NewDice(seed), "# GRUB Environment Block\n", ""
		var saved, written []setting
		for range dice.IntN(6) {
			s := setting{dice.Name("key"), pieces(dice, 5, "a", " ", "=", "#", `\`, "\n", "$")}
			block += dice.Maybe(20, "# a=b") + s.name + "=" + strings.NewReplacer(`\`, `\\`, "\n", "\\\n").Replace(s.value) + "\n"
			saved = append(saved, s)
			s.value = "v" + strings.ReplaceAll(s.value, "\n", "")
			entry += dice.Maybe(20, " # a b") + s.name + dice.Pick(" ", "  ", " \t") + s.value + dice.Pick("\n", "\r\n")
			written = append(written, s)
		}
		if got, ok := parseEnvBlock(block + "###"); !ok || !slices.Equal(got, saved) {
			t.Errorf("seed %d: %q gives %q", seed, block, got)
		}
		if got, _ := parseEnvBlock(block[:dice.IntN(len(block))]); !slices.Equal(got, saved[:len(got)]) {
			t.Errorf("seed %d: a part of %q gives %q", seed, block, got)
		}
		if got, cutAt, err := parseBLS(entry); err != nil || cutAt != 0 || !slices.Equal(got, written) {
			t.Errorf("seed %d: %q gives %q, %d, %v", seed, entry, got, cutAt, err)
		}
	}
}
