// Package pathpattern matches the denied and read-only paths of permissions. A pattern covers what it matches and all below that.
package pathpattern

import (
	"fmt"
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// maxBranches bounds the parts of a pattern at which matching may have to go back.
const maxBranches = 4

// Check refuses a pattern that is malformed, too costly, or would cover a whole workspace.
func Check(pattern string) error {
	switch clean := path.Clean(pattern); {
	case !doublestar.ValidatePattern(pattern):
		return fmt.Errorf("%q is not a valid pattern: close its brackets, or put \\ before them", pattern)
	case strings.Count(pattern, "**")+strings.Count(pattern, "{") > maxBranches:
		return fmt.Errorf("%q has more than %d of ** and {}: write several patterns", pattern, maxBranches)
	case clean == "." || clean == "/":
		return fmt.Errorf("%q is the whole workspace: name what is in it", pattern)
	}
	return nil
}

// A Pattern is an absolute one, in parts.
type Pattern struct {
	// Base is the path before any wildcard, and Rest what follows it, if anything does.
	Base, Rest string
}

// Anchor takes a pattern that may be relative to root.
func Anchor(pattern, root string) Pattern {
	pattern = strings.TrimSuffix(path.Clean(pattern), "/**")
	base, rest := doublestar.SplitPattern(pattern)
	if !strings.ContainsAny(rest, `*?[{\`) {
		base, rest = path.Join(base, rest), ""
	}
	if !path.IsAbs(base) {
		base = path.Join(root, base)
	}
	return Pattern{base, rest}
}

// Matches takes a clean, absolute path.
func (p Pattern) Matches(name string) bool {
	if p.Rest == "" {
		return name == p.Base
	}
	below, within := strings.CutPrefix(name, strings.TrimSuffix(p.Base, "/")+"/")
	return within && doublestar.MatchUnvalidated(p.Rest, below)
}

// Enters reports whether the pattern could match anything below a folder.
func (p Pattern) Enters(folder string) bool {
	folder, base := strings.TrimSuffix(folder, "/")+"/", strings.TrimSuffix(p.Base, "/")+"/"
	below, within := strings.CutPrefix(folder, base)
	if !within {
		return strings.HasPrefix(base, folder)
	}
	return p.Rest != "" && (strings.Contains(p.Rest, "**") || strings.Count(below, "/") <= strings.Count(p.Rest, "/"))
}

// AtAnyDepth reports whether the folders between the base and a match make no difference.
func (p Pattern) AtAnyDepth() bool {
	name, anywhere := strings.CutPrefix(p.Rest, "**/")
	return anywhere && !strings.Contains(name, "/")
}

// Cover returns the outermost of a path and its folders that one of the patterns matches, or nothing.
func Cover(patterns []string, root, name string) (covered string) {
	for _, written := range patterns {
		pattern := Anchor(written, root)
		for step := name; step != path.Dir(step); step = path.Dir(step) {
			if pattern.Matches(step) && (covered == "" || len(step) < len(covered)) {
				covered = step
			}
		}
	}
	return covered
}
