package grub_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/payload/sniff/sample"
	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/grub"
	"github.com/ibboot/ibboot/internal/script/grub/grubtest"
)

const seeds = 150

var generated = flag.Uint64("generated", 4*seeds, "the number of configs that TestGeneratedConfigsAreNotRefused tries")

// outcome is all that a run shows: its result, its error with the line, and its requests.
func outcome(t *testing.T, files map[string]string) string {
	r := grubtest.NewRig(files)
	err := r.Run(t.Context())
	return fmt.Sprintln(r.Result(err), err, r.Requests)
}

func TestTheEditorChangesNothing(t *testing.T) {
	// In the generated configs, these lines start outside any quotes.
	indent := regexp.MustCompile(`(?m)^(linux|initrd|menuentry|submenu|set|export|function|source|configfile) `)
	editors := map[string]func(string) string{
		"CRLF":            func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"byte order mark": func(s string) string { return "\ufeff" + s },
		"tabs":            func(s string) string { return indent.ReplaceAllString(s, "\t \t$1\t") },
		"no last newline": func(s string) string { return strings.TrimSuffix(s, "\n") },
	}
	for seed := range uint64(seeds) {
		files := grubtest.Generate(seed, grub.Dialect{})
		want := outcome(t, files)
		for editor, save := range editors {
			saved := map[string]string{}
			for name, content := range files {
				saved[name] = save(content)
			}
			if got := outcome(t, saved); got != want {
				t.Errorf("seed %d with %s:\ngot  %swant %s", seed, editor, got, want)
			}
		}
		if !grub.IsConfig(files[grubtest.Config]) {
			t.Errorf("seed %d is not taken for a GRUB config", seed)
		}
	}
}

// The lab could not tell these ends, on which ibboot differs by design, from a
// disagreement with GRUB.
func TestGeneratedConfigsAreNotRefused(t *testing.T) {
	for seed := range *generated {
		dialect := grubtest.Dialect([]string{"upstream", "rhel9"}[seed%2])
		r := grubtest.NewRig(grubtest.Generate(seed, dialect))
		r.Dialect = dialect
		err := r.Run(t.Context())
		if errors.Is(err, env.ErrLoop) || strings.Contains(r.Log.String(), `"[["`) || strings.Contains(fmt.Sprint(err), "GRUB would start") {
			t.Errorf("seed %d: %v", seed, err)
		}
	}
}

// Any text comes through each kind of quoting, a variable and a function unchanged.
func TestQuotingKeepsText(t *testing.T) {
	const alphabet = "ab \t\"'\\$#{};|&<>*?=é"
	escape := func(s, special string) (out string) {
		for _, c := range s {
			if strings.ContainsRune(special, c) {
				out += `\`
			}
			out += string(c)
		}
		return out
	}
	for seed := range uint64(seeds) {
		rng, letters, s := rand.New(rand.NewPCG(seed, 0)), []rune(alphabet), ""
		for range 1 + rng.IntN(12) {
			s += string(letters[rng.IntN(len(letters))])
		}
		want := escape(s, `\'"`)
		if strings.Contains(s, " ") {
			want = `"` + want + `"`
		}
		for _, word := range []string{escape(s, alphabet), `"` + escape(s, `"\$`) + `"`, "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"} {
			wantResult(t, passing(`function f { v="$1"; }; f `+word, `"$v" `+word), booted+want+" "+want)
		}
	}
}

// checkRun checks that a config ends, in a kernel or in an error on one of its lines.
func checkRun(t *testing.T, config string) {
	grub.IsConfig(config)
	r := newRig(config)
	r.Dialect = grub.Dialect{} // which runs it as two
	r.Files["inner"] = "a=b\nmenuentry Inner { linux /k1; }\n"
	err := r.Run(t.Context())
	located, isLocated := errors.AsType[*env.Error](err)
	switch {
	case errors.Is(err, grubtest.ErrLeak), (err == nil) != (r.Booted != ""):
		t.Errorf("%v, and booted %q, from:\n%s", err, r.Booted, config)
	case err == nil || strings.Contains(err.Error(), "not a GRUB config"):
	case !isLocated || located.File == "" || located.Line < 0:
		t.Errorf("%v names no place, from:\n%s", err, config)
	}
}

func TestDamagedConfigs(t *testing.T) {
	for seed := range uint64(4 * seeds) {
		rng, config := rand.New(rand.NewPCG(seed, 1)), grubtest.Generate(seed, grub.Dialect{})[grubtest.Config]
		from := rng.IntN(len(config))
		checkRun(t, config[:from]+config[min(from+rng.IntN(20), len(config)):])
		checkRun(t, config[:from])
	}
}

func FuzzRun(f *testing.F) {
	for _, c := range grubtest.Cases {
		f.Add(c.Config)
	}
	f.Fuzz(checkRun)
}

// The same text is an early config and a syslinux config.
func FuzzOtherLanguages(f *testing.F) {
	for _, c := range grubtest.LoaderCases {
		f.Add(c.Early)
	}
	for _, c := range grubtest.Cases {
		f.Add(c.More["images/default"])
	}
	f.Fuzz(func(t *testing.T, text string) {
		r := newRig(inEntry("syslinux_configfile /old"))
		r.Files["old"] = text
		err := r.RunLoader(t.Context(), "grub.efi", string(sample.GRUB("/grub", text)))
		if errors.Is(err, grubtest.ErrLeak) || (err == nil) != (r.Booted != "") {
			t.Errorf("%v, and booted %q", err, r.Booted)
		}
	})
}

// BenchmarkEntries boots the last of many entries, by its id. The figures for an
// entry should not grow with their number.
func BenchmarkEntries(b *testing.B) {
	for _, n := range []int{50, 500, 5000} {
		var config strings.Builder
		fmt.Fprintf(&config, "set timeout=0\nset default=n%04d\n", n-1)
		for i := range n {
			fmt.Fprintf(&config, "menuentry 'Node %04d' --class os --id n%04[1]d {\n\tlinux /k0 ip=dhcp \"name=node %04[1]d\" $extra\n\tinitrd /i0\n}\n", i)
		}
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				r := newRig(config.String())
				if err := r.Run(b.Context()); err != nil || !strings.Contains(r.Booted, fmt.Sprintf("node %04d", n-1)) {
					b.Fatalf("%v: %s", err, r.Booted)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/entry")
		})
	}
}
