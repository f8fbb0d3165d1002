// Package prompt keeps threads' prompts in their encoded form, so that a step
// encodes only what is new.
package prompt

import (
	"errors"
	"net"
	"slices"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

const (
	// MaxBytes bounds one encoded prompt.
	MaxBytes = 128 << 20

	// pageBytes is the size up to which small items share a page.
	pageBytes = 32 << 10
)

// ErrTooLarge reports a prompt of over MaxBytes.
var ErrTooLarge = errors.New("the prompt is too large")

// A Prompt is a request's body, less its tail. It has one owner at a time.
// Bytes that it holds never change, so a Body stays good while the Prompt grows.
type Prompt struct {
	format wire.Format
	model  *samplerv1.Model
	pages  [][]byte
	items  int
	size   int
}

// New starts a prompt.
func New(format wire.Format, setup *samplerv1.Setup) (*Prompt, error) {
	head, err := format.Head(setup)
	if err != nil {
		return nil, err
	}
	p := &Prompt{format: format, model: setup.GetModel(), pages: [][]byte{head}, size: len(head)}
	p.model.Instructions = "" // The head has them, and one copy for each thread is enough.
	return p, nil
}

// Provider returns the id of the provider that the prompt is encoded for.
func (p *Prompt) Provider() string { return p.model.GetProvider() }

// Append encodes items. After an error the prompt must be dropped.
func (p *Prompt) Append(items []*samplerv1.Item) error {
	for _, item := range items {
		encoded, err := p.format.Item(item, p.model)
		if err != nil {
			return err
		}
		if len(encoded) == 0 {
			continue
		}
		if p.items++; p.items > 1 {
			p.write([]byte(","))
		}
		if p.write(encoded); p.size > MaxBytes {
			return ErrTooLarge
		}
	}
	return nil
}

// write takes ownership of data.
func (p *Prompt) write(data []byte) {
	p.size += len(data)
	if last := &p.pages[len(p.pages)-1]; len(*last)+len(data) <= max(pageBytes, cap(*last)) {
		*last = append(*last, data...)
	} else {
		p.pages = append(p.pages, data)
	}
}

// Body returns the whole request without copying the prompt.
func (p *Prompt) Body(header *samplerv1.Header) (net.Buffers, error) {
	tail, err := p.format.Tail(header, p.model)
	return append(slices.Clip(p.pages), tail), err
}

// footprint is the memory that the prompt holds.
func (p *Prompt) footprint() int {
	const overhead = 1 << 10
	total := overhead
	for _, page := range p.pages {
		total += cap(page)
	}
	return total
}
