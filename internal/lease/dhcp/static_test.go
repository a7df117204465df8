package dhcp

import (
	"fmt"
	"strings"
	"testing"
)

var statics = map[string]string{
	"192.0.2.17/24": "192.0.2.17/24 [] [] ",
	" 192.0.2.17/255.255.0.0 , 192.0.2.1,192.0.2.53,192.0.2.54":                       "192.0.2.17/16, gateway 192.0.2.1 [192.0.2.53 192.0.2.54] [] ",
	"192.0.2.17/24,,192.0.2.53":                                                       "192.0.2.17/24 [192.0.2.53] [] ",
	"2001:DB8::17/64,fe80::1":                                                         "2001:db8::17/64, gateway fe80::1 [] [] ",
	"192.0.2.17:192.0.2.2:192.0.2.1:255.255.255.0:n1:ib0:OFF:192.0.2.53::192.0.2.123": "192.0.2.17/24, gateway 192.0.2.1 [192.0.2.53] [192.0.2.123] n1192.0.2.2",
	"[2001:db8::17]::[2001:db8::1]:64:n1::none":                                       "2001:db8::17/64, gateway 2001:db8::1 [] [] n1",
}

func TestStatic(t *testing.T) {
	for typed, want := range statics {
		l, err := ParseStatic(typed)
		if err != nil {
			t.Errorf("%q: %v", typed, err)
		} else if got := fmt.Sprintf("%v %v %v %s%s", l, l.DNS, l.NTP, l.HostName, l.NextServer); got != want {
			t.Errorf("%q: got %q, want %q", typed, got, want)
		}
	}
}

func TestBadStatic(t *testing.T) {
	for typed, want := range map[string]string{
		"192.0.2.17":                "lacks its subnet's length",
		"2001:db8::17":              "lacks its subnet's length",
		"192.0.2.17/33":             "neither a length from 1 to 32",
		"192.0.2.17/255.0.255.0":    "nor a subnet mask",
		"192.0.2.300/24":            `"192.0.2.300" is not an IP address`,
		"192.0.2.17/24,head":        `"head" is not an IP address`,
		"224.0.0.1/24":              "no host can have",
		"192.0.2.17/24,2001:db8::1": "different IP versions",
		":::::ib0:dhcp":             "write just dhcp",
		"2001:db8::17:::64:::::::":  "needs brackets",
		strings.Repeat("1", 2000):   "at most 1024 characters",
	} {
		if _, err := ParseStatic(typed); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", typed, err, want)
		}
	}
}

func FuzzStatic(f *testing.F) {
	for typed := range statics {
		f.Add(typed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		l, err := ParseStatic(typed)
		if err != nil {
			return
		}
		if again, err := ParseStatic(l.Addr.String()); err != nil || again.Addr != l.Addr {
			t.Errorf("%q became %v, and then %v: %v", typed, l, again, err)
		}
	})
}
