package interpreter

import (
	"encoding/json"
	"fmt"
	"time"
)

// Bounds that a cell keeps to, and that its reader holds it to.
const (
	// MaxOpenCalls is how many of a script's calls are out at a time. Further ones wait in the cell.
	MaxOpenCalls = 16
	MaxCalls     = 10_000
	// MaxInputBytes bounds the input of one call.
	MaxInputBytes = 1 << 20
	// MaxMessageBytes bounds one line of JSON from a cell.
	MaxMessageBytes = 16 << 20
	// MaxStoreBytes bounds the keys and the JSON of all that a thread's scripts store.
	MaxStoreBytes = 1 << 20
)

// A Program is the first value on a cell's standard input. Replies follow it.
type Program struct {
	Source string
	// Tools are the properties of the global `tools`, and Catalog is the JSON of ALL_TOOLS.
	Tools   []string
	Catalog string
	// Store has JSON.
	Store     map[string]string
	HeapBytes int64
	// Compute bounds the time for which the script runs without waiting, over its whole life.
	Compute time.Duration
	Zone    string
}

// A Reply settles the promise of a call.
type Reply struct {
	Number int32
	// Value is what it resolves to or, if it Failed, the error's message.
	Value  json.RawMessage
	Failed bool
}

// A Kind says what a Message means.
type Kind string

// The kinds of message. prelude.js spells them too.
const (
	// Call asks for the tool Name, with Text as its input. Numbers count from 1.
	Call Kind = "call"
	// Text is output.
	Text Kind = "text"
	// Image is output: Text is its data in base64, and Name the detail.
	Image Kind = "image"
	// Store gives the key Name the JSON in Text or, if that is empty, removes it.
	Store Kind = "store"
	// Yield asks for the output so far to go to the model.
	Yield Kind = "yield"
	// Completed and Failed are a cell's last. Text says why it failed.
	Completed Kind = "completed"
	Failed    Kind = "failed"
)

// A Message is a line of a cell's standard output.
type Message struct {
	Kind   Kind
	Number int32  `json:",omitempty"`
	Name   string `json:",omitempty"`
	Text   string `json:",omitempty"`
	// Freeform marks a call whose input is a string of the script's, and not JSON.
	Freeform bool `json:",omitempty"`
}

// CheckSize refuses a call that is too large to be kept open.
func (m Message) CheckSize() error {
	if m.Kind == Call && max(len(m.Name), len(m.Text)) > MaxInputBytes {
		return fmt.Errorf("a call's input may have at most %d KiB", MaxInputBytes>>10)
	}
	return nil
}
