package dhcp

import (
	"strings"
	"testing"
)

func TestIdentities(t *testing.T) {
	const long = "ff:00:00:00:00:00:02:00:00:02:c9:00:00:02:c9:03:00:aa:00:11"
	for typed, want := range map[string][2]string{
		" Mellanox ":  {"MAC 00:02:c9:aa:00:11, client id " + long, "DUID " + long[15:]},
		"GUID":        {"MAC 00:02:c9:aa:00:11, client id 20:00:02:c9:03:00:aa:00:11", "DUID 00:03:00:20:00:02:c9:03:00:aa:00:11"},
		"mac":         {"MAC 00:02:c9:aa:00:11, client id 01:00:02:c9:aa:00:11", "DUID 00:03:00:01:00:02:c9:aa:00:11"},
		"rfc4390":     {"hardware type 32 with no MAC, client id " + long, "DUID " + long[15:]},
		"id:1:A-bC.0": {"MAC 00:02:c9:aa:00:11, client id 01:0a:bc:00", "DUID 00:03:00:01:0a:bc:00"},
		"0x010ABC00":  {"MAC 00:02:c9:aa:00:11, client id 01:0a:bc:00", "DUID 00:03:00:01:0a:bc:00"},
	} {
		scheme, err := ParseScheme(typed)
		id := InfiniBand(testGUID, scheme, nil)
		if got := [2]string{id.Describe(false), id.Describe(true)}; err != nil || got != want {
			t.Errorf("%q: got %q, %v; want %q", typed, got, err, want)
		}
	}
}

func TestBadSchemes(t *testing.T) {
	for typed, want := range map[string]string{
		"melanox":                 "did you mean mellanox?",
		"01::02":                  "bytes in hex",
		"":                        "bytes in hex",
		"01":                      "2 to 255 bytes, not 1",
		strings.Repeat("00", 256): "2 to 255 bytes, not 256",
	} {
		if _, err := ParseScheme(typed); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", typed, err, want)
		}
	}
}

func TestParseMAC(t *testing.T) {
	for _, typed := range []string{"00:02:C9:AA:00:11", "00-02-c9-aa-00-11", "0002.c9aa.0011", " 0002c9aa0011\r", "0:2:c9:aa:0:11"} {
		if got, err := ParseMAC(typed); err != nil || got.String() != "00:02:c9:aa:00:11" {
			t.Errorf("%q: got %v, %v", typed, got, err)
		}
	}
	if got, err := ParseMAC("0x0002c90300aa0011"); err == nil {
		t.Errorf("a GUID was read as the MAC %v", got)
	}
}

func FuzzScheme(f *testing.F) {
	f.Add("guid")
	f.Add("id:20:0:2:c9")
	f.Fuzz(func(t *testing.T, typed string) {
		if scheme, err := ParseScheme(typed); err == nil {
			if again, err := ParseScheme(string(scheme)); again != scheme {
				t.Errorf("%q became %q, and then %q: %v", typed, scheme, again, err)
			}
		}
	})
}
