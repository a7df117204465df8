package grubtest

import (
	"fmt"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env/envtest"
	"github.com/ibboot/ibboot/internal/script/grub"
)

// Generate returns random configs, by name, that mix quoting, conditions, loops and
// menus, and all in which the dialects differ. It leaves out what docs/grub.md lists
// as different in ibboot, such as a mistake that decides what boots.
//
// The commands note what they see in $trace, which each entry gives to its kernel.
func Generate(seed uint64, d grub.Dialect) map[string]string {
	g := &generator{Dice: envtest.NewDice(seed), files: map[string]string{}, users: "--users nobody"}
	if name := d.String(); strings.HasPrefix(name, "rhel") && name != "rhel7" { // in any other this is such a mistake
		g.users = "--users $none"
	}
	g.files[Config] = "export trace\n" + g.config(0)
	return g.files
}

type generator struct {
	*envtest.Dice
	files     map[string]string
	functions []string
	users     string
	// inFunction allows return, and forbids what would define a function.
	inFunction bool
}

// some joins between least and most results of f.
func (g *generator) some(least, most int, separator string, f func() string) string {
	parts := make([]string, least+g.IntN(most-least+1))
	for i := range parts {
		parts[i] = f()
	}
	return strings.Join(parts, separator)
}

func (g *generator) variable() string { return g.Pick("a", "b", "c") }

func (g *generator) reference() string {
	name := g.Pick(g.variable(), g.variable(), g.variable(), g.Pick("none", "none", "cmdpath", "fw_path"), "1", "2", "#", "@", "*", "?")
	return g.Pick("$"+name, "${"+name+"}")
}

func (g *generator) plain() string {
	// A comma keeps these from starting a word, where GRUB would match them against its disks.
	// A letter would not, as it may become part of a variable's name.
	return g.Pick("x", "y", "0", "1", "10", "k=v", "a,b", "-", ".", ":", "x#", "é", "%", ",?", ",*", "[", ",(", ")", "!", "~")
}

func (g *generator) word() string {
	inDouble := func() string {
		return g.Pick(g.plain(), g.reference(), " ", "  ", `\"`, `\\`, `\$`, `\x`, `\x2f`, "'", ";", "{", "|", " #", "\\\n")
	}
	inSingle := func() string { return g.Pick(g.plain(), " ", `"`, `\`, `\x20`, "$a", ";", "}", "&") }
	word := g.some(1, 3, "", func() string {
		switch g.IntN(9) {
		case 0, 1:
			return g.reference()
		case 2, 3:
			return `"` + g.some(0, 3, "", inDouble) + `"`
		case 4:
			return "'" + g.some(0, 3, "", inSingle) + "'"
		case 5:
			return `\` + g.Pick(" ", ";", `"`, "'", `\`, "$", "{", "}", "n", "#", "&", "x", "x2", "x20", "xAb")
		}
		return g.plain()
	})
	if word == "[[" { // GRUB reserves it, so it would break the block that it stands in
		return `"[["`
	}
	return word
}

func (g *generator) words(least, most int) string {
	return g.some(least, most, g.Pick(" ", " ", "  ", "\t", " \\\n "), g.word)
}

func (g *generator) operand() string {
	return g.Pick(g.word(), `"$`+g.variable()+`"`, "$"+g.variable(), "x", "1", `""`)
}

func (g *generator) expression(depth int) string {
	number := func() string { return g.Pick("0", "1", "8", "010", "0x8", "-1", "2x", "$#") }
	switch n := g.IntN(10); {
	case n < 3:
		return g.operand() + " " + g.Pick("=", "==", "!=", `"<"`, `\>`, "'<='", `">="`) + " " + g.operand()
	case n < 5:
		return number() + " " + g.Pick("-eq", "-ne", "-lt", "-le", "-gt", "-ge") + " " + number()
	case n < 7 || depth > 1:
		return g.Pick("-n ", "-z ", "") + g.operand()
	case n == 7:
		return g.Pick("! ", "") + "( " + g.expression(depth+1) + " )"
	}
	return g.expression(depth+1) + g.Pick(" -a ", " -o ", " -a ! ") + g.expression(depth+1)
}

func (g *generator) condition() string {
	negation := g.Pick("", "", "", "! ")
	switch g.IntN(10) {
	case 0:
		return negation + g.Pick("true", "false", "[ -s /i0 ]", "[ -s /absent ]", "[ -f /i0 ]")
	case 1, 2:
		pattern := g.Pick(`'^(.)(.*)$'`, `'([0-9]+)'`, `'(x|y)+(.)?'`, `'^([^=]*)=(.*)'`, `'(\.|,)'`, `'([a-z]) *([^ ]*)'`)
		return fmt.Sprintf(`%sregexp %s%s %s "x$%s"`, negation, g.Pick("--set=", "--set 2:", "-s 0:"), g.variable(), pattern, g.variable())
	case 3:
		return negation + g.call()
	case 4:
		return negation + "test " + g.expression(0)
	}
	return negation + "[ " + g.expression(0) + " ]"
}

func (g *generator) call() string {
	if len(g.functions) == 0 {
		return "true"
	}
	return g.Pick(g.functions...) + " " + g.words(0, 3)
}

func (g *generator) end() string { return g.Pick("\n", "\n", "; ", " # note\n", ";\n\n", "\n#\n") }

func (g *generator) statements(depth int) string {
	return g.some(1, 3, "", func() string { return g.statement(depth) + g.end() })
}

