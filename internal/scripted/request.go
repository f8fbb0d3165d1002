package scripted

import (
	"context"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"sync"

	"github.com/tidwall/gjson"
)

// A Request is what the model was sent. It is parsed on first use, and is safe
// for concurrent use.
type Request struct {
	URL    *url.URL
	Header http.Header
	Body   []byte
	// Refusal is set if the server refused the request without asking Respond.
	Refusal *Refusal

	ctx    context.Context
	once   sync.Once
	fields map[string]gjson.Result
	input  []Item
}

// A Tool is one that the model is offered.
type Tool struct {
	// Type is "function" or "custom".
	Type        string
	Name        string
	Description string
	// Parameters is a function's JSON Schema.
	Parameters string
	// Grammar is a custom tool's.
	Grammar string
}

// Context ends when the client goes away or the reply is over.
func (r *Request) Context() context.Context { return r.ctx }

func (r *Request) parse() {
	r.once.Do(func() {
		r.fields = gjson.ParseBytes(r.Body).Map()
		for _, item := range r.fields["input"].Array() {
			r.input = append(r.input, parseItem(item))
		}
	})
}

// Field returns a top-level field of the body, such as "model" or "instructions".
func (r *Request) Field(name string) gjson.Result {
	r.parse()
	return r.fields[name]
}

// Input returns the whole history.
func (r *Request) Input() []Item {
	r.parse()
	return r.input
}

// Tools returns those on offer.
func (r *Request) Tools() []Tool {
	var tools []Tool
	for _, tool := range r.Field("tools").Array() {
		tools = append(tools, Tool{
			Type:        tool.Get("type").Str,
			Name:        tool.Get("name").Str,
			Description: tool.Get("description").Str,
			Parameters:  tool.Get("parameters").Raw,
			Grammar:     tool.Get("format.definition").Str,
		})
	}
	return tools
}

// harnessText matches what a harness says in the user's role.
var harnessText = regexp.MustCompile(`^\s*(<[a-z]+(_[a-z]+)+>|# AGENTS\.md instructions)`)

// turn splits off the user's last message and what follows it.
func (r *Request) turn() (user Item, since []Item) {
	input := r.Input()
	for i, item := range slices.Backward(input) {
		if item.Role == "user" && !harnessText.MatchString(item.Text) {
			return item, input[i+1:]
		}
	}
	return Item{}, input
}

// UserText returns the user's last message. Context that is sent in the user's
// role, such as <environment_context>, does not count as one.
func (r *Request) UserText() string {
	user, _ := r.turn()
	return user.Text
}

// Outputs returns the tool outputs since the user's last message.
func (r *Request) Outputs() []Item {
	_, since := r.turn()
	return slices.DeleteFunc(slices.Clone(since), func(item Item) bool { return !item.IsOutput() })
}

// LastOutput returns the text of the last of Outputs, if there is one.
func (r *Request) LastOutput() string {
	if outputs := r.Outputs(); len(outputs) > 0 {
		return outputs[len(outputs)-1].Text
	}
	return ""
}

// Step counts the model's replies since the user's last message, so a turn
// starts at 0. A call that directly follows a message is taken as part of its reply.
func (r *Request) Step() int {
	_, since := r.turn()
	steps, previous := 0, Item{}
	for _, item := range since {
		if item.fromModel() && (!previous.fromModel() || previous.Role == "assistant" && !item.IsCall()) {
			steps++
		}
		previous = item
	}
	return steps
}
