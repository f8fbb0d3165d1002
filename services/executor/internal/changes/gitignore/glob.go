package gitignore

import "strings"

// A glob matches one name. Its plain start and end turn most names away quickly.
type glob struct {
	text, start, end string
}

func newGlob(text string) glob {
	const special = `*?[]\`
	first := strings.IndexAny(text, special)
	if first < 0 {
		return glob{text: text, start: text, end: text}
	}
	return glob{text: text, start: text[:first], end: text[strings.LastIndexAny(text, special)+1:]}
}

func (g *glob) spansFolders() bool { return len(g.text) > 1 && strings.Trim(g.text, "*") == "" }

func (g *glob) matches(name string) bool {
	if g.end != "" && name[len(name)-1] != g.end[len(g.end)-1] || g.start != "" && name[0] != g.start[0] {
		return false
	}
	return strings.HasPrefix(name, g.start) && strings.HasSuffix(name, g.end) && wildcard(g.text, name)
}

// wildcard goes back only to the latest star, which keeps it polynomial.
func wildcard(text, name string) bool {
	var starred bool
	var retryText, retryName string
	for name != "" {
		if strings.HasPrefix(text, "*") {
			text = text[1:]
			starred, retryText, retryName = true, text, name
		} else if rest, ok := matchByte(text, name[0]); ok {
			text, name = rest, name[1:]
		} else if starred {
			retryName = retryName[1:]
			text, name = retryText, retryName
		} else {
			return false
		}
	}
	return strings.Trim(text, "*") == ""
}

// matchByte matches the first element of text, and returns what follows it either way.
// It takes a star for itself.
func matchByte(text string, c byte) (string, bool) {
	switch {
	case text == "":
		return "", false
	case text[0] == '?':
		return text[1:], true
	case text[0] == '[':
		return matchSet(text[1:], c)
	}
	want, rest, ok := literal(text)
	return rest, ok && want == c
}

// literal takes one byte from text, which a backslash may precede.
func literal(text string) (byte, string, bool) {
	if text = strings.TrimPrefix(text, `\`); text == "" {
		return 0, "", false
	}
	return text[0], text[1:], true
}

// matchSet matches what follows a "[". A set that never closes matches nothing.
func matchSet(text string, c byte) (string, bool) {
	negated := strings.HasPrefix(text, "!") || strings.HasPrefix(text, "^")
	if negated {
		text = text[1:]
	}
	found := false
	for first := true; first || !strings.HasPrefix(text, "]"); first = false {
		ranges, rest, ok := setMember(text)
		if !ok {
			return "", false
		}
		for ; ranges != ""; ranges = ranges[2:] {
			found = found || ranges[0] <= c && c <= ranges[1]
		}
		text = rest
	}
	return text[1:], found != negated
}

// setMember takes a byte, a range or a class from text, and returns it as pairs of bounds.
func setMember(text string) (ranges, rest string, ok bool) {
	if name, rest, _ := strings.Cut(text, "]"); len(name) > 2 && strings.HasPrefix(name, "[:") && strings.HasSuffix(name, ":") {
		ranges = class(name[2 : len(name)-1])
		return ranges, rest, ranges != ""
	}
	low, rest, ok := literal(text)
	high := low
	if len(rest) > 1 && rest[0] == '-' && rest[1] != ']' {
		high, rest, ok = literal(rest[1:])
	}
	return string([]byte{low, max(low, high)}), rest, ok
}

func class(name string) string {
	return map[string]string{
		"alnum": "09AZaz", "alpha": "AZaz", "blank": "  \t\t", "cntrl": "\x00\x1f\x7f\x7f",
		"digit": "09", "graph": "!~", "lower": "az", "print": " ~",
		"punct": "!/:@[`{~", "space": "  \t\n\r\r", "upper": "AZ", "xdigit": "09AFaf",
	}[name]
}