func (g *generator) statement(depth int) string {
	switch n := g.IntN(20); {
	case n < 5:
		return g.Pick("set ", "") + g.variable() + "=" + g.word()
	case n < 8:
		return `trace="$trace/"` + g.word()
	case n == 8:
		return g.Pick("export ", "export ", "unset ") + g.variable()
	case n == 9:
		return g.Pick("shift", "setparams "+g.words(0, 2), "break", "continue", "continue 2", "nosuchcommand",
			`k=9; `+g.Pick("increment", "decrement")+` k; trace="$trace$k"`)
	case n == 10 && g.inFunction:
		return "return " + g.Pick("", "0", "1")
	case n == 10 || n == 11:
		return g.call()
	case n == 12 || depth > 1:
		return g.condition() + g.end() + `trace="$trace$?"`
	case n < 17:
		clause := func() string { return g.condition() + g.end() + "then " + g.statements(depth+1) }
		return "if " + g.some(1, 2, "elif ", clause) + g.Pick("", "else "+g.statements(depth+1)) + "fi"
	case n < 19:
		return "for " + g.variable() + " in x " + g.words(0, 2) + g.end() + "do " + g.statements(depth+1) + "done"
	}
	n := g.Name("n")
	head := g.Pick(`while [ "$`+n+`" != xx ]`, `until [ "$`+n+`" = xx ]`)
	return n + "=; " + head + g.end() + "do " + n + "=x$" + n + g.end() + g.statements(depth+1) + "done"
}

func (g *generator) function() string {
	name := g.Name("f")
	g.inFunction = true
	defer func() { g.inFunction, g.functions = false, append(g.functions, name) }()
	return "function " + name + g.Pick(" ", "\n") + "{ " + g.statements(1) + "}\n"
}

func (g *generator) file(content string) string {
	name := g.Name("grub/part")
	g.files[name] = content
	return g.Pick("/", "(tftp)/", "($root)/", "") + name
}

func (g *generator) config(depth int) string {
	config := g.some(0, 2, "", g.function) + g.statements(0) + "\n"
	config += g.Maybe(15, "source "+g.file(g.statements(0)))
	config += g.Maybe(10, "configfile "+g.Pick("/absent", g.file(g.statements(0))))
	config += g.Maybe(10, `trace=lost; `+g.Pick("fi", "echo a|b", "echo $", `echo "a$"`, "true;; true", "if true; then fi", "}", "x=a&b"))
	return config + g.menu(depth, 85)
}

// menu returns entries and the variables that choose among them. In so many cases
// of a hundred, those include a timeout.
func (g *generator) menu(depth, timeouts int) string {
	var titles, names []string
	entries := g.some(1, 4, "", func() string {
		title, id := g.Name(g.Pick("Entry ", "Entry ", "A>B", "é", "1.", "0 x ")), g.Name("id")
		if g.Chance(15) && len(titles) > 0 {
			id = g.Pick("0", "1", g.Pick(titles...))
		}
		titles = append(titles, title)
		names = append(names, strings.ReplaceAll(title, ">", ">>"), strings.ReplaceAll(id, ">", ">>"))
		head := g.Pick("", "--class os ") + "'" + title + "'" + g.Pick(" --id '"+id+"'", " '--id="+id+"'", " "+g.Pick("", g.users)+" --unrestricted", " x $a")
		entry := "menuentry " + head + " {" + g.Pick(" ", "\n") + g.body(depth) + "}"
		if depth < 2 && g.Chance(20) {
			entry = "submenu " + head + " {\n" + g.Maybe(50, g.statement(1)) + g.menu(depth+1, 15) + "}"
		}
		if g.Chance(15) {
			return "if " + g.condition() + "; then " + entry + "; fi\n"
		}
		return entry + "\n"
	})
	choice := g.some(1, 2, ">", func() string { return g.Pick("0", "1", "2", "7", g.Pick(names...), g.Pick(names...)) })
	settings := g.Maybe(75, "set default='"+choice+"'") + g.Maybe(timeouts, "set timeout="+g.Pick("0", "0", "0", "0", "0", "0", "-1"))
	settings += g.Maybe(30, "export "+g.Pick("default", "timeout", "default timeout"))
	// GRUB crashes on a fallback past the end, which a submenu may inherit.
	entries += "menuentry Last { " + g.load() + "}\nmenuentry Spare --id spare { " + g.load() + "}\n"
	if depth == 0 {
		settings += g.Maybe(40, "set fallback="+g.Pick("0", "1", "'0 1'", "spare", "'0 spare'"))
	}
	return g.Pick(settings+entries, entries+settings)
}

func (g *generator) body(depth int) string {
	body := g.Maybe(50, g.statement(1))
	switch n := g.IntN(20); {
	case n == 0:
		return body + "linux /absent\ninitrd /i0\n"
	case n == 1:
		return body + "exit\n"
	case n == 3:
		return body + g.Pick("true", "false", "linux /absent") + g.Pick("\n", "; ")
	case n == 4:
		// A fallback's linux would be a second one, which GRUB for BIOS gets wrong.
		return body + "unset fallback\n" + g.load() + "false" + g.Pick("\n", "; ")
	case (n == 2 || n == 5) && depth == 0:
		return body + "configfile " + g.file(g.statements(0)+"\n"+g.menu(depth+1, 85)) + "\n"
	}
	return body + g.load()
}

func (g *generator) load() string {
	initrds := g.some(1, 3, " ", func() string { return "/" + g.Pick(Initrds...) })
	return "linux /" + g.Pick(Kernels...) + " " + g.words(1, 4) + ` "$chosen" "$trace"` + g.end() +
		g.Maybe(70, "initrd "+initrds) + g.Maybe(10, "boot")
}
