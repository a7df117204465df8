package handoff

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/text"
)

// An arg is one of the kernel's arguments, and where it stands.
type arg struct {
	name, value string
	start, end  int
	replacement string
}

// split returns the arguments as the kernel sees them. It stops at "--", after
// which they are init's, and at a quote that is never closed.
func split(cmdline string) []arg {
	var args []arg
	start, quoted := 0, false
	for i, c := range []byte(cmdline + " ") {
		quoted = quoted != (c == '"')
		if quoted || c != ' ' && (c < '\t' || c > '\r') {
			continue
		}
		word := strings.ReplaceAll(cmdline[start:i], `"`, "")
		if word == "--" {
			break
		}
		if i > start {
			name, value, _ := strings.Cut(word, "=")
			args = append(args, arg{name: name, value: value, start: start, end: i})
		}
		start = i + 1
	}
	return args
}

// An editor gathers changes to a command line.
type editor struct {
	args         []arg
	added, notes []string
}

// values returns the value of each argument of that name.
func (e *editor) values(name string) []string {
	var values []string
	for _, a := range e.args {
		if a.name == name {
			values = append(values, a.value)
		}
	}
	return values
}

// value returns the last of values, which is the one that counts.
func (e *editor) value(name string) (string, bool) {
	values := e.values(name)
	if len(values) == 0 {
		return "", false
	}
	return values[len(values)-1], true
}

// add adds an argument, unless the script has one of that name.
func (e *editor) add(argument string) {
	name, _, _ := strings.Cut(argument, "=")
	if _, taken := e.value(name); !taken {
		e.added = append(e.added, argument)
	}
}

// insert adds an argument of a kind that may be repeated.
func (e *editor) insert(argument string) {
	if name, value, _ := strings.Cut(argument, "="); !slices.Contains(e.values(name), value) {
		e.added = append(e.added, argument)
	}
}

// replace rewrites the last argument of that name.
func (e *editor) replace(name, argument string) {
	for i, a := range slices.Backward(e.args) {
		if a.name != name {
			continue
		}
		if old := name + "=" + a.value; old != argument {
			e.args[i].replacement = argument
			e.note(fmt.Sprintf("changed %s, which matches no IPoIB interface, to %s", text.Escape(old), argument))
		}
		return
	}
}

func (e *editor) note(s string) { e.notes = append(e.notes, s) }

// apply returns the command line with the changes, and all else as it was.
func (e *editor) apply(cmdline string) string {
	var out strings.Builder
	done := 0
	for _, a := range e.args {
		if a.replacement == "" {
			out.WriteString(cmdline[done:a.end])
		} else {
			out.WriteString(cmdline[done:a.start] + a.replacement)
		}
		done = a.end
	}
	if added := strings.Join(e.added, " "); added != "" {
		switch {
		case done > 0:
			added = " " + added
		case cmdline != "":
			added += " "
		}
		out.WriteString(added)
	}
	return out.String() + cmdline[done:]
}

func (e *editor) report() []string {
	if len(e.added) == 0 {
		return e.notes
	}
	return append(e.notes, "added "+strings.Join(e.added, " "))
}

// wantsNetwork reports whether the initramfs is asked to bring up a network.
func (e *editor) wantsNetwork() bool {
	need, asked := e.value("rd.neednet")
	root, _ := e.value("root")
	return asked && need != "0" || root == "/dev/nfs" || strings.HasPrefix(root, "nfs") ||
		len(e.values("ip"))+len(e.values("nfsroot"))+len(e.values("netroot")) > 0
}

// nameFor returns the name that an ifname= argument gives the port. dracut
// itself renames only Ethernet interfaces.
func (e *editor) nameFor(link Link) string {
	for _, value := range e.values("ifname") {
		if name, address, _ := strings.Cut(value, ":"); link.isNamedBy(address) && interfaceName.MatchString(name) {
			return name
		}
	}
	return ""
}

// devices reports whether ip= and bootdev= name the link, and any other device.
func (e *editor) devices(link Link) (here, elsewhere bool) {
	devices := e.values("bootdev")
	for _, ip := range e.values("ip") {
		devices = append(devices, deviceOf(ip))
	}
	for _, device := range devices {
		switch {
		case device == link.name() || device == link.Parent:
			here = true
		case device != "" && device != "BOOTIF":
			elsewhere = true
		}
	}
	return here, elsewhere
}

var (
	bracketed = regexp.MustCompile(`\[[^]]*]`)
	method    = regexp.MustCompile(`^(dhcp|on|any|auto6|either6|link6|single-dhcp)`)
)

// deviceOf returns the device in an ip= argument's value, in either form.
func deviceOf(ip string) string {
	switch fields := strings.Split(bracketed.ReplaceAllString(ip, "0"), ":"); {
	case len(fields) > 1 && method.MatchString(fields[1]):
		return fields[0]
	case len(fields) > 5:
		return fields[5]
	}
	return ""
}
