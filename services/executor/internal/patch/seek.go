package patch

import (
	"slices"
	"strings"
	"unicode"
)

// A strictness is a way to compare lines. Each is tried on the whole file before the next.
type strictness int

const (
	exact strictness = iota
	trimmedRight
	trimmed
	folded
	strictnesses
)

func (s strictness) normalize(line string) string {
	switch s {
	case exact:
		return line
	case trimmedRight:
		return strings.TrimRightFunc(line, unicode.IsSpace)
	case trimmed:
		return strings.TrimSpace(line)
	default:
		return strings.Map(foldPunctuation, strings.TrimSpace(line))
	}
}

// foldPunctuation maps typographic dashes, quotes and spaces to their ASCII kin.
func foldPunctuation(r rune) rune {
	switch {
	case r >= 0x2010 && r <= 0x2015, r == 0x2212:
		return '-'
	case r >= 0x2018 && r <= 0x201B:
		return '\''
	case r >= 0x201C && r <= 0x201F:
		return '"'
	case r >= 0x2002 && r <= 0x200A, r == 0x00A0, r == 0x202F, r == 0x205F, r == 0x3000:
		return ' '
	}
	return r
}

// maxComparisons bounds the search in a file that repeats the patch's lines without end.
const maxComparisons = 1 << 29

// A seeker finds runs of lines in a document. It reads the document at most once for each
// strictness, however many chunks there are.
type seeker struct {
	doc         *document
	chunks      []chunk
	indexes     [strictnesses]*index
	comparisons int
}

// An index numbers the lines that the chunks look for, from 1.
type index struct {
	numbers map[string]int32
	lines   []int32   // the number of each of the document's lines, or 0
	places  [][]int32 // for each number, the lines that have it
}

func (s *seeker) index(level strictness) *index {
	if s.indexes[level] != nil {
		return s.indexes[level]
	}
	x := &index{numbers: map[string]int32{}, lines: make([]int32, s.doc.len())}
	for _, c := range s.chunks {
		for _, line := range append(c.pattern(), c.anchor) {
			if key := level.normalize(line); x.numbers[key] == 0 {
				x.numbers[key] = int32(len(x.numbers) + 1)
			}
		}
	}
	x.places = make([][]int32, len(x.numbers)+1)
	for i := range x.lines {
		if n := x.numbers[level.normalize(s.doc.line(i))]; n != 0 {
			x.lines[i] = n
			x.places[n] = append(x.places[n], int32(i))
		}
	}
	s.indexes[level] = x
	return x
}

// seek returns the first line, from or later, at which pattern stands.
// The pattern is not empty, and is made of the chunks' lines.
func (s *seeker) seek(pattern []string, from int) (int, bool) {
	for level := range strictnesses {
		if at, ok := s.seekAt(level, pattern, from); ok {
			return at, true
		}
	}
	return 0, false
}

// seekAt tries only the places where the pattern's rarest line stands.
func (s *seeker) seekAt(level strictness, pattern []string, from int) (int, bool) {
	x := s.index(level)
	want := make([]int32, len(pattern))
	rarest := 0
	for i, line := range pattern {
		want[i] = x.numbers[level.normalize(line)]
		if len(x.places[want[i]]) < len(x.places[want[rarest]]) {
			rarest = i
		}
	}
	places := x.places[want[rarest]]
	first, _ := slices.BinarySearch(places, int32(from+rarest))
	for _, place := range places[first:] {
		at := int(place) - rarest
		if at+len(want) > len(x.lines) || s.exhausted() {
			break
		}
		same := 0
		for same < len(want) && x.lines[at+same] == want[same] {
			same++
		}
		if same == len(want) {
			return at, true
		}
		s.comparisons += same + 1
	}
	return 0, false
}

func (s *seeker) exhausted() bool { return s.comparisons > maxComparisons }
