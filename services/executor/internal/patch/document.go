package patch

import (
	"errors"
	"strings"
)

const byteOrderMark = "\uFEFF"

// A document is a file's bytes, seen as lines.
type document struct {
	content string
	// starts has the offset of each line, and then the content's length. The first line
	// starts after the byte order mark.
	starts []int32
	// ending is the file's first line ending, which new lines take.
	ending string
}

func newDocument(content string) (*document, error) {
	if isWide(content) {
		return nil, errors.New("the file is UTF-16 or UTF-32, which a patch cannot edit; convert it with iconv, or edit it with a script")
	}
	d := &document{content: content, ending: firstEnding(content)}
	last := d.ending[len(d.ending)-1:]
	d.starts = make([]int32, 0, strings.Count(content, last)+2)
	for rest := strings.TrimPrefix(content, byteOrderMark); rest != ""; _, rest, _ = strings.Cut(rest, last) {
		d.starts = append(d.starts, int32(len(content)-len(rest)))
	}
	d.starts = append(d.starts, int32(len(content)))
	return d, nil
}

// isWide knows UTF-16 and UTF-32 by a byte order mark, or by the zero bytes in their first characters.
func isWide(content string) bool {
	for _, mark := range []string{"\xff\xfe", "\xfe\xff", "\x00\x00\xfe\xff"} {
		if strings.HasPrefix(content, mark) {
			return true
		}
	}
	return len(content) >= 4 && (content[0] == 0) != (content[1] == 0) &&
		(content[0] == 0) == (content[2] == 0) && (content[1] == 0) == (content[3] == 0)
}

// firstEnding takes a lone CR for an ending only in a file that has no LF.
func firstEnding(content string) string {
	first, _, found := strings.Cut(content, "\n")
	switch {
	case found && strings.HasSuffix(first, "\r"):
		return "\r\n"
	case !found && strings.Contains(content, "\r"):
		return "\r"
	}
	return "\n"
}

func (d *document) len() int { return len(d.starts) - 1 }

// span returns the bytes of the lines from up to to, endings included.
func (d *document) span(from, to int) string { return d.content[d.starts[from]:d.starts[to]] }

// line returns a line without its ending.
func (d *document) line(i int) string {
	return strings.TrimSuffix(strings.TrimSuffix(d.span(i, i+1), "\n"), "\r")
}

func (d *document) mark() string { return d.content[:d.starts[0]] }
