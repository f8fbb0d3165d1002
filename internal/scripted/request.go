package scripted

import (
	"context"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/internal/toolname"
)

// A Request is what the model was sent. It is parsed on first use, and is safe
// for concurrent use.
type Request struct {
	Format Format
	URL    *url.URL
	Header http.Header
	// Over a WebSocket, Frame is what came, and Body is that with all the input that it continues.
	Body, Frame []byte
	// Refusal is set if the server refused the request without asking Respond.
	Refusal *Refusal

	ctx    context.Context
	once   sync.Once
	prompt *prompt
}

// A Tool is one that the model is offered.
type Tool struct {
	// Type is "function" or "custom".
	Type string
	// Where the format has no namespaces, Name is the flat one.
	Namespace, Name string
	Description     string
	// Parameters is a function's JSON Schema.
	Parameters string
	// Grammar is a custom tool's.
	Grammar string
}

// Context ends when the client goes away or the reply is over.
func (r *Request) Context() context.Context { return r.ctx }

func (r *Request) parse() *prompt {
	r.once.Do(func() { r.prompt = readPrompt(r) })
	return r.prompt
}

// Field returns a top-level field of the body, such as "model".
func (r *Request) Field(name string) gjson.Result { return r.parse().fields[name] }

// Instructions returns the base instructions, wherever the format has them.
func (r *Request) Instructions() string { return r.parse().instructions }

// Input returns the whole history. Where the format merges messages, they are apart again, a
// developer's has its role back, and what only keeps the roles in order is left out.
func (r *Request) Input() []Item { return r.parse().input }

// Tools returns those on offer.
func (r *Request) Tools() []Tool { return r.parse().tools }

// Tool returns the one on offer that has a namespace and a name, in whichever form the request has it.
func (r *Request) Tool(namespace, name string) (Tool, bool) {
	for _, tool := range r.Tools() {
		if toolname.Flat(tool.Namespace, tool.Name) == toolname.Flat(namespace, name) {
			return tool, true
		}
	}
	return Tool{}, false
}

// ForbidsCalls reports whether the model is told to call none of its Tools.
func (r *Request) ForbidsCalls() bool {
	choice := r.Field("tool_choice")
	return choice.Str == "none" || choice.Get("type").Str == "none"
}

// OutputSchema returns the JSON Schema of the final message, if one is asked for.
func (r *Request) OutputSchema() string { return r.parse().schema }

// Compacts reports whether the request asks for a Compaction.
func (r *Request) Compacts() bool { return r.parse().compacts }

// Tokens is the request's size, as a reply reports it by default: one for every four bytes of Body.
func (r *Request) Tokens() int { return len(r.Body) / 4 }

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
