package connectx

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// Layouts describes the firmware's commands and their fields. It is read from
// the kernel's mlx5_ifc.h, in which "u8 name[N]" is a field of N bits.
type Layouts struct {
	byName  map[string]*layout // without "mlx5_ifc_" and "_bits"
	opcodes map[uint16]string  // without "MLX5_CMD_OP_"
}

// A layout is a structure or a union.
type layout struct {
	bits   int
	fields map[string]field
}

// A field's size is that of one element, if it is an array of structures or an
// array without a length.
type field struct {
	offset, bits int
	layout       *layout // nil for a number
}

// ReadLayouts reads the headers in dir, which is a kernel's include/linux/mlx5.
func ReadLayouts(dir string) (*Layouts, error) {
	l := newLayouts()
	for _, name := range []string{"mlx5_ifc_fpga.h", "mlx5_ifc.h"} {
		path := filepath.Join(dir, name)
		header, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if err := l.parse(string(header)); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return l, nil
}

func newLayouts() *Layouts {
	return &Layouts{byName: map[string]*layout{}, opcodes: map[uint16]string{}}
}

var (
	commentPattern = regexp.MustCompile(`(?s)/\*.*?\*/|//[^\n]*`)
	opcodePattern  = regexp.MustCompile(`MLX5_CMD_OP_(\w+)\s*=\s*(0x\w+)`)
	flexPattern    = regexp.MustCompile(`DECLARE_FLEX_ARRAY\(([^,]*),([^)]*)\)`)
	tokenPattern   = regexp.MustCompile(`\w+|\[[^\]]*\]|[{};]`)
)

const (
	maxLayoutBits  = 1 << 24
	maxLayoutDepth = 8
)

// parse adds a header's opcodes and layouts, and passes over all else in it.
func (l *Layouts) parse(header string) error {
	header = commentPattern.ReplaceAllString(header, " ")
	header = flexPattern.ReplaceAllString(header, "$1 $2[]")
	for _, match := range opcodePattern.FindAllStringSubmatch(header, -1) {
		opcode, err := strconv.ParseUint(match[2], 0, 16)
		if err != nil {
			return fmt.Errorf("opcode %s: %w", match[1], err)
		}
		if l.opcodes[uint16(opcode)] == "" { // later names mark ranges
			l.opcodes[uint16(opcode)] = match[1]
		}
	}
	p := parser{l, tokenPattern.FindAllString(header, -1)}
	for len(p.tokens) > 0 {
		if keyword := p.next(); keyword == "struct" || keyword == "union" {
			if name := p.next(); p.accept("{") {
				body, err := p.body(keyword == "union", 0)
				if err != nil {
					return fmt.Errorf("%s %s: %w", keyword, name, err)
				}
				l.byName[shortName(name)] = body
			}
		}
	}
	return nil
}

func shortName(name string) string {
	return strings.TrimSuffix(strings.TrimPrefix(name, "mlx5_ifc_"), "_bits")
}

type parser struct {
	known  *Layouts
	tokens []string
}

// next takes a token, which is empty at the end.
func (p *parser) next() (token string) {
	if len(p.tokens) > 0 {
		token, p.tokens = p.tokens[0], p.tokens[1:]
	}
	return token
}

// accept takes the next token if it is the one given.
func (p *parser) accept(token string) bool {
	return len(p.tokens) > 0 && p.tokens[0] == token && p.next() == token
}

// body reads members up to the closing brace.
func (p *parser) body(union bool, depth int) (*layout, error) {
	if depth > maxLayoutDepth {
		return nil, errors.New("it is nested too deeply")
	}
	l := &layout{fields: map[string]field{}}
	for !p.accept("}") {
		inner, err := p.memberType(depth)
		if err != nil {
			return nil, err
		}
		name, f, total, err := p.declarator(inner)
		if err != nil {
			return nil, err
		}
		if !union {
			f.offset = l.bits
		}
		if l.bits = max(l.bits, f.offset+total); l.bits > maxLayoutBits {
			return nil, errors.New("it is too large")
		}
		l.fields[name] = f
		if name == "" && inner != nil { // as in C, an unnamed union's members are its parent's
			for name, member := range inner.fields {
				member.offset += f.offset
				l.fields[name] = member
			}
		}
	}
	return l, nil
}

// memberType reads a type. It returns nil for u8.
func (p *parser) memberType(depth int) (*layout, error) {
	switch keyword := p.next(); {
	case keyword == "u8":
		return nil, nil
	case keyword != "struct" && keyword != "union":
		return nil, fmt.Errorf("a member starts with %q", keyword)
	case p.accept("{"):
		return p.body(keyword == "union", depth+1)
	}
	name := p.next()
	if l := p.known.byName[shortName(name)]; l != nil {
		return l, nil
	}
	return nil, fmt.Errorf("the type %q is not defined", name)
}

// declarator reads a member's name and array lengths. Total is the bits that it
// takes up, which is none if a length is missing or is a macro.
func (p *parser) declarator(inner *layout) (name string, f field, total int, err error) {
	f = field{bits: 1, layout: inner}
	if inner != nil {
		f.bits = inner.bits
	}
	total = f.bits
	for !p.accept(";") {
		token := p.next()
		if !strings.HasPrefix(token, "[") {
			if name != "" || token == "" {
				return "", f, 0, fmt.Errorf("the member %q lacks its semicolon", name)
			}
			name = token
			continue
		}
		length, err := strconv.ParseUint(strings.Trim(token, "[] \t"), 0, 32)
		if err != nil {
			length = 0
		}
		total *= int(length)
		if inner == nil && length > 0 {
			f.bits *= int(length)
		}
		if max(total, f.bits) > maxLayoutBits {
			return "", f, 0, fmt.Errorf("the member %q is too large", name)
		}
	}
	return name, f, total, nil
}
