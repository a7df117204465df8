package handoff

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A Problem is a reason why the booted system would not get the boot port.
type Problem struct{ Cause, Next string }

// Check returns what the hand-over cannot repair in a command line, for an
// InfiniBand link.
func Check(line string, mode Mode, link Link, system System) (problems []Problem) {
	if !UsesPort(line) {
		return nil
	}
	add := func(next, format string, args ...any) {
		problems = append(problems, Problem{fmt.Sprintf(format, args...), next})
	}
	before, after := newEditor(line), newEditor(Prepare(line, mode, link, system).Cmdline)
	after.system = system
	p := after.findPort(link)
	for _, a := range before.args {
		if blacklist.MatchString(a.name) {
			for module := range strings.SplitSeq(strings.ReplaceAll(a.value, "-", "_"), ",") {
				if module == link.Driver || module == "ib_core" || slices.Contains(p.modules(), module) {
					add("take the module off that list", "%s= holds %s, which the port needs", a.name, module)
				}
			}
		}
	}

	ip, _ := before.value("ip")
	switch repairs := repairsFor(line, link, system); {
	case mode == Off && len(repairs) > 0:
		add("leave handoff at auto, or name the port's interface in ip=", "handoff is off, and %s cannot match an IPoIB interface", strings.Join(repairs, " "))
	case !needsNetwork(line):
	case isOff(ip):
		add("take it out", "ip=%s turns off the network that the other arguments need", ip)
	case slices.ContainsFunc(after.values("ip"), func(value string) bool { return p.isMeantBy(parseIP(value)) }):
	case mode == Off:
		add("leave handoff at auto, or name the port's interface in ip=", "handoff is off, and the command line needs a network but does not name the port")
	default:
		add(fmt.Sprintf("to use the boot port, name %s or leave the device out; if that device is meant, nothing is wrong", p.name()),
			"the command line needs a network, and %s does not name the boot port, which is %s", before.choiceOfDevice(), p.name())
	}
	return problems
}

var blacklist = regexp.MustCompile(`^(modprobe\.|rd\.driver\.|module_)blacklist$`)

// repairsFor returns the arguments that Auto would replace, as they are written.
func repairsFor(line string, link Link, system System) (args []string) {
	e := newEditor(line)
	e.system = system
	e.infiniBand(Auto, link)
	for _, a := range e.args {
		if a.replacement != "" {
			args = append(args, line[a.start:a.end])
		}
	}
	return args
}

// choiceOfDevice returns the arguments that can choose an interface.
func (e *editor) choiceOfDevice() string {
	var args []string
	for _, a := range e.args {
		if a.name == "ip" || a.name == "bootdev" || a.name == "BOOTIF" || a.choosesEthernet() {
			args = append(args, a.name+"="+a.value)
		}
	}
	return strings.Join(args, " ")
}
