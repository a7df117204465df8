package ipxe

import (
	"errors"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/script/env"
	"github.com/ibboot/ibboot/internal/script/env/envtest"
)

const hostname, rootPath = 12, 17

func TestOutsideTextStaysInItsArgument(t *testing.T) {
	for _, c := range []struct {
		option            uint8
		value, args, want string
	}{
		{hostname, "n1 init=/bin/sh", "h=${hostname} z", "h=n1%20init=/bin/sh z"},
		{hostname, "a\"\n\xa0", "h=${hostname}", "h=a%22%0A%A0"},
		{hostname, "${mac}", "h=${hostname}", "h=${mac}"},
		{rootPath, "srv:/a,ro b", "root=nfs:${root-path}", "root=nfs:srv:/a,ro%20b"},
		{rootPath, "/srv/${mac:hexraw}", "root=${root-path}", "root=/srv/0002c9aa0011"},
		{rootPath, "quiet a=\"b c\"\n", "z ${root-path}", "z quiet a=\"b c\"%0A"},
	} {
		r := newRig(nil).option(c.option, c.value)
		r.boot(t, "set copy "+c.args+"\nchain vmlinuz ${copy}")
		equal(t, c.value, r.cmdline, c.want)
	}
	for _, args := range []string{"${hostname}", `"${hostname}"`, "${root-path}"} {
		err := newRig(nil).option(rootPath, "a ${hostname}").run(t, "chain vmlinuz "+args+" ||")
		failsWith(t, args, err, "may not start a kernel argument")
	}
}

func locked(value string) *rig {
	r := newRig(nil).option(hostname, value).option(rootPath, value)
	r.Locked = true
	return r
}

func TestALockedScriptCannotBeSteered(t *testing.T) {
	for _, c := range []struct{ value, script string }{
		{"single", "chain vmlinuz ${root-path}"},
		{"init", "chain vmlinuz ${root-path}=x"},
		{"break", "chain vmlinuz rd.${root-path}"},
		{"a init=/bin/sh", "chain vmlinuz root=${root-path}"},
		{"/bin/sh", "chain vmlinuz init=${root-path}"},
		{"a,b", "set copy ${root-path}\nset again ${copy}\nchain vmlinuz x=${again}"},
		{"20", "set h:hexraw ${root-path}\nchain vmlinuz x=${h:string}"},
		{"32", "set n:int8 0\ninc n ${root-path}\nchain vmlinuz x=${n:string}"},
		{"a%20b", "set u:uristring ${root-path}\nchain vmlinuz x=${u:string}"},
		{"debug", "set debug rd.break\nchain vmlinuz ${${root-path}}"},
		{"${debug}", "set debug a rd.break\nchain vmlinuz x=${root-path}"},
		{"${", "chain vmlinuz x=${root-path}enforcing=1}"},
		{"debug", "menu\nitem ${root-path}\nchoose x\ngoto ${x}\n:debug"},
		{"debug", "goto ${hostname}\n:debug"},
		{"exit", "${root-path}"},
		{"--allow", "imgtrust ${root-path}"},
		{"a", "initrd --name ${root-path} b"},
		{"args", "set ${root-path} x"},
		{"a", "initrd a\nimgfree ${root-path}"},
		{"a", "initrd a\nimgargs ${root-path} /x"},
		{"init", "initrd a /${root-path}\nchain vmlinuz"},
		{"a##params", "params\nimgfetch ${root-path}"},
	} {
		r := locked(c.value)
		// The first command that is refused must end the run, caught or not.
		if err := r.run(t, strings.ReplaceAll(c.script+"\n", "\n", " ||\n")); !errors.Is(err, env.ErrOutsideValue) {
			t.Errorf("%q with %q: %v (command line %q)", c.script, c.value, err, r.cmdline)
		}
	}
	failsWith(t, "shell", locked("").run(t, "shell"), "offers no shell")
	failsWith(t, "imgtrust", locked("").run(t, "imgtrust --allow"), "always needs signatures")

	r := locked("")
	r.Unattended, r.Console = false, &envtest.Keyboard{Keys: " rd.break\r"}
	if err := r.run(t, "set args quiet\nread args\nchain vmlinuz ${args}"); !errors.Is(err, env.ErrOutsideValue) {
		t.Errorf("typed arguments: %v", err)
	}
}

func TestALockedScriptMayUsePlainValues(t *testing.T) {
	r := locked("n01.example")
	r.boot(t, menu+`choose x && goto ${x}
:ram set base http://${next-server}/
iseq ${hostname} n01.example && set more quiet ||
initrd ${base}a?node=${hostname}
chain ${base}vmlinuz url=${base} ip=${ip}::${gateway}:${netmask}:${hostname} BOOTIF=01-${mac:hexhyp} ${more}`)
	equal(t, "command line", r.cmdline, "url=http://192.0.2.1/ ip=192.0.2.17::192.0.2.254:255.255.255.0:n01.example BOOTIF=01-00-02-c9-aa-00-11 quiet")
}

// Whatever a value holds, the boot is refused or has the shape that the script
// gave it.
func TestNoValueChangesTheShapeOfABoot(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pieces := []string{" ", "\t", "\n", "\xa0", `"`, "'", `\`, "${", "}", "$", "{", "two", "mac", "&", "#", "?", "=", "%", "20", "||", ";", "-", "a", "\x00"}
	booted := 0
	for i := range 400 {
		var value string
		for range 1 + random.IntN(4) {
			value += pieces[random.IntN(len(pieces))]
		}
		r := locked(value)
		r.Locked = i%2 == 0
		if err := r.run(t, "set two a b\ninitrd a?h=${hostname}&z=1\nchain vmlinuz h=${hostname} r=${root-path} z"); err != nil {
			if !r.Locked || !errors.Is(err, env.ErrOutsideValue) {
				t.Errorf("%q: %v", value, err)
			}
			continue
		}
		booted++
		args := strings.Fields(r.cmdline)
		if len(args) != 3 || args[2] != "z" || strings.Contains(r.cmdline, `"`) || strings.Contains(r.cmdline, "\xa0") {
			t.Errorf("%q gives the command line %q", value, r.cmdline)
		}
		if query, err := url.ParseQuery(r.requests[1].URL.RawQuery); err != nil || len(query) != 2 || query.Get("z") != "1" {
			t.Errorf("%q gives the URL %v", value, r.requests[1].URL)
		}
	}
	if booted < 200 {
		t.Errorf("only %d booted", booted)
	}
}
