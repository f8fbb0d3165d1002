package terminal

import (
	"fmt"
	"os"
	"strings"
	"unicode"

	"golang.org/x/term"
)

// A Style is a set of the terminal's graphic attributes.
type Style string

// The styles use only the eight basic colours, which follow the user's theme.
const (
	Plain   Style = ""
	Bold    Style = "1"
	Dim     Style = "2"
	Italic  Style = "2;3"
	Red     Style = "31"
	Green   Style = "32"
	Yellow  Style = "33"
	Blue    Style = "34"
	Magenta Style = "35"
	Cyan    Style = "36"
)

const defaultWidth = 80

// A Look is what an output can show. The zero value suits a pipe.
type Look struct {
	// Colour allows escape sequences.
	Colour bool
	// Width is a terminal's, in columns, and zero for anything else.
	Width int
}

// LookOf returns the look of a file, honouring NO_COLOR and TERM=dumb.
func LookOf(file *os.File) Look {
	width, _, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return Look{}
	}
	if width <= 0 {
		width = defaultWidth
	}
	return Look{Colour: os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb", Width: width}
}

// Paint returns text made harmless, in a style.
func (l Look) Paint(style Style, text string) string {
	text = Harmless(text)
	if !l.Colour || style == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

// Harmless spells out the characters that would command a terminal or reorder
// what it shows. It keeps tabs and line feeds, and replaces bytes that are not UTF-8.
func Harmless(text string) string {
	var safe strings.Builder
	safe.Grow(len(text))
	for _, r := range text {
		switch {
		case !commands(r):
			safe.WriteRune(r)
		case r <= unicode.MaxASCII:
			fmt.Fprintf(&safe, `\x%02x`, r)
		default:
			fmt.Fprintf(&safe, `\u%04x`, r)
		}
	}
	return safe.String()
}

func commands(r rune) bool {
	return unicode.IsControl(r) && r != '\n' && r != '\t' || r > unicode.MaxLatin1 && unicode.Is(unicode.Bidi_Control, r)
}
