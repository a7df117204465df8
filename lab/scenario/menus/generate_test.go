package menus

import (
	"fmt"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env/envtest"
	"github.com/ibboot/ibboot/lab/fixture"
)

// images is the number of kernels, and of initrds, in each of the folders.
const images = 3

// folders hold a PXELINUX each. The second is for CONFIG and pxechn.c32.
var folders = []string{"", "other/"}

// A generator writes random configs. It leaves out what docs/pxelinux.md lists
// as different in ibboot.
type generator struct {
	*envtest.Dice
	files fixture.Files
}

// A scope is one config with its includes, while it is being written.
type scope struct {
	*generator
	folder string
	depth  int // of configs that lead to this one
	// kernels and others are labels. Only kernels are targets of a module, so that
	// few configs go round in circles.
	kernels, others, tags []string
}

func generate(seed uint64) fixture.Files {
	g := &generator{Dice: envtest.NewDice(seed), files: fixture.Files{}}
	g.files["pxelinux.cfg/default"] = g.config("", 0)
	return g.files
}

func (g *generator) image(kind string) string {
	if g.Chance(10) {
		return "absent"
	}
	return fmt.Sprint(kind, g.IntN(images))
}

// config returns a config for PXELINUX's prompt.
func (g *generator) config(folder string, depth int) string {
	s := &scope{generator: g, folder: folder, depth: depth}
	body := s.body()
	menu := "menu.c32"
	if g.Chance(15) {
		menu += " " + s.menuFiles()
	}
	var start string
	switch g.IntN(10) {
	case 0, 1, 2:
		start = "DEFAULT " + s.anyLabel() + g.Pick("", "", " typed") + "\n"
	case 3, 4, 5:
		start = "DEFAULT " + g.Pick(menu, menu, "menu") + "\n"
	default:
		start = "UI " + menu + "\n" + g.Maybe(60, "DEFAULT "+s.anyLabel())
	}
	start += g.Maybe(25, "PROMPT 1") + g.Maybe(5, "NOESCAPE 1") + g.Maybe(40, "ONERROR "+g.Pick(s.kernels...))
	if g.Chance(25) {
		return s.settings() + body + start
	}
	return start + s.settings() + body
}

// body returns a top menu's entries. The last is always a kernel.
func (s *scope) body() string {
	s.kernels = []string{s.Name("last")}
	return s.entries(0) + "LABEL " + s.kernels[0] + "\nKERNEL kernel0\n" + s.Maybe(30, "MENU HIDE")
}

// settings returns lines that a submenu inherits, or that hold for all.
func (s *scope) settings() string {
	return s.Maybe(80, "TIMEOUT "+s.Pick("1", "2", "2", "2", "2", "0")) + s.Maybe(10, "TOTALTIMEOUT 3") +
		s.Maybe(25, "ONTIMEOUT "+s.anyLabel()+s.Pick("", " late")) + s.Maybe(20, "MENU ONERROR "+s.Pick(s.kernels...)) +
		s.Maybe(25, "APPEND "+s.Name("global=")) + s.Maybe(15, "IPAPPEND "+s.Pick("1", "2", "3")) +
		s.Maybe(5, "INITRD initrd0") + s.Maybe(8, "MENU HIDDEN") + s.Maybe(4, "MENU SHIFTKEY")
}

func (s *scope) anyLabel() string {
	if len(s.others) > 0 && s.Chance(45) {
		return s.Pick(s.others...)
	}
	return s.Pick(s.kernels...)
}

// menuFiles returns arguments for menu.c32, whose files have labels of their own.
func (s *scope) menuFiles() string {
	var names []string
	for range 1 + s.IntN(2) {
		inner := &scope{generator: s.generator, folder: s.folder, depth: maxDepth}
		body := inner.body()
		names = append(names, s.file(inner.settings()+s.Maybe(30, "UI menu.c32")+s.Maybe(30, "DEFAULT "+inner.anyLabel())+body))
	}
	return strings.TrimSpace(strings.Join(names, " ") + s.Pick("", "", " ~", " absent"))
}

func (s *scope) file(content string) string {
	name := s.Name("part") + ".cfg"
	s.files[s.folder+name] = content
	return name
}

const maxDepth = 2

