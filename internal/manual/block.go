package manual

import "strings"

// A Block is code that stands by itself. An HTML comment straight before it, which readers do not see, can tell tests what to do with it.
type Block struct {
	Language, Text string
	// Place is "FILE:LINE".
	Place string

	note string
}

// Runs reports whether a test can run it. If not, its comment is "not run: REASON".
func (b Block) Runs() bool { return b.noted("not run") == "" }

// KeepsRunning reports the comment "keeps running", of a server that prints "is ready at".
func (b Block) KeepsRunning() bool { return b.note == "keeps running" }

// File returns the name in "file: NAME", by which its page's commands find it.
func (b Block) File() string { return b.noted("file") }

// Prints returns the texts in "prints: TEXT; TEXT", which its output has in that order.
func (b Block) Prints() []string { return strings.Split(b.noted("prints"), "; ") }

func (b Block) noted(label string) string {
	if value, has := strings.CutPrefix(b.note, label+": "); has {
		return value
	}
	return ""
}
