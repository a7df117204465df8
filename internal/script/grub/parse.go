package grub

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ibboot/ibboot/internal/script/env"
)

// A place is a line of a config.
type place struct {
	file string
	line int
}

func (p place) wrap(err error) *env.Error { return &env.Error{File: p.file, Line: p.line, Err: err} }

// A script is text to run, and where it starts.
type script struct {
	place
	source string
}

// A statement is one of the types below.
type statement any

type (
	simpleCommand struct {
		place
		words [][]part
		// block is the text between braces. As in GRUB, it is parsed again when it
		// runs, so an entry that is not chosen takes no memory for its commands.
		block *script
		// leavesNext means that the next command reboots or exits.
		leavesNext bool
	}
	// An ifStatement has a branch for the if and each elif.
	ifStatement struct {
		branches  []branch
		otherwise []statement
	}
	branch    struct{ condition, body []statement }
	whileLoop struct {
		place
		branch
		until bool
	}
	forLoop struct {
		place
		name  string
		words [][]part
		body  []statement
	}
	function struct {
		name string
		body []statement
	}
)

var errSyntax = errors.New("syntax error")

// A syntaxError says what a mistake has cost, beside where it is.
type syntaxError struct {
	located *env.Error
	// skipped is the text that does not run.
	skipped string
	// inBlock means that the lines after it are the rest of a block.
	inBlock bool
}

// A parser reads a script a line at a time, because GRUB runs each line before it
// looks at the next. After a mistake, its methods do nothing until the next line.
type parser struct {
	lexer
	file  string
	token token
	// open holds the keyword or brace that starts each block that has not ended.
	open []token
	err  *env.Error
}

func newParser(s script) *parser {
	return &parser{lexer: lexer{source: s.source, line: s.line}, file: s.file}
}

// nextLine returns the statements of one line, with the lines that its blocks and
// quotes take in. As in GRUB, a mistake drops them all, up to the end of its line.
func (p *parser) nextLine() (list []statement, mistake *syntaxError) {
	start := p.offset
	p.open, p.err = p.open[:0], nil
	for p.advance(); p.err == nil && !p.is("\n", ""); {
		if p.is("function") {
			list = append(list, p.function())
		} else {
			list = append(list, p.statement())
		}
		if !p.is("\n", "") {
			p.expect(";")
		}
	}
	if p.err == nil {
		return list, nil
	}
	if p.token.source != "\n" {
		p.skipLine()
	}
	ended := len(p.open) == 1 && slices.Contains([]string{"}", "fi", "done"}, p.token.source)
	skipped := p.source[start:p.offset]
	inBlock := len(p.open) > 0 && !ended || len(p.open) == 0 && strings.HasSuffix(strings.TrimSpace(skipped), "{")
	return nil, &syntaxError{p.err, skipped, inBlock}
}

func (p *parser) failAt(t token, err error) {
	if p.err == nil {
		p.err = place{p.file, t.line}.wrap(fmt.Errorf("%w: %w", errSyntax, err))
	}
}

// unexpected fails at the token, which stands where something else should.
func (p *parser) unexpected(wanted string) {
	switch t := p.token; {
	case t.source == "" && len(p.open) > 0:
		opening := p.open[len(p.open)-1]
		p.failAt(opening, fmt.Errorf("the %v here is never closed", opening))
	case p.is("|", "&", "<", ">", "{", "[[", "]]"):
		p.failAt(t, fmt.Errorf("%v has no meaning here; put it in quotes", t))
	default:
		p.failAt(t, fmt.Errorf("%v stands where %s should be", t, wanted))
	}
}

func (p *parser) advance() {
	if p.err != nil {
		return
	}
	var err error
	if p.token, err = p.next(); err != nil {
		p.failAt(p.token, err)
	}
}

func (p *parser) is(sources ...string) bool {
	return p.err == nil && slices.Contains(sources, p.token.source)
}

func (p *parser) accept(source string) bool {
	found := p.is(source)
	if found {
		p.advance()
	}
	return found
}

func (p *parser) expect(source string) {
	if !p.accept(source) {
		p.unexpected(fmt.Sprintf("%q", source))
	}
}

func (p *parser) skipEmptyLines() {
	for p.accept("\n") {
	}
}

