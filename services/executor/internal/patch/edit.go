package patch

import (
	"fmt"
	"slices"
	"strings"
)

// An editor builds a file's new content from its old content and an update's chunks.
type editor struct {
	seeker
	out strings.Builder
	// cursor is the first line that a chunk may still match. It only moves forward.
	cursor int
	// copied is the first line that is not yet in out.
	copied int
	// unended says that out stops at a last line which had no ending.
	unended bool
	// appendix holds the lines of chunks that only add, which go to the end of the file.
	appendix []chunkLine
}

func edit(content string, chunks []chunk) (string, error) {
	doc, err := newDocument(content)
	if err != nil {
		return "", err
	}
	if doc.mark() != "" {
		chunks[0].dropMark()
	}
	e := &editor{seeker: seeker{doc: doc, chunks: chunks}}
	e.out.Grow(len(content) + len(content)/64 + 256)
	e.out.WriteString(doc.mark())
	for i, c := range chunks {
		if err := e.apply(c); err != nil {
			return "", fmt.Errorf("chunk %d of %d: %w", i+1, len(chunks), err)
		}
	}
	e.copyTo(doc.len())
	e.write(e.appendix)
	return e.out.String(), nil
}

func (e *editor) apply(c chunk) error {
	if c.anchor != "" {
		at, ok := e.seek([]string{c.anchor}, e.cursor)
		if !ok {
			return e.missingAnchor(c.anchor)
		}
		e.cursor = at + 1
	}
	if e.place(c) {
		return nil
	}
	if shorter, ok := c.withoutTrailingBlank(); ok && e.place(shorter) {
		return nil
	}
	return e.missingLines(c)
}

// place writes the chunk where its old lines stand, and reports whether they were found.
func (e *editor) place(c chunk) bool {
	pattern := c.pattern()
	if len(pattern) == 0 {
		e.appendix = append(e.appendix, c.lines...)
		return true
	}
	from := e.cursor
	if c.atEnd {
		from = max(from, e.doc.len()-len(pattern))
	}
	at, ok := e.seek(pattern, from)
	if ok {
		e.copyTo(at)
		e.write(c.lines)
		e.cursor = e.copied
	}
	return ok
}

// write takes context from the file and not from the chunk, which may have matched loosely.
func (e *editor) write(lines []chunkLine) {
	for _, line := range lines {
		switch line.sign {
		case ' ':
			e.copyTo(e.copied + 1)
		case '-':
			e.copied++
		case '+':
			if e.unended {
				e.out.WriteString(e.doc.ending)
				e.unended = false
			}
			e.out.WriteString(line.text)
			e.out.WriteString(e.doc.ending)
		}
	}
}

func (e *editor) copyTo(line int) {
	if span := e.doc.span(e.copied, line); span != "" {
		e.out.WriteString(span)
		e.unended = span[len(span)-1] != e.doc.ending[len(e.doc.ending)-1]
	}
	e.copied = line
}

// pattern returns the lines that the chunk expects to find.
func (c chunk) pattern() []string {
	var pattern []string
	for _, line := range c.lines {
		if line.sign != '+' {
			pattern = append(pattern, line.text)
		}
	}
	return pattern
}

// withoutTrailingBlank returns the chunk as it would be if it did not expect a last, empty
// line. Models write one to set chunks apart, or for the file's final newline.
func (c chunk) withoutTrailingBlank() (chunk, bool) {
	last := len(c.lines) - 1
	for last > 0 && c.lines[last].sign == '+' {
		last--
	}
	if c.lines[last].text != "" {
		return c, false
	}
	c.lines = slices.Clone(c.lines)
	if c.lines[last].sign == ' ' && last < len(c.lines)-1 {
		c.lines[last].sign = '+'
	} else {
		c.lines = slices.Delete(c.lines, last, last+1)
	}
	return c, true
}

// dropMark removes the byte order mark that a model copied with a file's first line.
func (c *chunk) dropMark() {
	c.anchor = strings.TrimPrefix(c.anchor, byteOrderMark)
	for i := range c.lines {
		c.lines[i].text = strings.TrimPrefix(c.lines[i].text, byteOrderMark)
	}
}
