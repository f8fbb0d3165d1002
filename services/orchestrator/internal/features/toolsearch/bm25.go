package toolsearch

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
)

const (
	// These are BM25's k1 and b, at their usual values.
	saturation, lengthWeight = 1.2, 0.75
	// nameWeight is how many times a word of a tool's name counts.
	nameWeight    = 3
	maxQueryTerms = 64
)

// A document is a tool, as far as one query is concerned.
type document struct {
	spec *samplerv1.Tool
	// counts has how often each of the query's terms occurs.
	counts        []float64
	length, score float64
}

// rank returns the tools that have any of the query's words, the best match first.
func rank(specs []*samplerv1.Tool, query string) (ranked []*samplerv1.Tool) {
	terms := map[string]int{}
	for word := range words(query) {
		if _, known := terms[word]; !known && len(terms) < maxQueryTerms {
			terms[word] = len(terms)
		}
	}
	documents, having, totalLength := make([]document, len(specs)), make([]float64, len(terms)), 0.0
	for i, spec := range specs {
		documents[i] = read(spec, terms)
		totalLength += documents[i].length
		for term, count := range documents[i].counts {
			having[term] += min(count, 1)
		}
	}
	all := float64(len(specs))
	for i := range documents {
		d := &documents[i]
		for term, count := range d.counts {
			rarity := math.Log1p((all - having[term] + 0.5) / (having[term] + 0.5))
			d.score += rarity * count * (saturation + 1) / (count + saturation*(1-lengthWeight+lengthWeight*d.length*all/totalLength))
		}
	}
	slices.SortStableFunc(documents, func(a, b document) int { return cmp.Compare(b.score, a.score) })
	for _, d := range documents {
		if d.score > 0 {
			ranked = append(ranked, d.spec)
		}
	}
	return ranked
}

func read(spec *samplerv1.Tool, terms map[string]int) document {
	d := document{spec: spec, counts: make([]float64, len(terms))}
	add := func(text string, weight float64) {
		for word := range words(text) {
			d.length += weight
			if term, wanted := terms[word]; wanted {
				d.counts[term] += weight
			}
		}
	}
	add(spec.GetName(), nameWeight)
	add(spec.GetNamespace(), 1)
	add(spec.GetDescription(), 1)
	for name, property := range gjson.GetBytes(spec.GetParameters(), "properties").ForEach {
		add(name.Str, 1)
		add(property.Get("description").Str, 1)
	}
	return d
}

// words yields those of a text in lower case and without a plural's ending. It takes
// identifiers apart, and gives each character of a script that has no spaces by itself.
func words(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		start, previous := 0, ' '
		for i, r := range text + " " {
			apart := !isInWord(r) || unicode.IsUpper(r) && unicode.IsLower(previous) || standsAlone(r) || standsAlone(previous)
			if apart && isInWord(previous) && !yield(singular(strings.ToLower(text[start:i]))) {
				return
			}
			if apart || !isInWord(previous) {
				start = i
			}
			previous = r
		}
	}
}

func isInWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) }

func standsAlone(r rune) bool {
	return r > unicode.MaxASCII && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai)
}

// singular need not give a word, only the same for both forms.
func singular(word string) string {
	const shortest = 4
	if len(word) < shortest || strings.HasSuffix(word, "ss") {
		return word
	}
	word = strings.TrimSuffix(strings.TrimSuffix(word, "s"), "e")
	if stem, ends := strings.CutSuffix(word, "y"); ends {
		return stem + "i"
	}
	return word
}
