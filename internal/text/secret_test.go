package text

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestHideSecrets(t *testing.T) {
	for message, want := range map[string]string{
		"http://head:9873/provision/00:02:c9:aa:00:11?stage=kernel: 4 KiB":       "",
		"(http://[fe80::1]:80/a, http://192.0.2.1:80/image@v2/k).":               "",
		"its SHA-256 is " + strings.Repeat("ab", 32) + "; why? a=b getty@tty1":   "",
		"file:///tmp/0123456789abcdef0123456789abcdef/s":                         "",
		`parse "http://root:hunter2@head/a?b=hunter2": bad`:                      `parse "http://***@head/a?b=***": bad`,
		"http://root:hun/ter2@head/a http://root:12#3@head http://root:?x@head/": "http://***@head/a http://***@head http://***@head/",
		"http://root:p@ss/word@head/a":                                           "http://***@head/a",
		"http://head:80/a?user=me@hunter2":                                       "http://***",
		`"http://root:hunt"...`:                                                  `"http://root:***"...`,
		"file:///tmp/root:hunter2@head/k":                                        "file:///tmp/***@head/k",
		"root:hunter2@head:3128":                                                 "***@head:3128",
		"file /tftp/k?mac=1;token=hunter2 not found":                             "file /tftp/k?mac=*** not found",
		"root=live:http://root:hunter2@head/a":                                   "***@head/a",
		"http://head/a;session=hunter2/b#hunter2":                                "http://head/a;session=***/b#***",
	} {
		if want == "" {
			want = message
		}
		if got := HideSecrets(message); got != want || HideSecrets(got) != got {
			t.Errorf("got %s and then %s, want %s", got, HideSecrets(got), want)
		}
	}
}

func TestBriefHidesBeforeItCuts(t *testing.T) {
	for s, want := range map[string]string{
		"vmlinuz-6.1.0-59-amd64":                             `"vmlinuz-6.1.0-59-amd64"`,
		"Zq8xK2mPvR7tW4nB9cLd3FhJ":                           `"***"`,
		"pin:int8=hunter2":                                   `"pin:int8=***"`,
		"k?hunter2 token=hunter2":                            `"k?*** token=***"`,
		"http://root:" + strings.Repeat("1", 100) + "@head/": `"http://***@head/"`,
	} {
		if got := Brief(s); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestNoPasswordOrValueSurvives(t *testing.T) {
	const odd = `/?#@:;&=%[]\'.,)1a`
	random := rand.New(rand.NewPCG(1, 2))
	noise := func(alphabet string) (s string) {
		for range random.IntN(4) {
			s += string(alphabet[random.IntN(len(alphabet))])
		}
		return s
	}
	for range 20000 {
		password := strings.Replace(noise(odd), "//", "/", 1) + // "root://" is a scheme
			"hunter" + noise(odd)
		value := noise("/?:;=%@1a") + "hunter" + noise("/?:;=%@1a")
		for _, url := range []string{"http://root:" + password + "@head/k", "root:" + password + "@head", "http://head:80/k?key=" + value} {
			if got := HideSecrets("at " + url + ": no"); strings.Contains(got, "hunter") {
				t.Fatalf("%s gives %s", url, got)
			}
		}
	}
}

func FuzzHideSecrets(f *testing.F) {
	f.Add("http://[::1]:80/a;b?c=d#e")
	f.Fuzz(func(t *testing.T, s string) {
		if got := HideWords(s) + HideSecrets("http://root:hunter2@head/"+s); strings.Count(got, "hunter2") > 2*strings.Count(s, "hunter2") {
			t.Errorf("%q gives %q", s, got)
		}
	})
}
