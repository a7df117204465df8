package systemdboot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env"
)

func sortEntries(entries []*entry) error {
	slices.SortFunc(entries, compareEntries)
	for i := 1; i < len(entries); i++ {
		if compareEntries(entries[i-1], entries[i]) == 0 { // the order in which the firmware lists them decides
			return fmt.Errorf("systemd-boot takes %s and %s for the same version", entries[i-1].file, entries[i].file)
		}
	}
	return nil
}

func compareEntries(a, b *entry) int {
	order := cmp.Or(falseFirst(a.spent, b.spent), falseFirst(a.sortKey == "", b.sortKey == ""))
	if order == 0 && a.sortKey != "" {
		order = cmp.Or(strings.Compare(a.sortKey, b.sortKey), strings.Compare(a.machineID, b.machineID), compareVersions(b.version, a.version))
	}
	return cmp.Or(order, compareVersions(b.id, a.id))
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// compareVersions is the order of the UAPI group's Version Format Specification.
func compareVersions(a, b string) int {
	isDigit := func(c byte) bool { return '0' <= c && c <= '9' }
	isIgnored := func(c byte) bool { return !isDigit(c) && !env.IsLetter(c) && strings.IndexByte("~-^.", c) < 0 }
	// take cuts a run of one kind of byte off both versions.
	take := func(in func(byte) bool) (runA, runB string) {
		runA, a = cutRun(a, in)
		runB, b = cutRun(b, in)
		return runA, runB
	}
	for {
		take(isIgnored)
		// A version that has one of these marks is older than one that lacks it.
		for _, mark := range []string{"~", "-", "^", "."} {
			if mark == "-" && (a == "" || b == "") {
				return strings.Compare(a, b)
			}
			var inA, inB bool
			a, inA = strings.CutPrefix(a, mark)
			if b, inB = strings.CutPrefix(b, mark); inA != inB {
				return falseFirst(inB, inA)
			}
		}
		runA, runB := take(isDigit)
		order := falseFirst(runA != "", runB != "")
		if runA == "" && runB == "" {
			runA, runB = take(env.IsLetter)
		} else {
			runA, runB = strings.TrimLeft(runA, "0"), strings.TrimLeft(runB, "0")
			order = cmp.Or(order, cmp.Compare(len(runA), len(runB)))
		}
		if order = cmp.Or(order, strings.Compare(runA, runB)); order != 0 {
			return order
		}
	}
}

func cutRun(s string, in func(byte) bool) (run, rest string) {
	n := 0
	for n < len(s) && in(s[n]) {
		n++
	}
	return s[:n], s[n:]
}
