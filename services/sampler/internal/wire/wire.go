// Package wire says what a provider's wire format must do, and has what all formats share.
package wire

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/sse"
)

// Done is the data with which some servers close a stream. A Decoder is also given it when the stream just ends.
const Done = "[DONE]"

// MaxItems bounds the items of one response.
const MaxItems = 4096

// A Decoder's errors, beside a *Fault.
var (
	ErrOtherAPI     = errors.New("the stream is of another API")
	ErrEndedEarly   = errors.New("it ended before the response was complete")
	ErrNotJSON      = errors.New("an event is not whole JSON")
	ErrTooManyItems = fmt.Errorf("it has more than %d items", MaxItems)
	ErrHalfCall     = errors.New("it ended with a tool call that is not whole")
)

// A Format is one API.
type Format interface {
	// Path is added to the provider's base URL.
	Path() string
	// Header returns what the API wants of a request, beside a key. The model may be nil.
	Header(model *samplerv1.Model) http.Header
	KeyHeader(key string) (name, value string)
	// NewEncoder starts a prompt, and keeps it in body.
	NewEncoder(setup *samplerv1.Setup, body *Body) Encoder
	// NewDecoder starts on one response, and marks its opaque data with origin.
	NewDecoder(origin string, out *Batch) Decoder
}

// An Encoder writes one prompt as it grows, each item once. It is given only
// what the model can take, with valid JSON, and calls are followed by their outputs.
type Encoder interface {
	Add(item Entry)
	// Finish returns a request for the prompt so far, which is left as it was.
	Finish(header *samplerv1.Header) Encoded
}

// OutputLimit returns the most tokens that a request's response may have, or zero if the provider decides.
// It may differ from step to step, so it belongs at the end of a body.
func OutputLimit(model *samplerv1.Model, header *samplerv1.Header) int64 {
	return cmp.Or(header.GetMaxOutputTokens(), model.GetMaxOutputTokens())
}

// An Entry is an item with its place in the prompt.
type Entry struct {
	*samplerv1.Item

	Index int
}

// FromModel reports whether the item is a part of a model's reply.
func (e Entry) FromModel() bool {
	return e.GetToolCall() != nil || e.GetReasoning() != nil || e.GetMessage().GetRole() == spindlev1.Role_ROLE_ASSISTANT
}

// Encoded is a whole request. Nothing that is added to its prompt changes it.
type Encoded struct {
	Body *Body
	// Path, if set, takes the place of its format's.
	Path string
	// Chain is nil unless the API can be spoken over a WebSocket.
	Chain Chain
}

// A Chain is a request for a connection whose far end remembers the last response.
type Chain interface {
	// Frame returns the request, without what the far end holds if it extends that.
	Frame(held Held, generate bool) net.Buffers
	// After returns what the far end holds once it has answered the request.
	After(responseID string, output []*samplerv1.Item) Held
}

// Held names the items that a provider remembers. The zero value is nothing.
type Held struct {
	ResponseID string
	Items      int
	// Sum is a hash of the setup and those items.
	Sum uint64
}

// A Decoder turns one response's events into the sampler's own.
type Decoder interface {
	// Decode returns an End or an error when the response is over. The error is a *Fault if the provider gave one.
	Decode(event sse.Event) (*End, error)
}

// An End is what a response that succeeded says of itself.
type End struct {
	ResponseID string
	Usage      *spindlev1.Usage
	Continues  bool
}
