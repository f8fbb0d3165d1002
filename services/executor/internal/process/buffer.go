package process

import "bytes"

// MaxOutputBytes is the most that is kept of a process's unread output.
const MaxOutputBytes = 1 << 20

// Output is what a process printed: all of it in Head, or its two ends.
type Output struct {
	Head, Tail []byte
	Omitted    int64
	// Lines counts newlines, those in the omitted part included.
	Lines int64
}

// A buffer keeps the start and the end of any amount of output. It grows only as needed.
type buffer struct {
	// half is the size of each end.
	half int
	head []byte
	// tail is a ring once it is full, with its oldest byte at next.
	tail         []byte
	next         int
	total, lines int64
}

func (b *buffer) write(data []byte) {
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

// take empties the buffer, and returns at most limit bytes of it. No limit means all that was kept.
func (b *buffer) take(limit int64) Output {
	kept := append(append(b.head, b.tail[b.next:]...), b.tail[:b.next]...)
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
	*b = buffer{half: b.half}
	return output
}
