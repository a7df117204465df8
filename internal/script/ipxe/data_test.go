package ipxe

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/script/env"
)

func TestDataURLs(t *testing.T) {
	for location, want := range map[string]string{
		"data:,":                        "",
		"DATA:text/plain,a,b?c+d":       "a,b?c+d",
		"data:,a%20b%0a100%":            "a b\n100%",
		"data:,a#b":                     "a",
		"data:,a%00b":                   "a",
		"data:;BASE64,YQBi":             "a\x00b",
		"data:a/b;c=d;base64,Y%20Q%3D=": "a",
		"data:,${hostname}.${mac}":      "n%201#x.00:02:c9:aa:00:11",
	} {
		r := newRig(nil).option(hostname, "n%201#x")
		r.boot(t, "initrd "+location+" /f\nchain vmlinuz")
		equal(t, location, fmt.Sprint(r.initrds), "["+want+">/f,0,0]")
		equal(t, location, r.urls(), "http://192.0.2.1/vmlinuz")
	}
	for script, want := range map[string]string{
		"initrd data:hunter2":                 "needs a comma",
		"initrd data:;base64,hunter2":         "illegal base64",
		"initrd data:,hunter2#sha256=00":      "takes no digest",
		"initrd data:${hostname},hunter2":     "may not come before the comma",
		"chain data:,%23!ipxe%0Akernel%20k":   "is relative",
		"initrd data:,hunter2\nimgstat\nexit": "exit",
	} {
		r := newRig(nil)
		err := r.run(t, script)
		failsWith(t, script, err, want)
		if shown := fmt.Sprint(err, r.log); strings.Contains(shown, "hunter2") {
			t.Errorf("the content is shown: %s", shown)
		}
	}
}

func TestADataURLKeepsOutsideTextOutside(t *testing.T) {
	const value = "n1 init=/bin/sh"
	r := newRig(nil).option(hostname, value)
	r.boot(t, "imgset h data:,${hostname}\nimgset args data:,a%20b\nchain vmlinuz h=${h} ${args}")
	equal(t, "command line", r.cmdline, "h=n1%20init=/bin/sh a b")

	packed := base64.StdEncoding.EncodeToString([]byte(gzipped(t, value)))
	for script, value := range map[string]string{
		"chain data:,%23!ipxe%0Achain%20http://192.0.2.1/vmlinuz%20h=${hostname} ||":      value,
		"imgextract --name z data:;base64,${hostname}\nimgset a z\nchain vmlinuz ${a} ||": packed,
		"imgset a ${hostname}\nchain vmlinuz ${a} ||":                                     "data:,single",
	} {
		if err := newRig(nil).option(hostname, value).run(t, script); !errors.Is(err, env.ErrOutsideValue) {
			t.Errorf("%q gives %v", script, err)
		}
	}
}

func TestADataURLIsAsSignedAsItsScript(t *testing.T) {
	for _, c := range []struct{ value, script string }{
		{"data:,%23!ipxe", "chain ${root-path} ||"},
		{"data:,x", "initrd ${root-path} /init ||"},
		{"a", "initrd data:,${root-path} /init ||"},
		{"ta:,x", "initrd da${root-path} /init ||"},
	} {
		if err := locked(c.value).run(t, c.script); !errors.Is(err, env.ErrOutsideValue) {
			t.Errorf("%q with %q gives %v", c.script, c.value, err)
		}
	}

	// A script that only HTTPS vouches for can leave a setting for a signed one.
	for first, wantScriptOnly := range map[string]bool{"set x y": false, "chain unsigned": true} {
		r := locked("")
		r.files["unsigned"] = "#!ipxe\nset x y"
		r.host.OnFetch = func(ctx context.Context, req env.Request) (*payload.File, error) {
			file, err := r.fetch(ctx, req)
			file.ScriptOnly = req.URL.Path == "/unsigned"
			return file, err
		}
		r.host.OnBoot = func(ctx context.Context, e payload.Entry, node env.Node) error {
			equal(t, first, e.Initrds[0].File.ScriptOnly, wantScriptOnly)
			return r.load(ctx, e, node)
		}
		r.boot(t, first+"\nimgset args data:,a%20b\ninitrd data:,${x} /init\nchain vmlinuz ${args}")
		equal(t, first, r.cmdline, "a b")
	}
}

func roundTrip(t *testing.T, content []byte) {
	locations := []string{"data:;base64," + base64.StdEncoding.EncodeToString(content)}
	if !strings.Contains(string(content), "\x00") {
		locations = append(locations, "data:,"+url.PathEscape(string(content)))
	}
	for _, location := range locations {
		got, err := decodeData(env.Mark(location, env.Own))
		equal(t, location, fmt.Sprintf("%q %v", got, err), fmt.Sprintf("%q <nil>", content))
	}
	if got, err := decodeData(env.Mark(dataScheme+string(content), env.Own)); err == nil && len(got) > len(content) {
		t.Errorf("%q grows to %q", content, got)
	}
}

func TestAnyContentFitsADataURL(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 10))
	for range 500 {
		content := make([]byte, random.IntN(12))
		for i := range content {
			content[i] = "%#,;= \x00\xffa2"[random.IntN(10)]
		}
		roundTrip(t, content)
	}
}

func FuzzDataURL(f *testing.F) {
	f.Add([]byte(";base64,YQ%3D=#x"))
	f.Fuzz(roundTrip)
}
