package swarm

import (
	"strings"
	"testing"
)

func TestParseServer(t *testing.T) {
	for given, want := range map[string]string{
		"head": "head:6880", "head.example:7000": "head.example:7000", "192.0.2.1": "192.0.2.1:6880",
		"2001:db8::1": "[2001:db8::1]:6880", "[2001:db8::1]": "[2001:db8::1]:6880", "[2001:db8::1]:7": "[2001:db8::1]:7",
		"": "", ":7": "", "head:": "", "head:0": "", "head:65536": "", "http://head": "", "a,b": "", "a b": "", "user@head": "",
	} {
		if got, err := ParseServer(given); got != want || (err != nil) != (want == "") {
			t.Errorf("%q gives %q, %v", given, got, err)
		}
	}
}

func FuzzParseServer(f *testing.F) {
	f.Add("[2001:db8::1]:7")
	f.Fuzz(func(t *testing.T, given string) {
		if once, err := ParseServer(given); err == nil {
			if twice, err := ParseServer(once); twice != once {
				t.Errorf("%q gives %q, and that gives %q, %v", given, once, twice, err)
			}
		}
	})
}

func FuzzReports(f *testing.F) {
	f.Add(`{"PieceSize":300,"Pieces":[0]}{"Pieces":[3,1]}{"Done":true}`)
	f.Fuzz(func(t *testing.T, reports string) {
		e := &process{size: 1000, arrived: func(int) {}, started: make(chan struct{}), whole: make(chan struct{})}
		err := e.follow(strings.NewReader(reports))
		ranges, _ := e.Good()
		end := int64(-1)
		for _, r := range ranges {
			if r.Start <= end || r.End <= r.Start || r.End > e.size {
				t.Fatalf("the good ranges are %v, after %v", ranges, err)
			}
			end = r.End
		}
	})
}