// delimiter passes what ends a command, and reports whether there was any.
func (p *parser) delimiter() bool {
	found := p.accept(";") || p.accept("\n")
	p.skipEmptyLines()
	return found
}

// begin passes the token that starts a block.
func (p *parser) begin() {
	if p.open = append(p.open, p.token); len(p.open) > maxNesting {
		p.failAt(p.token, fmt.Errorf("blocks are nested deeper than the limit of %d", maxNesting))
	}
	p.advance()
}

// end passes the token that ends a block.
func (p *parser) end(source string) {
	if p.is(source) {
		p.open = p.open[:len(p.open)-1]
	}
	p.expect(source)
}

// list reads one or more statements, up to one of the given tokens.
func (p *parser) list(ends ...string) (list []statement) {
	p.skipEmptyLines()
	if p.is(ends...) {
		p.failAt(p.token, fmt.Errorf("no command comes before %v; write true for one that does nothing", p.token))
	}
	for p.err == nil {
		list = append(list, p.statement())
		// Only an entry's closing brace needs no delimiter before it.
		endsEntry := p.is("}") && p.open[len(p.open)-1].source == "{"
		if !p.delimiter() && !endsEntry {
			p.unexpected(`";" or the end of the line`)
		}
		if p.is(ends...) {
			break
		}
		if p.is("}", "fi", "done") {
			opening := p.open[len(p.open)-1]
			p.unexpected(fmt.Sprintf("%q for the %v on line %d", ends[0], opening, opening.line))
		}
	}
	return list
}

func (p *parser) statement() statement {
	at := place{p.file, p.token.line}
	switch {
	case p.is("if"):
		return p.ifStatement()
	case p.is("for"):
		return p.forLoop(at)
	case p.is("while", "until"):
		loop := &whileLoop{place: at, until: p.is("until")}
		p.begin()
		loop.condition = p.list("do")
		loop.body = p.loopBody()
		return loop
	case p.is("function"):
		p.failAt(p.token, fmt.Errorf("a function is defined inside the %v on line %d", p.open[0], p.open[0].line))
	case !p.token.isWord || p.token.isKeyword():
		p.unexpected("a command")
	}
	c := &simpleCommand{place: at, words: p.words()}
	if p.is("\n", ";") {
		next := strings.TrimLeft(p.rest(), env.Blanks)
		c.leavesNext = slices.Contains([]string{"reboot", "exit"}, next[:nameLength(next)])
	}
	if brace := p.token; p.is("{") {
		p.begin()
		if p.list("}"); p.err == nil {
			c.block = &script{place{p.file, brace.line}, p.source[brace.offset+1 : p.token.offset]}
		}
		p.end("}")
	}
	return c
}

func (p *parser) words() (words [][]part) {
	for start := p.token; p.err == nil && p.token.isWord; p.advance() {
		if p.offset-start.offset > env.MaxLine {
			p.failAt(start, errLongCommand)
		}
		words = append(words, p.token.parts)
	}
	return words
}

func (p *parser) name() string {
	name := p.token.source
	if !isName(name) || p.token.isKeyword() {
		p.unexpected("a name of letters, digits and _")
	}
	p.advance()
	return name
}

func (p *parser) ifStatement() *ifStatement {
	s := &ifStatement{}
	p.begin()
	for more := true; more; more = p.accept("elif") {
		condition := p.list("then")
		p.expect("then")
		s.branches = append(s.branches, branch{condition, p.list("fi", "elif", "else")})
	}
	if p.accept("else") {
		s.otherwise = p.list("fi")
	}
	p.end("fi")
	return s
}

func (p *parser) forLoop(at place) *forLoop {
	p.begin()
	loop := &forLoop{place: at, name: p.name()}
	p.expect("in")
	loop.words = p.words()
	p.delimiter()
	loop.body = p.loopBody()
	return loop
}

func (p *parser) loopBody() []statement {
	p.expect("do")
	body := p.list("done")
	p.end("done")
	return body
}

func (p *parser) function() *function {
	p.begin()
	f := &function{name: p.name()}
	p.skipEmptyLines()
	p.expect("{")
	f.body = p.list("}")
	p.end("}")
	return f
}
