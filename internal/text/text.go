// Package text is the boundary at which outside bytes become text.
package text

import (
	"strings"
	"unicode/utf8"
)

// FromBytes returns valid UTF-8, which protobuf and JSON can carry. Each run of
// bytes that is not becomes U+FFFD.
func FromBytes(data []byte) string {
	return strings.ToValidUTF8(string(data), "\uFFFD")
}

// Head returns the longest start of s that has at most limit bytes and ends
// between characters.
func Head(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	for limit > 0 && !utf8.RuneStart(s[limit]) {
		limit--
	}
	return s[:limit]
}
