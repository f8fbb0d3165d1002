// Package hunks renders the difference between two texts as unified hunks.
package hunks

import (
	"bytes"

	"github.com/rogpeppe/go-internal/diff"
)

// headerLines is the number of lines with which the diff library names its two files.
const headerLines = 3

// Between returns the hunks that turn before into after, from the first "@@" on, or nothing
// if the two are equal. Every byte is kept, and the time is O(n log n) in the number of lines.
func Between(before, after []byte) []byte {
	out := diff.Diff("a", before, "b", after)
	for range headerLines {
		_, out, _ = bytes.Cut(out, []byte("\n"))
	}
	return out
}

// Count returns the numbers of lines that hunks add and remove.
func Count(hunks []byte) (added, removed int) {
	return bytes.Count(hunks, []byte("\n+")), bytes.Count(hunks, []byte("\n-"))
}
