// Package reporttest checks faults in tests.
package reporttest

import (
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/report"
)

// Expect checks a fault's code, that it has a next step, and that its words hold
// each of facts.
func Expect(t *testing.T, f *report.Fault, code string, facts ...string) {
	t.Helper()
	if f == nil || f.Code != code || len(f.Next) == 0 {
		t.Fatalf("got %#v, want %s with a next step", f, code)
	}
	words := f.Cause + "\n" + strings.Join(f.Next, "\n")
	for _, fact := range facts {
		if !strings.Contains(words, fact) {
			t.Errorf("%s lacks %q:\n%s", code, fact, words)
		}
	}
}
