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
func Check(line string, mode Mode, link Link) (problems []Problem) {
	if !UsesPort(line) {
		return nil
	}
	add := func(next, format string, args ...any) {
		problems = append(problems, Problem{fmt.Sprintf(format, args...), next})
	}
	before, after := &editor{args: split(line)}, &editor{args: split(Prepare(line, mode, link).Cmdline)}
	for _, a := range before.args {
		if blacklist.MatchString(a.name) {
			for module := range strings.SplitSeq(strings.ReplaceAll(a.value, "-", "_"), ",") {
				if module == link.Driver || module == "ib_core" || slices.Contains(link.modules(), module) {
					add("take the module off that list", "%s= holds %s, which the port needs", a.name, module)
				}
			}
		}
	}

	p := after.findPort(link)
	ip, _ := before.value("ip")
	switch repairs := repairsFor(line, link); {
	case mode == Off && len(repairs) > 0:
		add("leave handoff at auto, or name the port's interface in ip=", "handoff is off, and %s cannot match an IPoIB interface", strings.Join(repairs, " "))
	case !before.withoutIPOff().needsNetwork():
	case ip == "off" || ip == "none":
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

// UsesPort reports whether the initrd has to bring up the boot port: because the
// arguments need a network, or because the initrd is the whole system.
func UsesPort(line string) bool {
	e := &editor{args: split(line)}
	root, _ := e.value("root")
	return rootInMemory.MatchString(root) || e.withoutIPOff().needsNetwork()
}

var rootInMemory = regexp.MustCompile(`^(|tmpfs|rootfs|initramfs|/dev/ram\d*)$`)

func (e *editor) withoutIPOff() *editor {
	return &editor{args: slices.DeleteFunc(slices.Clone(e.args), func(a arg) bool {
		return a.name == "ip" && (a.value == "off" || a.value == "none")
	})}
}

// repairsFor returns the arguments that Auto would replace, as they are written.
func repairsFor(line string, link Link) (args []string) {
	e := &editor{args: split(line)}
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
		if a.name == "ip" || a.name == "bootdev" || a.name == "BOOTIF" {
			args = append(args, a.name+"="+a.value)
		}
	}
	return strings.Join(args, " ")
}
