package tomlfile

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

var bareKey = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// A path names a value as a person would write it, such as turn[2].step[1].run.
type path []string

func (p path) key(name string) path {
	if !bareKey.MatchString(name) {
		name = strconv.Quote(name)
	}
	return append(slices.Clip(p), "."+name)
}

// element counts from 1.
func (p path) element(n int) path { return append(slices.Clip(p), "["+strconv.Itoa(n)+"]") }

func (p path) String() string { return strings.TrimPrefix(strings.Join(p, ""), ".") }

// maxLocatedDepth bounds the work on absurdly nested keys. Deeper ones are
// reported at the line of the table around them.
const maxLocatedDepth = 16

// A locator finds the line on which each key first appears.
type locator struct {
	data     []byte
	offset   uint32
	newlines int
	lines    map[string]int
	// elements counts the tables so far in each array of tables.
	elements map[string]int
}

// keyLines takes valid TOML.
func keyLines(data []byte) map[string]int {
	l := locator{data: data, lines: map[string]int{}, elements: map[string]int{}}
	var parser unstable.Parser
	var table path
	for parser.Reset(data); parser.NextExpression(); {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			l.value(l.key(table, node), node.Value())
		} else {
			table = l.key(nil, node)
		}
	}
	return l.lines
}

// key follows the dotted key of a table header or an assignment.
func (l *locator) key(at path, node *unstable.Node) path {
	for parts := node.Key(); parts.Next() && len(at) < maxLocatedDepth; {
		at = at.key(string(parts.Node().Data))
		l.note(at, parts.Node())
		if node.Kind == unstable.ArrayTable && parts.IsLast() {
			l.elements[at.String()]++
		}
		if n := l.elements[at.String()]; n > 0 {
			at = at.element(n)
			l.note(at, parts.Node())
		}
	}
	return at
}

func (l *locator) value(at path, node *unstable.Node) {
	children := node.Children()
	for n := 1; children.Next() && len(at) < maxLocatedDepth; n++ {
		if child := children.Node(); child.Kind == unstable.KeyValue {
			l.value(l.key(at, child), child.Value())
		} else {
			l.value(at.element(n), child)
		}
	}
}

// note is called for keys in the order of the file.
func (l *locator) note(at path, key *unstable.Node) {
	if key.Raw.Offset > l.offset {
		l.newlines += bytes.Count(l.data[l.offset:key.Raw.Offset], []byte("\n"))
		l.offset = key.Raw.Offset
	}
	if name := at.String(); l.lines[name] == 0 {
		l.lines[name] = l.newlines + 1
	}
}
