// Package gitignore matches paths against the rules of .gitignore files, byte for byte as git does.
package gitignore

import (
	"slices"
	"strings"
)

// Rules are the patterns in force in a folder: its own and those from above. Nil has none.
type Rules struct {
	parent   *Rules
	dir      string
	patterns []pattern
}

type pattern struct {
	negated, dirOnly bool
	// name must match the last part of a path. A pattern with no slash asks no more than that.
	// Any other has a glob for each part.
	name  glob
	parts []glob
}

// With returns the rules with those of a file added, which take precedence.
// Dir is the file's folder: empty, or ending in a slash.
func (r *Rules) With(dir string, file []byte) *Rules {
	var patterns []pattern
	for line := range strings.Lines(strings.TrimPrefix(string(file), "\uFEFF")) {
		line = trimSpaces(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"))
		if line != "" && line[0] != '#' {
			patterns = append(patterns, parsePattern(line))
		}
	}
	if len(patterns) == 0 {
		return r
	}
	slices.Reverse(patterns) // The last match decides.
	return &Rules{parent: r, dir: dir, patterns: patterns}
}

// trimSpaces removes the trailing spaces that no backslash protects.
func trimSpaces(line string) string {
	trimmed := strings.TrimRight(line, " ")
	if backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`)); backslashes%2 == 1 && trimmed != line {
		return trimmed + " "
	}
	return trimmed
}

func parsePattern(line string) pattern {
	var p pattern
	line, p.negated = strings.CutPrefix(line, "!")
	line, p.dirOnly = strings.CutSuffix(line, "/")
	if name := strings.TrimPrefix(line, "**/"); !strings.Contains(name, "/") {
		p.name = newGlob(name)
		return p
	}
	for _, part := range splitParts(strings.TrimPrefix(line, "/")) {
		p.parts = append(p.parts, newGlob(part))
	}
	if p.parts[len(p.parts)-1].spansFolders() { // At the end it needs at least one name.
		p.parts = append(p.parts, newGlob("*"))
	}
	p.name = p.parts[len(p.parts)-1]
	return p
}

// splitParts splits a pattern at the slashes that are not inside a set.
func splitParts(text string) []string {
	var parts []string
	for rest := text; rest != ""; {
		if rest[0] == '/' {
			parts = append(parts, text[:len(text)-len(rest)])
			text = rest[1:]
		}
		rest, _ = matchByte(rest, 0)
	}
	return append(parts, text)
}

// Ignores reports whether the rules ignore a path, which lies below all of their folders.
// The caller must know that no folder above it is ignored.
func (r *Rules) Ignores(path string, isDir bool) bool {
	name := path[strings.LastIndexByte(path, '/')+1:]
	for ; r != nil; r = r.parent {
		for i := range r.patterns {
			p := &r.patterns[i]
			if p.dirOnly && !isDir {
				continue
			}
			if p.name.matches(name) && (p.parts == nil || matchParts(p.parts, path[len(r.dir):])) {
				return !p.negated
			}
		}
	}
	return false
}

// matchParts goes back only to the latest "**", which keeps it polynomial.
func matchParts(parts []glob, path string) bool {
	next, retry, retryPath := 0, -1, ""
	for path != "" {
		name, rest, _ := strings.Cut(path, "/")
		switch {
		case next < len(parts) && parts[next].spansFolders():
			next++
			retry, retryPath = next, path
		case next < len(parts) && parts[next].matches(name):
			next, path = next+1, rest
		case retry < 0:
			return false
		default:
			_, retryPath, _ = strings.Cut(retryPath, "/")
			next, path = retry, retryPath
		}
	}
	return next == len(parts)
}
