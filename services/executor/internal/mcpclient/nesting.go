package mcpclient

import "fmt"

// The SDK spells out the path to each property of a tool's schema, before anything of ours sees the tool.
const (
	// maxDepth has room for a schema of 32 levels, at two for each, inside its message.
	maxDepth = 80
	// maxPathBytes bounds the keys that lead to an object or an array, together.
	maxPathBytes = 8 << 10
)

var errNesting = fmt.Errorf("it sent a message that is nested more than %d deep, or under more than %d KiB of keys", maxDepth, maxPathBytes>>10)

// nesting follows a server's bytes both as JSON and as server-sent events,
// since a response's content type does not always decide how the SDK reads it.
type nesting struct {
	plain, event jsonPath
	// matched is how much of dataField the line starts with. An ignored line is some other field.
	matched int
	ignored bool
	// filled means that the line is not blank.
	filled bool
}

const dataField = "data:"

// allows takes the next bytes, and reports whether all is still within bounds.
func (n *nesting) allows(data []byte) bool {
	for _, b := range data {
		n.plain.step(b)
		n.stepEvent(b)
	}
	return !n.plain.exceeded && !n.event.exceeded
}

func (n *nesting) stepEvent(b byte) {
	switch {
	case b == '\n':
		if !n.filled {
			n.event = jsonPath{exceeded: n.event.exceeded}
		}
		n.matched, n.ignored, n.filled = 0, false, false
		return
	case n.ignored:
	case n.matched == len(dataField):
		n.event.step(b)
	case b == dataField[n.matched]:
		n.matched++
	default:
		n.ignored = true
	}
	n.filled = n.filled || b != '\r'
}

// A jsonPath is how far into nested values some JSON has come.
type jsonPath struct {
	// pathBytes has the length of the path to each open value.
	pathBytes             [maxDepth + 1]int
	depth                 int
	stringBytes, keyBytes int
	inString, escaped     bool
	// Nothing is followed after either of these.
	notJSON, exceeded bool
}

func (p *jsonPath) step(b byte) {
	switch {
	case p.notJSON || p.exceeded:
	case p.inString:
		p.stringBytes++
		p.inString, p.escaped = p.escaped || b != '"', !p.escaped && b == '\\'
	case b == '"':
		p.inString, p.stringBytes = true, 0
	case b == ':':
		p.keyBytes, p.notJSON = p.stringBytes, p.depth == 0
	case b == '{' || b == '[':
		length := p.pathBytes[p.depth] + p.keyBytes
		if p.exceeded = p.depth == maxDepth || length > maxPathBytes; !p.exceeded {
			p.depth++
			p.pathBytes[p.depth], p.keyBytes = length, 0
		}
	case b == '}' || b == ']':
		p.depth, p.keyBytes = max(p.depth-1, 0), 0
	}
}
