package text

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestEscape(t *testing.T) {
	for in, want := range map[string]string{
		`rack 7 "é" C:\x`: `rack 7 "é" C:\x`,
		"a\r\nb\t":        `a\r\nb\t`,
		"\x1b[2J\x00":     `\x1b[2J\x00`,
		"\xff\u009b":      `\xff\u009b`,
		"\u202eabc\u2028": `\u202eabc\u2028`,
	} {
		if got := Escape(in); got != want {
			t.Errorf("Escape(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestClean(t *testing.T) {
	for _, saved := range []string{
		"a\n\nb\n",
		"a\r\n\r\nb\r\n",
		"a\r\rb\r",
		"a\r\r\n\r\r\nb\r\r\n",
		"\ufeffa\n\nb\n\x1a",
		"\xff\xfea\x00\r\x00\n\x00\n\x00b\x00\n\x00",
		"\xfe\xff\x00a\x00\n\x00\n\x00b\x00\n",
	} {
		if got := Clean([]byte(saved)); got != "a\n\nb\n" {
			t.Errorf("Clean(%q) = %q", saved, got)
		}
	}
}

func TestSize(t *testing.T) {
	for n, want := range map[int64]string{0: "0 B", 1023: "1023 B", 1536: "1.5 KiB", 128 << 20: "128.0 MiB", 5 << 29: "2.50 GiB"} {
		if got := Size(n); got != want {
			t.Errorf("Size(%d) = %q, want %q", n, got, want)
		}
	}
}

func TestNearest(t *testing.T) {
	choices := []string{"port", "pkey", "timeout", "on-fail"}
	for word, want := range map[string]string{"pkye": "pkey", "PORTS": "port", "onfail": "on-fail", "time": "timeout"} {
		if got := Nearest(word, choices); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", word, got, want)
		}
	}
}

func FuzzOutsideText(f *testing.F) {
	f.Add("a\r\n\x1b\xff")
	f.Add("\xff\xfe\x00\xd8\r")
	f.Fuzz(func(t *testing.T, s string) {
		safe := Escape(s)
		if !utf8.ValidString(safe) || strings.ContainsFunc(safe, unicode.IsControl) || Escape(safe) != safe {
			t.Errorf("Escape(%q) = %q", s, safe)
		}
		if clean := Clean([]byte(s)); strings.Contains(clean, "\r") {
			t.Errorf("Clean(%q) = %q", s, clean)
		}
	})
}
