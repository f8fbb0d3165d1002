package scripted

import (
	"slices"
	"time"

	"github.com/spindle/spindle/internal/toolname"
)

// A Reply is played part by part. It ends in a completed response unless a fault ends it first.
type Reply []Part

// A Part is one thing that the model does. It may be used in any number of replies at once.
type Part func(*stream)

// Text is a message in one delta. After Delta, it is the end of that message. A reply in Chat has only one.
func Text(text string) Part { return TextIn(1, text) }

// TextIn is Text in n deltas, or in one for each character if there are fewer.
func TextIn(n int, text string) Part {
	pieces := split(text, n)
	return func(s *stream) {
		s.speak().say(pieces)
		s.speaker.endMessage()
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
func Delta(text string) Part { return func(s *stream) { s.speak().say([]string{text}) } }

// Phase labels the messages that follow as "commentary" or "final_answer", on the Responses API.
func Phase(phase string) Part { return func(s *stream) { s.phase = phase } }

// Reasoning is a reasoning item with a summary and encrypted content. With no summary, it is a redacted one.
func Reasoning(summary string) Part { return func(s *stream) { s.speak().think(summary) } }

// Compaction answers a request that Compacts. Later requests show its summary as an item's text.
func Compaction(summary string) Part {
	return func(s *stream) { s.speak().(*responsesSpeaker).compact(summary) }
}

// Call calls a function tool under a fresh id. Arguments that are a string are
// sent as they are, valid or not; any others are written as JSON.
func Call(name string, arguments any) Part {
	return func(s *stream) { CallWithID(s.newID("call"), name, arguments)(s) }
}

// CallWithID is Call under a given id, which may be empty, illegal or repeated.
func CallWithID(id, name string, arguments any) Part {
	input := inputOf(arguments)
	return func(s *stream) { s.speak().call(call{id: id, name: name, input: input}) }
}

// CallIn is Call for a tool in a namespace. It uses the flat name if it was offered that, or if the format has no namespaces.
func CallIn(namespace, name string, arguments any) Part {
	input := inputOf(arguments)
	return func(s *stream) {
		c := call{id: s.newID("call"), name: toolname.Flat(namespace, name), input: input}
		if tool, offered := s.request.Tool(namespace, name); s.request.Format.IsResponses() && (!offered || tool.Namespace != "") {
			c.namespace, c.name = namespace, name
		}
		s.speak().call(c)
	}
}

func inputOf(arguments any) string {
	if input, ok := arguments.(string); ok {
		return input
	}
	return mustJSON(arguments)
}

// CustomCall calls a tool that takes free text. On an API that has none, the text is the argument "input".
func CustomCall(name, input string) Part {
	return func(s *stream) {
		if s.request.Format.IsResponses() {
			s.speak().call(call{id: s.newID("call"), name: name, input: input, freeform: true})
		} else {
			Call(name, object{"input": input})(s)
		}
	}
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

// Tokens is a reply's usage. Input includes Cached and CacheWrite, and Output includes Reasoning.
type Tokens struct{ Input, Cached, CacheWrite, Output, Reasoning int }

// Usage replaces the estimate that a reply reports by default.
func Usage(t Tokens) Part { return func(s *stream) { s.tokens, s.noUsage = &t, false } }

// NoUsage makes the reply report none.
func NoUsage() Part { return func(s *stream) { s.noUsage = true } }

// Continue makes the reply say that the model has more to do. Chat has no way to.
func Continue() Part { return func(s *stream) { s.continues = true } }

// Delay delivers what came before it, and pauses.
func Delay(d time.Duration) Part { return func(s *stream) { waitFor(s, time.After(d)) } }

// Hold delivers what came before it, and pauses until release is closed.
func Hold(release <-chan struct{}) Part { return func(s *stream) { waitFor(s, release) } }
