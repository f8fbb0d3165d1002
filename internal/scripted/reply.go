package scripted

import (
	"slices"
	"time"
)

// A Reply is played part by part. It ends in a completed response unless a fault ends it first.
type Reply []Part

// A Part is one thing that the model does. It may be used in any number of replies at once.
type Part func(*stream)

// Text is a message in one delta. After Delta, it is the end of that message.
func Text(text string) Part { return TextIn(1, text) }

// TextIn is Text in n deltas, or in one for each character if there are fewer.
func TextIn(n int, text string) Part {
	pieces := split(text, n)
	return func(s *stream) {
		s.say(pieces...)
		s.closeMessage()
	}
}

func split(text string, n int) []string {
	characters := []rune(text)
	pieces := make([]string, max(1, min(n, len(characters))))
	for i := range pieces {
		pieces[i] = string(characters[i*len(characters)/len(pieces) : (i+1)*len(characters)/len(pieces)])
	}
	return pieces
}

// Delta adds to a message and leaves it open, so that a pause or a fault can come in mid-text.
func Delta(text string) Part { return func(s *stream) { s.say(text) } }

// Phase labels the messages that follow as "commentary" or "final_answer".
func Phase(phase string) Part { return func(s *stream) { s.phase = phase } }

// Reasoning is a reasoning item with a summary and encrypted content.
func Reasoning(summary string) Part {
	return func(s *stream) {
		item := s.openItem("rs", object{"type": "reasoning", "summary": []object{}})
		event := func(field string, value any) object { return s.about(item, object{"summary_index": 0, field: value}) }
		part := object{"type": "summary_text", "text": summary}
		s.event("response.reasoning_summary_part.added", event("part", object{"type": "summary_text", "text": ""}))
		s.event("response.reasoning_summary_text.delta", event("delta", summary))
		s.event("response.reasoning_summary_text.done", event("text", summary))
		s.event("response.reasoning_summary_part.done", event("part", part))
		item["summary"], item["encrypted_content"] = []object{part}, seal(s.organization, s.newID("thought"))
		s.closeItem(item)
	}
}

// A callKind has the names in which function calls and custom calls differ.
type callKind struct{ itemType, idPrefix, field, events string }

var (
	functionCall = callKind{"function_call", "fc", "arguments", "response.function_call_arguments"}
	customCall   = callKind{"custom_tool_call", "ctc", "input", "response.custom_tool_call_input"}
)

func (k callKind) start(s *stream, id, name, input string) object {
	item := s.openItem(k.idPrefix, object{"type": k.itemType, "call_id": id, "name": name, k.field: ""})
	s.deltas(k.events+".delta", s.about(item, object{}), input)
	return item
}

func (k callKind) send(s *stream, id, name, input string) {
	item := k.start(s, id, name, input)
	s.event(k.events+".done", s.about(item, object{k.field: input}))
	item[k.field] = input
	s.closeItem(item)
}

// Call calls a function tool under a fresh id. Arguments that are a string are
// sent as they are, valid or not; any others are written as JSON.
func Call(name string, arguments any) Part {
	return func(s *stream) { CallWithID(s.newID("call"), name, arguments)(s) }
}

// CallWithID is Call under a given id, which may be empty, illegal or repeated.
func CallWithID(id, name string, arguments any) Part {
	input, ok := arguments.(string)
	if !ok {
		input = mustJSON(arguments)
	}
	return func(s *stream) { functionCall.send(s, id, name, input) }
}

// CustomCall calls a tool that takes free text.
func CustomCall(name, input string) Part {
	return func(s *stream) { customCall.send(s, s.newID("call"), name, input) }
}

// Command calls exec_command, without a login shell.
func Command(command string) Part {
	return Call("exec_command", object{"cmd": command, "login": false})
}

// Patch calls apply_patch: with free text, or with JSON if it is offered as a function.
func Patch(patch string) Part {
	const name = "apply_patch"
	return func(s *stream) {
		if slices.ContainsFunc(s.request.Tools(), func(t Tool) bool { return t.Name == name && t.Type == "function" }) {
			Call(name, object{"input": patch})(s)
		} else {
			CustomCall(name, patch)(s)
		}
	}
}

// Tokens is a reply's usage. Input includes Cached, and Output includes Reasoning.
type Tokens struct{ Input, Cached, Output, Reasoning int }

// Usage replaces the estimate that a reply reports by default.
func Usage(t Tokens) Part {
	return func(s *stream) {
		s.closing["usage"] = object{
			"input_tokens": t.Input, "input_tokens_details": object{"cached_tokens": t.Cached},
			"output_tokens": t.Output, "output_tokens_details": object{"reasoning_tokens": t.Reasoning},
			"total_tokens": t.Input + t.Output,
		}
	}
}

// NoUsage makes the reply report none.
func NoUsage() Part { return func(s *stream) { s.closing["usage"] = nil } }

// Continue makes the reply say `end_turn: false`.
func Continue() Part { return func(s *stream) { s.closing["end_turn"] = false } }

// Delay delivers what came before it, and pauses.
func Delay(d time.Duration) Part { return func(s *stream) { waitFor(s, time.After(d)) } }

// Hold delivers what came before it, and pauses until release is closed.
func Hold(release <-chan struct{}) Part { return func(s *stream) { waitFor(s, release) } }
