package process

import (
	"bytes"
	"slices"
)

// MaxOutputBytes is the most that is kept of a process's unread output.
const MaxOutputBytes = 1 << 20

// Output is what a process printed: all of it in Head, or its two ends.
type Output struct {
	Head, Tail []byte
	Omitted    int64
	// Lines counts newlines, those in the omitted part included.
	Lines int64
}

// A Buffer keeps the start and the end of any amount of output. It grows only as needed.
type Buffer struct {
	// half is the size of each end.
	half int
	head []byte
	// tail is a ring once it is full, with its oldest byte at next.
	tail         []byte
	next         int
	total, lines int64
}

// NewBuffer returns one that keeps MaxOutputBytes.
func NewBuffer() *Buffer { return &Buffer{half: MaxOutputBytes / 2} }

// Add takes more output.
func (b *Buffer) Add(data []byte) {
	b.total += int64(len(data))
	b.lines += int64(bytes.Count(data, []byte{'\n'}))
	for _, end := range []*[]byte{&b.head, &b.tail} {
		n := min(len(data), b.half-len(*end))
		*end, data = append(*end, data[:n]...), data[n:]
	}
	for len(data) > 0 {
		n := copy(b.tail[b.next:], data)
		b.next, data = (b.next+n)%b.half, data[n:]
	}
}

// Append adds all that another buffer of the same size has been given.
func (b *Buffer) Append(later *Buffer) {
	total, lines := b.total+later.total, b.lines+later.lines
	b.Add(later.Peek(0).joined())
	b.total, b.lines = total, lines
}

func (o Output) joined() []byte { return append(o.Head, o.Tail...) }

// take is Peek that also empties the buffer.
func (b *Buffer) take(limit int64) Output {
	defer func() { *b = Buffer{half: b.half} }()
	return b.Peek(limit)
}

// Peek returns at most limit bytes. No limit means all that was kept.
func (b *Buffer) Peek(limit int64) Output {
	kept := slices.Concat(b.head, b.tail[b.next:], b.tail[:b.next])
	output := Output{Head: kept, Lines: b.lines}
	if limit <= 0 || limit > int64(len(kept)) {
		limit = int64(len(kept))
	}
	if b.total > limit {
		// Copies, so that a small result does not hold on to the whole buffer.
		output.Head = bytes.Clone(kept[:limit-limit/2])
		output.Tail = bytes.Clone(kept[int64(len(kept))-limit/2:])
		output.Omitted = b.total - limit
	}
	return output
}
