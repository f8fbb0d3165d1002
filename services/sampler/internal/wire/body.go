package wire

import (
	"bytes"
	"net"
	"slices"

	"google.golang.org/protobuf/proto"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
)

// pageBytes is the size up to which small writes share a page.
const pageBytes = 32 << 10

// A Body is a request's bytes, in pages that never change once they are written,
// so that a fork of it copies none. The zero value is empty.
type Body struct {
	// Traced makes the body keep its Parts.
	Traced bool
	Parts  []*samplerv1.BodyPart

	pages net.Buffers
	size  int
}

// Len returns the size in bytes.
func (b *Body) Len() int { return b.size }

// Pages returns the bytes. The caller may consume the list, but not change what is in it.
func (b *Body) Pages() net.Buffers { return slices.Clone(b.pages) }

// Footprint returns the memory that the body holds.
func (b *Body) Footprint() (total int) {
	for _, page := range b.pages {
		total += cap(page)
	}
	return total
}

// Syntax adds what is no part of the prompt.
func (b *Body) Syntax(text string) { b.write([]byte(text)) }

// Instructions adds them, and takes ownership of data, as Item does.
func (b *Body) Instructions(data []byte) {
	b.part(samplerv1.BodyPartKind_BODY_PART_KIND_INSTRUCTIONS, 0, data)
}

// Item adds an item of the prompt, or a piece of one.
func (b *Body) Item(index int, data []byte) {
	b.part(samplerv1.BodyPartKind_BODY_PART_KIND_ITEM, index, data)
}

// Tools adds a list of tools, each as the JSON of what encode makes of it.
func (b *Body) Tools(tools []*samplerv1.Tool, encode func(*samplerv1.Tool) any) {
	b.Syntax("[")
	for i, tool := range tools {
		if i > 0 {
			b.Syntax(",")
		}
		b.Tool(i, encode(tool))
	}
	b.Syntax("]")
}

// Tool adds one tool, as the JSON of a value.
func (b *Body) Tool(index int, tool any) {
	b.part(samplerv1.BodyPartKind_BODY_PART_KIND_TOOL, index, JSON(tool))
}

// Open starts the body with the fields of a struct, of which there must be some, and leaves the object open.
func (b *Body) Open(fields any) { b.write(bytes.TrimSuffix(JSON(fields), []byte("}"))) }

// Close ends the body with the fields of a struct.
func (b *Body) Close(fields any) {
	data := JSON(fields)
	if len(data) > len("{}") {
		b.Syntax(",")
	}
	b.write(data[1:])
}

func (b *Body) part(kind samplerv1.BodyPartKind, index int, data []byte) {
	if b.Traced {
		b.Parts = append(b.Parts, &samplerv1.BodyPart{Kind: kind, Index: int32(index), Offset: int64(b.size), Size: int64(len(data))})
	}
	b.write(data)
}

func (b *Body) write(data []byte) {
	b.size += len(data)
	if last := len(b.pages) - 1; last >= 0 && len(b.pages[last])+len(data) <= max(pageBytes, cap(b.pages[last])) {
		b.pages[last] = append(b.pages[last], data...)
	} else {
		b.pages = append(b.pages, data)
	}
}

// Fork returns a body that starts as this one is now, and goes its own way.
func (b *Body) Fork() *Body {
	fork := &Body{Traced: b.Traced, pages: append(slices.Clip(b.pages), nil), size: b.size}
	for _, part := range b.Parts {
		fork.Parts = append(fork.Parts, proto.CloneOf(part))
	}
	return fork
}

// Share replaces the bytes with an equal copy that other bodies have too, which `shared` is to find.
func (b *Body) Share(shared func(data []byte) []byte) {
	b.pages = net.Buffers{slices.Clip(shared(bytes.Join(b.pages, nil))), nil}
}

// Range returns the bytes between two offsets.
func (b *Body) Range(from, to int) net.Buffers {
	pages := make(net.Buffers, 0, len(b.pages)+2)
	for _, page := range b.pages {
		if start, end := max(from, 0), min(to, len(page)); start < end {
			pages = append(pages, page[start:end:end])
		}
		from, to = from-len(page), to-len(page)
	}
	return pages
}

// Insert puts text in at an offset. A part that has the offset within it grows.
func (b *Body) Insert(offset int, text string) {
	b.pages = slices.Concat(b.Range(0, offset), net.Buffers{[]byte(text)}, b.Range(offset, b.size), net.Buffers{nil})
	b.size += len(text)
	for _, part := range b.Parts {
		if at := int64(offset); at <= part.GetOffset() {
			part.Offset += int64(len(text))
		} else if at < part.GetOffset()+part.GetSize() {
			part.Size += int64(len(text))
		}
	}
}
