package jsonrpc

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
)

// The codes of errors.
const (
	CodeParse          = -32700
	CodeInvalidRequest = -32600
	CodeUnknownMethod  = -32601
	CodeInvalidParams  = -32602
	CodeInternal       = -32603
	// CodeOverloaded tells the client to try again later.
	CodeOverloaded = -32001
)

// unknownID answers a frame whose own id cannot be read. Codex's clients do not accept null.
var unknownID = json.RawMessage(`""`)

// An Error answers a request that failed.
type Error struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    any    `json:"data,omitempty"`
}

// Errorf returns an error with a code.
func Errorf(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// A Message from the client is a request, a notification (no id) or a reply (no method).
type Message struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
	Result json.RawMessage `json:"result"`
	Error  json.RawMessage `json:"error"`
}

// parse returns a message with an id to answer to, even if it fails.
func parse(frame []byte) (*Message, *Error) {
	m := &Message{}
	err := json.Unmarshal(frame, m)
	switch {
	case err != nil && !json.Valid(frame):
		return &Message{ID: unknownID}, Errorf(CodeParse, "the frame is not JSON: %v", err)
	case m.ID != nil && !isID(m.ID):
		return &Message{ID: unknownID}, Errorf(CodeInvalidRequest, "an id must be a string or an integer")
	case err == nil && (m.Method != "" || m.ID != nil && (m.Result != nil || m.Error != nil)):
		return m, nil
	case m.ID == nil:
		m.ID = unknownID
	}
	return m, Errorf(CodeInvalidRequest, "a frame must be one object with a method, or with an id and a result or an error")
}

func isID(id json.RawMessage) bool {
	_, err := strconv.ParseInt(string(id), 10, 64)
	return err == nil || bytes.HasPrefix(id, []byte(`"`))
}

type outgoing struct {
	ID     any    `json:"id,omitempty"`
	Method string `json:"method,omitempty"`
	Params any    `json:"params,omitempty"`
	Result any    `json:"result,omitempty"`
	Error  *Error `json:"error,omitempty"`
}

// A Batch is messages that are sent together. The zero value is empty.
// What it is given must not change until it has been sent.
type Batch struct{ messages []outgoing }

// Notify adds a notification.
func (b *Batch) Notify(method string, params any) {
	b.messages = append(b.messages, outgoing{Method: method, Params: params})
}

// Request adds a request to the client.
func (b *Batch) Request(id, method string, params any) {
	b.messages = append(b.messages, outgoing{ID: id, Method: method, Params: params})
}

// Respond adds the answer to a request: its failure or, if that is nil, its result.
func (b *Batch) Respond(id json.RawMessage, result any, failure *Error) {
	if failure != nil {
		result = nil
	}
	b.messages = append(b.messages, outgoing{ID: id, Result: result, Error: failure})
}

// Append adds another batch's messages.
func (b *Batch) Append(other *Batch) { b.messages = append(b.messages, other.messages...) }
