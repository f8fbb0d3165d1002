package patch

import (
	"errors"
	"fmt"
	"strings"
)

const (
	beginMarker       = "*** Begin Patch"
	endMarker         = "*** End Patch"
	environmentMarker = "*** Environment ID:"
	addMarker         = "*** Add File:"
	deleteMarker      = "*** Delete File:"
	updateMarker      = "*** Update File:"
	moveMarker        = "*** Move to:"
	endOfFileMarker   = "*** End of File"
	chunkMarker       = "@@"
)

type operation struct {
	kind     Kind
	path     string
	movePath string
	content  string  // of an Add
	chunks   []chunk // of an Update
}

type chunk struct {
	anchor string
	lines  []chunkLine
	atEnd  bool
}

// A chunkLine's sign is ' ', '-' or '+'. Its text has no line ending.
type chunkLine struct {
	sign byte
	text string
}

// A parser reads the lines between a patch's first and last markers.
type parser struct {
	lines []string
	next  int
}

func parse(text string) ([]operation, error) {
	lines, err := unwrap(text)
	if err != nil {
		return nil, err
	}
	p := &parser{lines: lines}
	p.skipBlank()
	p.header(environmentMarker)
	var operations []operation
	for p.skipBlank(); p.more(); p.skipBlank() {
		op, err := p.operation()
		if err != nil {
			return nil, err
		}
		operations = append(operations, op)
	}
	if len(operations) == 0 {
		return nil, errors.New("it names no file")
	}
	return operations, nil
}

// unwrap returns the lines inside the envelope, which may itself be inside a heredoc.
func unwrap(text string) ([]string, error) {
	text = strings.TrimSpace(strings.TrimPrefix(text, byteOrderMark))
	if first, _, _ := strings.Cut(text, "\n"); strings.HasSuffix(first, "\r") {
		text = strings.ReplaceAll(text, "\r\n", "\n")
	}
	lines := strings.Split(text, "\n")
	if _, word, ok := strings.Cut(lines[0], "<<"); ok && len(lines) > 2 {
		if strings.Trim(word, "-'\"\\ \t") == strings.TrimSpace(lines[len(lines)-1]) {
			lines = lines[1 : len(lines)-1]
		}
	}
	if strings.TrimSpace(lines[0]) != beginMarker {
		return nil, fmt.Errorf("the first line must be %q, not %s", beginMarker, quote(lines[0]))
	}
	if last := lines[len(lines)-1]; strings.TrimSpace(last) != endMarker {
		return nil, fmt.Errorf("the last line must be %q, not %s", endMarker, quote(last))
	}
	return lines[1 : len(lines)-1], nil
}

func (p *parser) more() bool { return p.next < len(p.lines) }

func (p *parser) skipBlank() {
	for p.more() && strings.TrimSpace(p.lines[p.next]) == "" {
		p.next++
	}
}

// header takes the next line if it starts with marker, and returns the rest of it.
func (p *parser) header(marker string) (string, bool) {
	if !p.more() {
		return "", false
	}
	rest, ok := strings.CutPrefix(strings.TrimSpace(p.lines[p.next]), marker)
	if ok {
		p.next++
	}
	return strings.TrimSpace(rest), ok
}

// unexpected blames the next line. Lines are counted from the begin marker.
func (p *parser) unexpected(want string) error {
	found := endMarker
	if p.more() {
		found = p.lines[p.next]
	}
	return fmt.Errorf("line %d is %s; expected %s", p.next+2, quote(found), want)
}

func (p *parser) checkPath(path string) error {
	if path == "" || strings.HasSuffix(path, "/") || strings.ContainsRune(path, 0) {
		p.next--
		return p.unexpected("the path of a file after the colon")
	}
	return nil
}

func (p *parser) operation() (operation, error) {
	if path, ok := p.header(deleteMarker); ok {
		return operation{kind: Delete, path: path}, p.checkPath(path)
	}
	if path, ok := p.header(addMarker); ok {
		return p.addition(path)
	}
	if path, ok := p.header(updateMarker); ok {
		return p.update(path)
	}
	return operation{}, p.unexpected(fmt.Sprintf("%q, %q or %q, with a path", addMarker, updateMarker, deleteMarker))
}

func (p *parser) addition(path string) (operation, error) {
	if err := p.checkPath(path); err != nil {
		return operation{}, err
	}
	var content strings.Builder
	for ; p.more() && strings.HasPrefix(p.lines[p.next], "+"); p.next++ {
		content.WriteString(p.lines[p.next][1:])
		content.WriteByte('\n')
	}
	end := p.next
	if p.skipBlank(); p.more() && !strings.HasPrefix(strings.TrimSpace(p.lines[p.next]), "***") {
		p.next = end
		return operation{}, p.unexpected(`"+" before every line of a new file, empty lines too`)
	}
	return operation{kind: Add, path: path, content: content.String()}, nil
}

func (p *parser) update(path string) (operation, error) {
	op := operation{kind: Update, path: path}
	if err := p.checkPath(path); err != nil {
		return op, err
	}
	if to, ok := p.header(moveMarker); ok {
		if err := p.checkPath(to); err != nil {
			return op, err
		}
		op.movePath = to
	}
	for p.skipGap(); len(op.chunks) == 0 || p.more() && !p.atMarker(); p.skipGap() {
		c, err := p.chunk(len(op.chunks) == 0)
		if err != nil {
			return op, err
		}
		op.chunks = append(op.chunks, c)
	}
	return op, nil
}

// skipGap passes over blank lines that belong to no chunk, because a marker or "@@" follows them.
func (p *parser) skipGap() {
	start := p.next
	if p.skipBlank(); p.more() && !p.atMarker() && !p.atChunk() {
		p.next = start
	}
}

// Inside an update a marker must start its line: after a space it is context.
func (p *parser) atMarker() bool { return strings.HasPrefix(p.lines[p.next], "*** ") }
func (p *parser) atChunk() bool  { return strings.HasPrefix(p.lines[p.next], chunkMarker) }

func (p *parser) chunk(first bool) (chunk, error) {
	const wantLine = `a line that starts with " " (context), "-" (removed) or "+" (added)`
	var c chunk
	if p.more() && p.atChunk() {
		c.anchor = strings.TrimPrefix(strings.TrimRight(p.lines[p.next][len(chunkMarker):], " \t\r"), " ")
		p.next++
	} else if !first {
		return c, p.unexpected(`"@@" to start another chunk`)
	}
	for ; p.more() && !p.atMarker() && !p.atChunk(); p.next++ {
		line := strings.TrimSuffix(p.lines[p.next], "\r")
		if line == "" {
			line = " "
		}
		if line[0] != ' ' && line[0] != '-' && line[0] != '+' {
			return c, p.unexpected(wantLine)
		}
		c.lines = append(c.lines, chunkLine{sign: line[0], text: line[1:]})
	}
	if len(c.lines) == 0 {
		return c, p.unexpected(wantLine + `; every update, even a move, and every "@@" needs at least one`)
	}
	_, c.atEnd = p.header(endOfFileMarker)
	return c, nil
}

// quote shows a line in an error, cut short if it is long.
func quote(line string) string {
	const limit = 200
	if len(line) > limit {
		return fmt.Sprintf("%q...", line[:limit])
	}
	return fmt.Sprintf("%q", line)
}
