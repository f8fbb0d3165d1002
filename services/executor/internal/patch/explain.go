package patch

import (
	"errors"
	"fmt"
	"strings"
)

// maxShownLines is how many of a chunk's lines an error repeats.
const maxShownLines = 12

func (e *editor) missingAnchor(anchor string) error {
	if at, ok := e.seek([]string{anchor}, 0); ok {
		return fmt.Errorf("the anchor %s is at line %d, but the chunks before it reach line %d; put the chunks in the file's order",
			quote(anchor), at+1, e.cursor)
	}
	return fmt.Errorf(`no line is %s; after "@@" put one whole line of the file, or nothing, and no line numbers`, quote(anchor))
}

func (e *editor) missingLines(c chunk) error {
	if e.exhausted() {
		return errors.New("its lines repeat too often in the file to search for; include a line that is rare")
	}
	pattern := c.pattern()
	var message strings.Builder
	message.WriteString("failed to find these lines:\n")
	for _, line := range pattern[:min(len(pattern), maxShownLines)] {
		fmt.Fprintf(&message, "  %s\n", quote(line))
	}
	if more := len(pattern) - maxShownLines; more > 0 {
		fmt.Fprintf(&message, "  and %d more\n", more)
	}
	message.WriteString(e.advice(pattern))
	return errors.New(message.String())
}

// advice finds the longest start of the pattern that the file has, and says what is there instead.
func (e *editor) advice(pattern []string) string {
	if _, ok := e.seek(pattern, e.cursor); ok {
		return fmt.Sprintf("They are not the file's last lines; leave out %q", endOfFileMarker)
	}
	if at, ok := e.seek(pattern, 0); ok {
		return fmt.Sprintf("They start at line %d, but the anchor or the chunks before reach line %d; "+
			"put the chunks in the file's order, and let none overlap another or its own anchor", at+1, e.cursor)
	}
	found, missed, at := 0, len(pattern), 0
	for missed-found > 1 {
		middle := (found + missed) / 2
		if place, ok := e.seek(pattern[:middle], e.cursor); ok {
			found, at = middle, place
		} else {
			missed = middle
		}
	}
	switch {
	case found == 0:
		return "The first of them is not there; read the file again and copy its lines exactly"
	case at+found == e.doc.len():
		return fmt.Sprintf("The closest match starts at line %d, but the file ends before %s", at+1, quote(pattern[found]))
	}
	return fmt.Sprintf("The closest match starts at line %d, but line %d is %s and not %s",
		at+1, at+found+1, quote(e.doc.line(at+found)), quote(pattern[found]))
}
