package nodedesc

import (
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/report"
)

var morning = time.Date(2026, 3, 1, 9, 30, 0, 0, time.UTC)

func TestEveryCodeFitsAndIsReadBack(t *testing.T) {
	for _, code := range report.Codes {
		want := Stuck{code, 254, morning}
		text := Stuck{code, 254, morning.In(time.FixedZone("", 3600))}.String()
		if got, ok := Parse(text); !ok || got != want || len(text) >= 64 {
			t.Errorf("%q, of %d bytes, is read as %+v", text, len(text), got)
		}
	}
}

func TestAClockThatIsNotSetGivesNoTime(t *testing.T) {
	if got := (Stuck{report.NoSM, 1, time.Unix(45, 0)}).String(); got != "ibboot no-sm port=1" {
		t.Errorf("got %q", got)
	}
}

func TestParse(t *testing.T) {
	for text, want := range map[string]Stuck{
		"ibboot no-dhcp port=2 since=2026-03-01T09:30:00Z": {"no-dhcp", 2, morning},
		"ibboot no-dhcp": {Code: "no-dhcp"},
		"ibboot no-dhcp port=999 since=1970-01-01T00:00:45Z": {Code: "no-dhcp"},
		"ibboot no-dhcp x=y port=1 since=noon":               {Code: "no-dhcp", Port: 1},
		"ibboot newer-fault port=1":                          {Code: "newer-fault", Port: 1},

		"ibboot mlx5_0": {}, "ibboot hca": {}, "ibboot": {}, "ibboot  port=1": {}, "ibboot-1 no-sm": {},
		"n1 ibboot no-sm": {}, "ibboot \x1b[2J port=1": {}, "ibboot a;b port=1": {},
	} {
		if got, ok := Parse(text); got != want || ok != (want.Code != "") {
			t.Errorf("%q is read as %+v, %v", text, got, ok)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("ibboot no-dhcp port=2 since=2026-03-01T09:30:00Z")
	f.Add("ibboot no-sm since=9999-12-31T23:59:59-01:00")
	f.Fuzz(func(t *testing.T, text string) {
		s, ok := Parse(text)
		if !ok {
			return
		}
		if strings.ContainsFunc(s.Code, func(r rune) bool { return r != '-' && (r < 'a' || r > 'z') }) {
			t.Errorf("the code is %q", s.Code)
		}
		if again, ok := Parse(s.String()); !ok || again.Code != s.Code || again.Port != s.Port {
			t.Errorf("%+v is read back as %+v", s, again)
		}
		if _, err := s.Since.MarshalJSON(); err != nil {
			t.Error(err)
		}
	})
}
