package ipxe

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/env/envtest"
)

const menu = `menu Method
item --gap Disks
item disk Local disk
item
item --default ram Stateless
item --key r rescue
`

func TestKeyboard(t *testing.T) {
	const choose = menu + "choose --timeout 5000 x || set x cancelled"
	const prompt = "prompt --key 0x02 --timeout 3000 Press Ctrl-B && set x yes || set x no"
	for _, c := range []struct {
		name, script, keys, want string
		takes                    time.Duration
	}{
		{"timeout", choose, "", "ram", 5 * time.Second},
		{"line noise", choose, "\x00\xff", "ram", 5 * time.Second},
		{"Enter", choose, "\r", "ram", 0},
		{"number", choose, "1\r", "disk", 0},
		{"number out of range", choose, "9\n", "ram", 0},
		{"arrows", choose, "\x1b[A\x1b[A\x1bOB\x1b[B\x1b[B\r", "rescue", 0},
		{"shortcut", choose, "r", "rescue", 0},
		{"Ctrl-C", choose, "\x03", "cancelled", 0},
		{"Escape", choose, "\x1b", "cancelled", 200 * time.Millisecond},
		{"--default", menu + "choose -d disk -t 100 x", "", "disk", 100 * time.Millisecond},
		{"unknown default", menu + "choose -d gone -t 100 x", "\r", "disk", 0},
		{"--retimeout", menu + "choose -t 100 -r 9000 x", "3", "rescue", 9 * time.Second},
		{"CRLF is one key", menu + "choose --keep y\nchoose x", "\r\n1\r\n", "disk", 0},
		{"prompt", prompt, "\x02", "yes", 0},
		{"prompt, another key", prompt, "b", "no", 0},
		{"prompt, no key", prompt, "", "no", 3 * time.Second},
		{"prompt for F12", "prompt --key 0x197e && set x yes", "\x1b[24~", "yes", 0},
		{"read edits", "set x abc\nread x", "\x7fd\r", "abd", 0},
		{"read afresh", "set x abc\nread x", "\x15z\r", "z", 0},
		{"read, no key", "set x abc\nread --timeout 1000 x ||", "", "abc", time.Second},
		{"form", "form\nitem y First\nitem x Second\npresent", "1\r2\r", "2", 0},
		{"sleep", "sleep 7 && set x slept", "keys", "slept", 7 * time.Second},
		{"sleep, Ctrl-C", "sleep 7 || set x woken", "\x03", "woken", 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, start := newRig(nil), time.Now()
			r.Unattended, r.Console = false, &envtest.Keyboard{Keys: c.keys}
			r.boot(t, c.script+"\nchain vmlinuz ${x}")
			equal(t, c.name, r.cmdline, c.want)
			equal(t, c.name, time.Since(start), c.takes)
		})
	}
}

func TestAKeyStopsTheCountdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(nil)
		r.Unattended, r.Console = false, &envtest.Keyboard{Keys: " "}
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		failsWith(t, "menu", r.runFile(ctx, t, "#!ipxe\n"+menu+"choose -t 100 x ||\nchain vmlinuz"), "line 8: choose: context deadline exceeded")
	})
}

func TestWithNoKeyboardOnlyATimeoutGoesOn(t *testing.T) {
	for _, console := range []env.Console{nil, &envtest.Keyboard{Broken: true}} {
		synctest.Test(t, func(t *testing.T) {
			node := func() *rig {
				r := newRig(nil)
				r.Unattended, r.Console = false, console
				return r
			}
			r := node()
			r.boot(t, menu+"prompt -t 100 || read -t 100 y || choose -t 100 x\nchain vmlinuz ${x}")
			equal(t, "choice", r.cmdline, "ram")
			for _, waits := range []string{menu + "choose x", "prompt Reinstall?", "read x", "login", "form\nitem x\npresent"} {
				failsWith(t, waits, node().run(t, waits+" ||\nchain vmlinuz"), "iPXE would wait for a person here")
			}
		})
	}
}

// An unattendedHost offers a shell that nobody takes.
type unattendedHost struct{ env.Host }

func (unattendedHost) Shell(context.Context) error { return errors.New("no key was pressed") }

func TestAScriptDoesNotGoOnPastAShellThatNobodyTook(t *testing.T) {
	r := newRig(nil)
	r.Host = unattendedHost{r.Host}
	err := r.run(t, "chain missing || goto rescue\n:rescue shell ||\n:install chain vmlinuz")
	failsWith(t, "the end", err, "line 3: shell: iPXE would wait for a person here, and no key was pressed")
	failsWith(t, "the cause", err, "line 2: chain: 404")
}

func TestAPlanShowsTheMenuAndNeverWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		got := newRig(nil).output(t, menu+"choose x\nsleep 60\nprompt -t 9000 || echo ${x}")
		equal(t, "output", got, "Method|     Disks|  1) Local disk|     |  2) Stateless|  3) rescue [r]|(a node would wait here for a choice)|chose Stateless|ram")
		equal(t, "time", time.Since(start), 0)
	})
}

func TestLoginHidesThePassword(t *testing.T) {
	r, k := newRig(nil), &envtest.Keyboard{Keys: "me\rs/cret\r"}
	r.Unattended, r.Console = false, k
	r.boot(t, "login\nchain http://${username}:${password:uristring}@h/vmlinuz")
	equal(t, "URL", r.urls(), "http://me:s%2Fcret@h/vmlinuz")
	equal(t, "console", k.Echoed+strings.Join(r.log, ""), "Username: me\r\nPassword: ******\r\n")
}
