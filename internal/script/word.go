package script

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// unknown stands for what only running a script would tell. It is unknown again if the word is read as a script.
const unknown = "${_}"

// A Word is one of a command's, without its quotes.
type Word struct {
	Text string
	// Known is false if the shell would expand it, and so make any words of it.
	Known bool
}

func wordOf(word *syntax.Word) Word {
	reader := wordReader{known: true}
	reader.read(word.Parts, false)
	bare := reader.bare.String()
	encloses := func(left, right string) bool {
		_, rest, opened := strings.Cut(bare, left)
		return opened && strings.Contains(rest, right) && bare != "{}"
	}
	expands := strings.ContainsAny(bare, "*?") || encloses("[", "]") || encloses("{", "}") || strings.HasPrefix(bare, "~") || strings.Contains(bare, "=~")
	return Word{Text: reader.text.String(), Known: reader.known && !expands}
}

type wordReader struct {
	// bare is the text with a blank for each quoted byte.
	text, bare strings.Builder
	known      bool
}

func (r *wordReader) read(parts []syntax.WordPart, quoted bool) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			r.unescape(part.Value, quoted)
		case *syntax.SglQuoted:
			r.write(part.Value, true)
			r.known = r.known && (!part.Dollar || !strings.Contains(part.Value, `\`))
		case *syntax.DblQuoted:
			r.read(part.Parts, true)
		default:
			r.write(unknown, true)
			r.known = false
		}
	}
}

func (r *wordReader) unescape(literal string, quoted bool) {
	for {
		before, after, _ := strings.Cut(literal, `\`)
		if after == "" {
			r.write(literal, quoted)
			return
		}
		r.write(before, quoted)
		if quoted && !strings.ContainsAny(after[:1], "\"$`\\") {
			r.write(`\`, true)
		}
		r.write(after[:1], true)
		literal = after[1:]
	}
}

func (r *wordReader) write(text string, quoted bool) {
	r.text.WriteString(text)
	if quoted {
		text = strings.Repeat(" ", len(text))
	}
	r.bare.WriteString(text)
}
