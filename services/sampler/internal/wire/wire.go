// Package wire says what a provider's wire format must do, and has what all formats share.
package wire

import (
	"errors"
	"net/http"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/sampler/internal/sse"
)

// ErrOtherAPI is a Decoder's error for a stream in some other format.
var ErrOtherAPI = errors.New("the stream is of another API")

// ErrEndedEarly reports a stream that closed without its final event.
var ErrEndedEarly = errors.New("it ended before the response was complete")

// A Format is one API, as spoken to one provider. A request's body is its Head,
// its items with commas between them, and its Tail. Only the Tail may differ
// between the steps of a thread, so the rest is encoded once.
type Format interface {
	// Path is added to the provider's base URL.
	Path() string
	Authorize(header http.Header, key string)

	Head(setup *samplerv1.Setup) ([]byte, error)
	// Item returns nothing for an item that the model cannot take.
	Item(item *samplerv1.Item, model *samplerv1.Model) ([]byte, error)
	Tail(header *samplerv1.Header, model *samplerv1.Model) ([]byte, error)

	// NewDecoder starts on one response.
	NewDecoder(out *Batch) Decoder
	// Fault reads an error from a body that is not a stream. It returns nil if there is none.
	Fault(body []byte) *Fault
}

// A Decoder turns one response's events into the sampler's own.
type Decoder interface {
	// Decode reports done once it has added the completed event. An error, which
	// is a *Fault if the provider gave one, also ends the response.
	Decode(event sse.Event) (done bool, err error)
}
