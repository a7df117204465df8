package ipxe

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/text"
)

// survive runs any script with any outside bytes. It must end, close its files,
// and print nothing that could drive a terminal.
func survive(t *testing.T, script, outside string, lock bool) {
	r := newRig(nil)
	for _, code := range []uint8{12, 17, 43, 119, 175} {
		r.option(code, outside)
	}
	r.Locked, r.Node.Sys = lock, sysOf(files{"firmware/dmi/tables/DMI": outside})
	if err := r.run(t, script); err != nil {
		r.log = append(r.log, err.Error())
	}
	for _, line := range r.log {
		equal(t, "a line of the log", line, text.Escape(line))
	}
	if strings.ContainsAny(r.cmdline, "\x00") {
		t.Errorf("the command line is %q", r.cmdline)
	}
}

func FuzzRun(f *testing.F) {
	f.Add(menu+"choose -t 1 x && goto ${x}\n:ram initrd a /a mode=1\nchain vmlinuz h=${hostname}", "n 1", true)
	f.Add("echo ${uuid} ${asset} ${smbios/1.0.2} ${dnssl} ${43.1} ${priority}", smbiosTable, false)
	f.Add("set i:int8 0\n:l inc i\niseq ${i} 3 || goto l\nparams\nparam a ${${i}:hex}\nimgfetch ../a##params", "\x01\x01\x05", false)
	f.Fuzz(survive)
}

func TestRandomScriptsEnd(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	names := commandNames()
	words := strings.Fields(`a vmlinuz gone x x:int8 net0 net0/ip priority 1 -1 0x -- - -n -k --keep --name --timeout=1
		${x} ${none} ${hostname} ${root-path} ${${x}} ${175.1} ${ } l :l ## a##params data:,a data:;base64,${hostname} http://[ ? / 192.0.2.9`)
	for i := range 600 {
		script := ":l\n"
		for range 6 {
			script += names[random.IntN(len(names))]
			for range random.IntN(4) {
				script += " " + words[random.IntN(len(words))]
			}
			script += " ||\n"
		}
		survive(t, script, "\x01\x01-\x1b", i%2 == 0)
	}
}

// The operators are checked against the plainest model of them.
func TestOperatorsRunLeftToRight(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	for range 300 {
		line, want, ok := "", "", true
		for i := range 1 + random.IntN(8) {
			operator := []string{"&&", "||", ";"}[random.IntN(3)]
			command := []string{"iseq a b", "", fmt.Sprint("set x ${x}", i)}[random.IntN(3)]
			line += fmt.Sprintf(" %s %s", operator, command)
			if operator == "&&" && !ok || operator == "||" && ok {
				continue
			}
			if ok = command != "iseq a b"; strings.HasPrefix(command, "set") {
				want += fmt.Sprint(i)
			}
		}
		equal(t, line, newRig(nil).output(t, line+" && echo ${x} true || echo ${x} false"), fmt.Sprint(want, " ", ok))
	}
}
