package manual

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Anchors are those of a page's headings, as GitHub makes them.
type Anchors []string

var punctuation = regexp.MustCompile(`[^\pL\pN _-]`)

// Add returns that of the page's next heading.
func (a *Anchors) Add(heading string) string {
	plain := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	anchor := plain
	for n := 1; slices.Contains(*a, anchor); n++ {
		anchor = fmt.Sprint(plain, "-", n)
	}
	*a = append(*a, anchor)
	return anchor
}
