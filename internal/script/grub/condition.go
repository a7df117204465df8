package grub

import (
	"cmp"
	"errors"
	"strings"

	"github.com/ibboot/ibboot/internal/fetch"
	"github.com/ibboot/ibboot/internal/script/env"
)

func truth(ok bool) error {
	if ok {
		return nil
	}
	return errFalse
}

func (m *machine) test(c call) error {
	args := c.args
	if n := len(args); n > 0 && keyword(args[n-1]) == "]" {
		args = args[:n-1]
	}
	ok, _ := m.evaluate(args)
	return truth(ok)
}

// evaluate reads tests up to a closing bracket. As in GRUB, no expression is wrong:
// tests that stand side by side must all hold, a word that fits nothing is a test
// for not being empty, and no test at all is true.
func (m *machine) evaluate(args []word) (_ bool, rest []word) {
	earlier, all, negate := false, true, false // earlier is the result before the last -o
	for len(args) > 0 {
		value, n := m.primary(args)
		if n > 0 {
			all, negate, args = all && value != negate, false, args[n:]
			continue
		}
		first := args[0]
		switch args = args[1:]; keyword(first) {
		case ")":
			return earlier || all, args
		case "(":
			value, args = m.evaluate(args)
			all, negate = all && value != negate, false
		case "!":
			negate = !negate
		case "-a":
		case "-o":
			earlier, all = earlier || all, true
		default:
			all, negate = all && (first.Text != "") != negate, false
		}
	}
	return earlier || all, nil
}

// primary reads a test with an operator, and returns how many words it has, or 0.
func (m *machine) primary(args []word) (value bool, words int) {
	if len(args) >= 3 {
		if operator := keyword(args[1]); m.home != nil && (strings.HasPrefix(operator, "-nt") || strings.HasPrefix(operator, "-ot")) {
			m.end(errors.New("ibboot does not compare the times of files"))
		}
		if value, ok := compare(args[0].Text, keyword(args[1]), args[2].Text); ok {
			return value, 3
		}
	}
	if len(args) < 2 {
		return false, 0
	}
	switch operator := keyword(args[0]); operator {
	case "-n", "-z":
		return (args[1].Text == "") == (operator == "-z"), 2
	case "-e", "-d", "-f":
		exists, isDir := m.stat(args[1])
		return exists && (operator == "-e" || isDir == (operator == "-d")), 2
	case "-s":
		return m.hasContent(args[1]), 2
	}
	return false, 0
}

// stat finds a file on a disk or the memory disk. GRUB cannot list a server, so of that it
// finds only the device itself.
func (m *machine) stat(name word) (exists, isDir bool) {
	device, path, err := m.cutDevice(name)
	if err != nil {
		return false, false
	}
	u, err := m.server(device.Text)
	switch {
	case errors.Is(err, errOnDisk):
		info := m.statOnDisk(name)
		return info != nil, info != nil && info.IsDir()
	case err == nil && u.Scheme == memdiskDevice:
		u.Path = path.Text
		f, err := m.findOnMemdisk(u)
		if !m.Absent(err) {
			m.settle(err)
		}
		return err == nil, f.IsDir
	}
	return err == nil && strings.Trim(path.Text, "/") == "", true
}

func (m *machine) hasContent(path word) bool {
	if m.result != nil {
		return false
	}
	p := m.probe(path)
	if p.err != nil && p.asked && !m.Absent(p.err) {
		m.settle(loadError{p.err})
	}
	return p.size > 0
}

// cat is used for its status, since -f cannot find a file on a server.
func (m *machine) cat(c call) error {
	if len(c.args) != 1 {
		return errNoFile
	}
	return m.probe(c.args[0]).err
}

// A probe is the answer to whether a file is there.
type probe struct {
	size int64
	err  error
	// asked means that the name was one that a server could be asked for.
	asked bool
}

// probe downloads a file to learn its size. A clear answer stands until the config
// next waits, so a function that tests a file each time it is called is not a loop.
func (m *machine) probe(path word) probe {
	if m.isOnDisk(path) {
		if info := m.statOnDisk(path); info != nil && !info.IsDir() {
			return probe{size: info.Size()}
		}
		return probe{err: exitStatus(notFound)}
	}
	if m.probes == nil || m.probedAt != m.Pacer.Waits() {
		m.probes, m.probedAt = map[string]probe{}, m.Pacer.Waits()
	}
	if u, err := m.resolve(path); err == nil && m.probes[u.String()].asked {
		return m.probes[u.String()]
	}
	f, u, err := m.open(path, env.Request{Request: fetch.Request{BootFile: true}})
	p := probe{err: err, asked: u != nil}
	if err == nil {
		m.Pacer.Fruitless()
		p.size = f.Size()
		p.err = f.Close()
	}
	if p.asked && (p.err == nil || m.Absent(p.err)) && len(m.probes) < env.MaxFiles {
		m.probes[u.String()] = p
	}
	return p
}

func compare(a, operator, b string) (value, known bool) {
	var order int
	switch operator {
	case "=", "==", "!=", "<", "<=", ">", ">=":
		order = strings.Compare(a, b)
	case "-eq", "-ne", "-lt", "-le", "-gt", "-ge":
		order = cmp.Compare(signed(a), signed(b))
	case "-plt", "-pgt":
		// These compare the numbers at which two names first differ.
		i := 0
		for i < min(len(a), len(b)) && a[i] == b[i] {
			i++
		}
		for i > 1 && isDigit(a[i-1]) {
			i--
		}
		order = cmp.Compare(number(a[i:]), number(b[i:]))
	default:
		// No file on a server is newer or older than another.
		return false, strings.HasPrefix(operator, "-nt") || strings.HasPrefix(operator, "-ot")
	}
	switch operator {
	case "=", "==", "-eq":
		return order == 0, true
	case "!=", "-ne":
		return order != 0, true
	case "<", "-lt", "-plt":
		return order < 0, true
	case "<=", "-le":
		return order <= 0, true
	case ">=", "-ge":
		return order >= 0, true
	}
	return order > 0, true
}

func signed(s string) int32 {
	if magnitude, negative := strings.CutPrefix(s, "-"); negative {
		return -int32(number(magnitude))
	}
	return int32(number(s))
}

// cpuid is asked whether the processor has 64 bits, or PAE. Every node's has.
func (m *machine) cpuid(call) error { return truth(m.Node.Arch == "amd64") }
