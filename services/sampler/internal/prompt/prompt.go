// Package prompt keeps threads' prompts in their encoded form, so that a step
// encodes only what is new.
package prompt

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"unicode/utf8"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

// MaxBytes bounds one encoded prompt.
const MaxBytes = 128 << 20

// ErrTooLarge reports a prompt of over MaxBytes.
var ErrTooLarge = errors.New("the prompt is too large")

// A Prompt is a request's body, less its end. It has one owner at a time.
type Prompt struct {
	model   *samplerv1.Model
	body    *wire.Body
	encoder wire.Encoder
	order   order
	items   int
	size    Size
}

// A Request is a prompt at one step. It stays good while the prompt grows.
type Request struct {
	wire.Encoded

	Header *samplerv1.Header
	// Model has no instructions.
	Model *samplerv1.Model
	Size  Size
}

// Key names the request's thread.
func (r *Request) Key() Key { return KeyOf(r.Header) }

// New starts a prompt in an empty body, and takes ownership of the setup.
func New(format wire.Format, setup *samplerv1.Setup, body *wire.Body) (*Prompt, error) {
	p := &Prompt{model: setup.GetModel(), body: body, size: Size{surplus: new(atomic.Int64)}}
	p.size.add(p.model.GetInstructions())
	if !p.model.GetAcceptsToolNamespaces() {
		flatten(setup.GetTools())
	}
	for _, tool := range setup.GetTools() {
		if err := checkTool(tool, p.model); err != nil {
			return nil, fmt.Errorf("setup.tools: %s: %w", tool.GetName(), err)
		}
		p.size.add(tool.GetDescription())
	}
	p.size.startStep()
	p.encoder = format.NewEncoder(setup, body)
	p.model.Instructions = "" // The body has them, and one copy for each thread is enough.
	return p, nil
}

func checkTool(tool *samplerv1.Tool, model *samplerv1.Model) error {
	if _, freeform := tool.GetInput().(*samplerv1.Tool_Grammar); freeform && !model.GetAcceptsFreeformTools() {
		return fmt.Errorf("%s takes no freeform tools", model.GetName())
	}
	if tool.GetSearch() != nil && !model.GetSearchesWeb() {
		return fmt.Errorf("%s has no search of its own", model.GetProvider())
	}
	if !wire.IsObject(wire.Parameters(tool)) {
		return errors.New("parameters must be a JSON object")
	}
	return nil
}

// Model returns the entry that the prompt is for, without its instructions.
func (p *Prompt) Model() *samplerv1.Model { return p.model }

// Append encodes items, and takes ownership of them. After an error the prompt must be dropped.
func (p *Prompt) Append(items []*samplerv1.Item) error {
	for _, item := range items {
		item, err := adapt(item, p.model)
		if err != nil {
			return err
		}
		if item != nil {
			p.order.push(wire.Entry{Item: item, Index: p.items}, p.encode)
		}
		if p.items++; p.body.Len() > MaxBytes {
			return ErrTooLarge
		}
	}
	return nil
}

func (p *Prompt) encode(item wire.Entry) {
	p.size.addItem(item)
	p.encoder.Add(item)
}

// Request returns the whole request without copying the prompt.
func (p *Prompt) Request(header *samplerv1.Header) (*Request, error) {
	switch schema := header.GetOutputSchema(); {
	case len(schema) > 0 && (!json.Valid(schema) || !utf8.Valid(schema)):
		return nil, errors.New("output_schema must be JSON")
	case header.GetCompact() && !p.model.GetCompactsRemotely():
		return nil, fmt.Errorf("header.compact: %s does not compact remotely", p.model.GetName())
	case len(p.order.held) > 0:
		return nil, errors.New("items: a call has no output")
	}
	return &Request{Encoded: p.encoder.Finish(header), Header: header, Model: p.model, Size: p.size}, nil
}

// footprint is the memory that the prompt holds.
func (p *Prompt) footprint() int {
	const overhead, overheadOfItem = 1 << 10, 32
	return overhead + p.items*overheadOfItem + p.body.Footprint()
}
