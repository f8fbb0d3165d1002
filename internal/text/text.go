// Package text is the boundary at which outside bytes become text.
package text

import (
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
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

// Clip is Head, with an ellipsis after the limit if it has left anything out.
func Clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return Head(s, limit) + "…"
}

// Tail returns the end of s, with at most limit bytes and no half character.
func Tail(s string, limit int) string {
	start := max(0, len(s)-limit)
	for start < len(s) && !utf8.RuneStart(s[start]) {
		start++
	}
	return s[start:]
}

// NewWriter returns a writer that hands its bytes to emit as text, holding back
// a character that is split between writes until it is whole.
func NewWriter(emit func(string)) io.Writer { return &lazyWriter{emit: emit} }

// A lazyWriter makes its buffers at the first write, which most never get.
type lazyWriter struct {
	emit    emitter
	decoder io.Writer
}

func (w *lazyWriter) Write(data []byte) (int, error) {
	if w.decoder == nil {
		w.decoder = transform.NewWriter(w.emit, unicode.UTF8.NewDecoder())
	}
	return w.decoder.Write(data)
}

type emitter func(string)

func (emit emitter) Write(data []byte) (int, error) {
	if len(data) > 0 {
		emit(string(data))
	}
	return len(data), nil
}

// OneLine replaces each run of white space in s with one space.
func OneLine(s string) string { return strings.Join(strings.Fields(s), " ") }
