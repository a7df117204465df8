package dhcp

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var searchLists = []struct {
	option, want string
	ok           bool
}{
	{"", "", true},
	{"\x01a\x07example\x00\x01b\xc0\x02", "a.example b.example", true},
	{"\x01a\x00\x01b\xc0\x00\x01c\xc0\x03\xc0\x07", "a b.a c.b.a c.b.a", true},
	{"\x01a\x00\x00\x00", "a", true},
	{"\x02n1", "n1", true},
	{"\x01a\x00\x01b\xc0\x03", "a", false}, // a pointer into its own name
	{"\xc0\x02\x01a\x00", "", false},       // a pointer ahead
	{"\x01a\x00\xc0", "a", false},
	{"\x01a\x00\x05b", "a", false},
	{"example.org", "", false},
	{strings.Repeat("\x01a", 128) + "\x00", "", false},
}

func TestDomains(t *testing.T) {
	for _, c := range searchLists {
		if got, ok := domains([]byte(c.option)); strings.Join(got, " ") != c.want || ok != c.ok {
			t.Errorf("%q: got %q, %v; want %q, %v", c.option, got, ok, c.want, c.ok)
		}
	}
}

// Each name is a label before an earlier name, which is given by a pointer.
func TestDomainsWithChainsOfPointers(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 200 {
		option, want, offsets := []byte("\x03org\x00"), []string{"org"}, []int{0}
		for range random.IntN(60) {
			label, parent := byte('a'+random.IntN(26)), random.IntN(len(want))
			want, offsets = append(want, string(label)+"."+want[parent]), append(offsets, len(option))
			option = append(option, 1, label, 0xc0|byte(offsets[parent]>>8), byte(offsets[parent]))
		}
		if got, ok := domains(option); !ok || !slices.Equal(got, want) {
			t.Fatalf("%q: got %q, %v; want %q", option, got, ok, want)
		}
	}
}

func FuzzDomains(f *testing.F) {
	for _, c := range searchLists {
		f.Add([]byte(c.option))
	}
	f.Fuzz(func(t *testing.T, option []byte) {
		names, _ := domains(option)
		for _, name := range names {
			if name == "" || len(name) > 253 {
				t.Fatalf("%q: accepted %q", option, name)
			}
		}
	})
}