func (s *scope) entries(level int) (text string) {
	for range 1 + s.IntN(3) {
		switch n := s.IntN(100); {
		case n < 6:
			text += "MENU SEPARATOR\n"
		case n < 22 && level < maxDepth:
			text += "MENU BEGIN " + s.tag() + "\n" + s.submenu(level) + s.Pick("MENU END\n", "menu end\n")
		case n < 28 && level < maxDepth:
			tag := s.tag()
			text += s.Pick("MENU INCLUDE ", "INCLUDE ") + s.file(s.submenu(level)) + " " + tag + "\n"
		case n < 36 && level < maxDepth:
			text += "INCLUDE " + s.file(s.entries(level+1)) + "\n"
		case n < 39:
			text += "INCLUDE absent.cfg\n"
		default:
			text += s.label()
		}
	}
	return text
}

func (s *scope) tag() string {
	s.tags = append(s.tags, s.Name("submenu"))
	return s.tags[len(s.tags)-1]
}

func (s *scope) submenu(level int) string {
	body := s.entries(level+1) + s.label()
	return s.Maybe(12, "MENU DEFAULT") + s.Maybe(20, "MENU START") + s.Maybe(25, "TIMEOUT "+s.Pick("0", "1")) +
		s.Maybe(20, "ONTIMEOUT "+s.anyLabel()) + s.Maybe(10, "APPEND "+s.Name("inner=")) + body
}

func (s *scope) label() string {
	name := s.Name("label")
	text := s.Pick("LABEL ", "label\t") + name + "\n" + s.Maybe(25, "  MENU DEFAULT") + s.Maybe(15, "  MENU HIDE") +
		s.Maybe(10, "  MENU PASSWD secret") + s.Maybe(10, "  TEXT HELP\n  MENU DEFAULT\n  ENDTEXT")
	switch n := s.IntN(100); {
	case n < 8:
		return text + "  MENU DISABLE\n" + s.kernel(name)
	case n < 16:
		target := s.Pick(append([]string{"nowhere", ".top"}, s.tags...)...)
		return text + "  MENU " + s.Pick("GOTO "+target, "GOTO "+target, "EXIT", "QUIT") + "\n"
	case n < 24:
		s.others = append(s.others, name)
		return text + "  LOCALBOOT 0\n"
	case n < 48 && s.depth < maxDepth:
		s.others = append(s.others, name)
		return text + "  IPAPPEND 0\n" + s.module() + "\n"
	}
	s.kernels = append(s.kernels, name)
	return text + s.kernel(name)
}

func (s *scope) kernel(name string) string {
	initrd := s.Pick("", " initrd="+s.image("initrd"), " initrd="+s.image("initrd")+","+s.image("initrd"))
	return "  " + s.Pick("KERNEL ", "LINUX ") + s.image("kernel") + "\n" +
		s.Maybe(80, "  APPEND "+s.Pick("chosen="+name+initrd, "chosen="+name+initrd, "-")) +
		s.Maybe(30, "  INITRD "+s.image("initrd")) + s.Maybe(15, "  IPAPPEND "+s.Pick("0", "2", "3"))
}

func (s *scope) module() string {
	a, b := s.Pick(s.kernels...), s.Pick(s.kernels...)
	run := func(module, args string) string {
		return "  " + s.Pick("COM32 ", "KERNEL ") + module + "\n  APPEND " + args
	}
	// There is one other folder, so only the first config leads there.
	switch n := s.IntN(8); {
	case n == 0:
		return run("whichsys.c32", "-iso- "+a+" -pxe- "+b+" net -sys- "+a)
	case n == 1:
		return run("ifcpu64.c32", a+" -- "+b)
	case n == 2:
		return run("ifcpu.c32", s.Pick("64", "pae", "64 pae")+" -- "+a+" -- "+b)
	case n == 3:
		return run("linux.c32", s.image("kernel")+" by=module initrd="+s.image("initrd"))
	case n == 4:
		return run("menu.c32", s.menuFiles())
	case n == 5 && s.depth == 0:
		other := &scope{generator: s.generator, folder: folders[1]}
		return run("pxechn.c32", other.folder+"pxelinux.0 -c "+other.file(s.config(other.folder, s.depth+1)))
	case n == 6 && s.depth == 0:
		return "  CONFIG " + s.file(s.config(folders[1], s.depth+1)) + "\n  APPEND " + folders[1]
	}
	return run("config.c32", s.file(s.config(s.folder, s.depth+1)))
}
